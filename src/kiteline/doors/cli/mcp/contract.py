"""What the command tells a program, or an agent, about itself. None of it needs a server."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from kiteline import __version__
from kiteline.doors.cli import text
from kiteline.doors.cli.invocation import ExitStatus
from kiteline.doors.cli.mcp import views
from kiteline.doors.cli.mcp.session import Session
from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.wording import language, say
from kiteline.mcp.catalog import STALE_DAYS
from kiteline.mcp.flags import RESERVED
from kiteline.mcp.roster import Roster
from kiteline.mcp.variables import DEFAULT_TIMEOUT_MS, MAX_TIMEOUT_MS, Overrides

SETTINGS = {
    "endpoint": "URL",
    "timeout": "MILLISECONDS",
    "concurrency": "N",
    "header": "NAME --value-stdin",
    "header-env": "NAME VARIABLE",
    "env": "NAME --value-stdin",
}


async def describe(session: Session, tree: click.Group) -> ExitStatus:
    profile, roll = session.profile, await session.call(Roster.list_servers)
    contract = {
        "name": profile.command,
        "version": __version__,
        "language": language.get(),
        "commands": dict(_commands(tree)),
        "config": {key: f"config set {key} {form}" for key, form in SETTINGS.items()},
        "environment": _variables(Overrides(profile, {})),
        "errors": _errors(),
    }
    facts = {
        "errorSchema": profile.schema("error"),
        "skillsSchema": profile.schema("skills"),
        "exitStatus": {"done": 0, "failed": 1, "usage": 2, "waiting": 3},
        "reservedFlags": [f"--{name}" for name in RESERVED],
        "defaults": {"endpoint": profile.endpoint, "timeoutMs": DEFAULT_TIMEOUT_MS},
        "limits": {"maxTimeoutMs": MAX_TIMEOUT_MS, "staleAfterDays": STALE_DAYS},
        "servers": roll.servers,
    }
    sections = [part for part in contract.values() if isinstance(part, dict)]
    tables = [text.indent(text.table(list(part.items()))) for part in sections]
    page = "\n".join([f"{profile.command} {__version__}\n", *tables, views.servers(roll)])
    session.show("describe", contract | facts, lambda _: page)
    return ExitStatus.DONE


async def skills_protocol(session: Session) -> ExitStatus:
    command, name = session.profile.command, session.profile.schema("skills")
    about = say("A skill is a guide for an agent. It is only printed: never installed, never run.")
    steps = {"list": f"{command} skills list --output json", "show": f"{command} skills show NAME"}
    facts = {"protocol": name, "description": about, "commands": steps}
    session.show("skills", facts, lambda _: text.lines([name, about, *steps.values()]))
    return ExitStatus.DONE


async def list_skills(session: Session) -> ExitStatus:
    skill = _skill(session)
    session.show("skills", {"skills": [skill]}, lambda _: text.table([list(skill.values())]))
    return ExitStatus.DONE


async def show_skill(session: Session) -> ExitStatus:
    skill, profile = _skill(session), session.profile
    if session.arguments.get("name", skill["name"]) != skill["name"]:
        message = say("There is no skill {name!r}.", name=session.arguments["name"])
        raise KitelineError(
            Code.NOT_FOUND, message, say("There are: {names}.", names=skill["name"])
        )
    guide = Path(__file__).with_name(f"skill.{language.get()}.md").read_text("utf-8")
    guide = guide.replace("@COMMAND", profile.command).replace("@PREFIX", profile.prefix)
    content = f"---\nname: {skill['name']}\ndescription: {skill['description']}\n---\n\n{guide}"
    session.show("skills", {"skill": skill | {"content": content}}, lambda _: content)
    return ExitStatus.DONE


def _skill(session: Session) -> dict[str, Any]:
    command = session.profile.command
    about = say(
        "Connect to an MCP server with {command}, call its tools, and mend what fails.",
        command=command,
    )
    return {"name": command.replace(" ", "-"), "description": about}


def _commands(parent: click.Group, path: str = "") -> Iterator[tuple[str, str]]:
    for name, child in parent.commands.items():
        if isinstance(child, click.Group):
            yield from _commands(child, f"{path}{name} ")
        elif not child.hidden:
            usage = child.collect_usage_pieces(click.Context(child))[1:]
            yield " ".join([path + name, *usage]), (child.help or "").partition("\n")[0]


def _variables(overrides: Overrides) -> dict[str, str]:
    meanings = {
        "MCP_URL": say("The endpoint."),
        "API_KEY": say("The value of the header api_key."),
        "MCP_HEADERS": say("More headers, as a JSON object. They override stored ones."),
        "AUTO_APPROVE": say("A JSON array of tools to mark autoApproved. It approves nothing."),
        "MCP_TIMEOUT": say("The timeout, in milliseconds."),
        "DATA_DIR": say("The folder of the settings and the catalogs."),
        "LANG": say("The language of the command's own messages: en or zh."),
    }
    return {overrides.name(suffix): meaning for suffix, meaning in meanings.items()}


def _errors() -> dict[str, str]:
    return {
        Code.ARTIFACT_MISSING: say("There is no catalog yet. Refresh."),
        Code.COMMAND_FAILED: say("The server gave no result. The cause is in details.stderr."),
        Code.AUTH_REQUIRED: say("The server wants a key, or a sign-in."),
        Code.INPUT_REQUIRED: say("The server has asked a question, and is waiting."),
        Code.BAD_PARAMS: say("The command line is wrong, and nothing was sent."),
        Code.BAD_CONFIG: say("A setting or a variable is wrong."),
        Code.NOT_FOUND: say("There is no such server or tool."),
        Code.FORBIDDEN: say("The caller may not do that."),
    }
