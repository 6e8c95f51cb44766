"""`kiteline agents` and `kiteline sandbox`."""

import click

from kiteline.agents.catalog import AgentList, AgentStatus, Catalog
from kiteline.agents.logins import LoggedIn, Logins
from kiteline.agents.trials import Trials
from kiteline.doors.cli import completion, text
from kiteline.doors.cli.actions import Arguments, complete, show, showing
from kiteline.doors.cli.building import command, group
from kiteline.doors.cli.invocation import ExitStatus, Invocation
from kiteline.kernel.errors import Code, KitelineError

_LOGIN = """Log an agent in to your subscription, by its own login.

It then uses that in place of a key. Its sandboxes can read the login: see docs/security.md."""


def commands() -> list[click.Command]:
    agents = command(
        "agents", Catalog.list_agents, showing(Catalog.list_agents, _listing), kind=click.Group
    )
    assert isinstance(agents, click.Group)
    agents.invoke_without_command, agents.no_args_is_help = True, False
    name = click.Argument(["name"], shell_complete=completion.later(names))
    logout = showing(Logins.logout, lambda gone: f"Logged {gone.name} out.\n")
    for subcommand in (
        command("install", Catalog.install, showing(Catalog.install, _installed), name),
        command(
            "login",
            _LOGIN,
            _login,
            name,
            click.Argument(["words"], nargs=-1, metavar="[-- ITS OPTIONS]"),
        ),
        command("logout", Logins.logout, logout, name),
    ):
        agents.add_command(subcommand)
    about = "Build the image that the podman and docker sandboxes run."
    build = command("build", Trials.build, _build, description=about)
    return [agents, group("sandbox", "The container sandbox.", build)]


async def names(invocation: Invocation, _: Arguments) -> dict[str, str]:
    known = await invocation.call(Catalog.list_agents, env=invocation.terminal.hello.env)
    return {agent.name: agent.program or "not installed" for agent in known.agents}


async def _login(invocation: Invocation, arguments: Arguments) -> ExitStatus:
    _check_local(invocation)
    begun = await invocation.call(
        Logins.begin, **await complete(invocation, Logins.begin, arguments)
    )
    await invocation.terminal.run(begun.errand)
    done = await invocation.call(Logins.finish, name=arguments["name"], attempt=begun.attempt)
    show(invocation, _logged_in, done)
    return ExitStatus.DONE


async def _build(invocation: Invocation, arguments: Arguments) -> ExitStatus:
    _check_local(invocation)
    errand = await invocation.call(
        Trials.build, **await complete(invocation, Trials.build, arguments)
    )
    if await invocation.terminal.run(errand):
        message = "The image was not built."
        raise KitelineError(Code.COMMAND_FAILED, message, "The engine's own words are above.")
    show(invocation, lambda _: "Built. Try it with `kiteline doctor`.\n", {"built": True})
    return ExitStatus.DONE


def _check_local(invocation: Invocation) -> None:
    if invocation.terminal.hello.is_remote:
        message = "This runs a program beside the hub."
        raise KitelineError(Code.BAD_PARAMS, message, "Run it on the hub's own machine.")


def _listing(result: AgentList) -> str:
    rows = [
        (
            agent.name,
            ", ".join(agent.enforces) or "only '*'",
            "yes" if agent.logged_in else "-",
            agent.program or "not installed",
        )
        for agent in result.agents
    ]
    return text.table([("AGENT", "CAN ENFORCE", "LOGGED IN", "PROGRAM"), *rows])


def _installed(agent: AgentStatus) -> str:
    return f"Installed {agent.name}. {_try(agent.name)}"


def _logged_in(done: LoggedIn) -> str:
    return f"{done.name} is logged in, and may reach {', '.join(done.hosts)}. {_try(done.name)}"


def _try(name: str) -> str:
    return f"Try: kiteline run --agent {name} 'describe this project'\n"
