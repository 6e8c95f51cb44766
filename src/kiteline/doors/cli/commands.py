"""The commands. Their options and help derive from the operations behind them."""

import functools
import sys
from dataclasses import dataclass
from typing import Any, NoReturn, get_args

import click

from kiteline import __version__
from kiteline.agents.catalog import Catalog
from kiteline.doors.cli import actions, manager, options, reviewing, stdio, views
from kiteline.doors.cli.actions import Act, Arguments, showing
from kiteline.kernel.operations import Handler, declaration
from kiteline.kit.layout import ManagerName
from kiteline.runner.vocabulary import Decision
from kiteline.system.doctor import Doctor
from kiteline.system.lifecycle import Lifecycle
from kiteline.tasks.control import Control
from kiteline.tasks.interactions import Interactions
from kiteline.tasks.review import Review
from kiteline.tasks.submission import Submission
from kiteline.tasks.watching import Watching

_RUN = """Give an agent a task, and follow it to its end.

On a terminal, you are asked about whatever --allow does not cover. Without one, that is denied.
Ctrl-C aborts the turn."""
_WATCH = """Follow a conversation to the end of a turn, and print its result.

Without a terminal, a request is printed and the exit status is 3: answer it with `respond`, then
watch again. Leaving never aborts the turn."""
_ABOUT = """Hand work to coding agents and keep hold of the line.

\b
  kiteline run --agent claude --allow write,edit "fix the typo in README.md"

Exit status: 0 done, 1 failed, 2 wrong usage, 3 waiting for an answer, 124 out of time."""


@dataclass(frozen=True)
class Parsed:
    act: Act
    arguments: Arguments
    as_json: bool
    as_manager: bool


class Answered(Exception):
    """The command line asked only for help, or for the version."""


def parse(arguments: list[str]) -> Parsed:
    """Raises Answered, or click's UsageError."""
    root = _root()
    with root.make_context("kiteline", list(arguments or ["--help"])) as context:
        parsed: Parsed = root.invoke(context)
    return parsed


def print_help(arguments: list[str]) -> None:
    """Exits if that is all that the command line asks for."""
    try:
        parse(arguments)
    except Answered as answer:
        print(answer)
        sys.exit(0)
    except click.UsageError:
        return


def _answer(context: click.Context, option: click.Parameter, given: bool) -> None:
    if given:
        raise Answered(context.get_help() if option.name == "help" else f"kiteline {__version__}")


def _eager(*flags: str, description: str) -> click.Option:
    return click.Option(
        flags, is_flag=True, is_eager=True, expose_value=False, callback=_answer, help=description
    )


def _common() -> list[click.Parameter]:
    return [
        click.Option(["--json"], is_flag=True, help="Print JSON."),
        click.Option(["--output"], type=click.Choice(["text", "json"]), help="The same choice."),
        _eager("--help", "-h", description="Show this."),
    ]


def _command(
    name: str,
    source: Handler | str,
    act: Act,
    *params: click.Parameter,
    description: str | None = None,
    kind: type[click.Command] = click.Command,
) -> click.Command:
    """`source` is the operation that gives the options and the help, or else just the help."""

    def parsed(**values: Any) -> Parsed:
        context: click.Context | None = click.get_current_context()
        as_json = False
        while context:
            as_json |= context.params["json"] or context.params["output"] == "json"
            context = context.parent
        given = {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in values.items()
            if name not in ("json", "output") and value is not False and value not in (None, (), {})
        }
        return Parsed(
            act, given, as_json, click.get_current_context().find_root().params["manager"]
        )

    derived: list[click.Parameter] = []
    if not isinstance(source, str):
        derived, source = options.options_of(source), declaration(source).description
        names = [option.name for option in derived]
        if "conversation_key" in names and "cwd" not in names:
            derived.insert(
                1, click.Option(["--cwd"], metavar="PATH", help="Use this folder's key.")
            )
    return kind(
        name,
        params=[*params, *derived, *_common()],
        callback=parsed,
        help=description or source,
        add_help_option=False,
    )


def _text(flag: str, description: str) -> list[click.Parameter]:
    return [
        click.Argument(["words"], nargs=-1, metavar=f"[{flag.removeprefix('--').upper()}]"),
        click.Option(["text", flag], help=f"{description} `-` reads it from standard input."),
    ]


def _following() -> list[click.Parameter]:
    wait = "Stop waiting after this many milliseconds, or 30s, 10m, 2h. The turn goes on."
    return [
        click.Option(["--timeout"], type=options.seconds, metavar="TIME", help=wait),
        click.Option(["--report"], metavar="PATH", help="Write the report there, as JSON."),
        click.Option(["--quiet", "-q"], is_flag=True, help="Show no progress."),
        click.Option(["--stream-deltas"], is_flag=True, help="Show text as it arrives."),
    ]


def _agents() -> click.Command:
    listing = showing(Catalog.list_agents, views.agents)
    group = _command("agents", Catalog.list_agents, listing, kind=click.Group)
    assert isinstance(group, click.Group)
    group.invoke_without_command, group.no_args_is_help = True, False
    installing = showing(Catalog.install, views.installed)
    group.add_command(_command("install", Catalog.install, installing, click.Argument(["name"])))
    return group


def _group(name: str, description: str, *commands: click.Command) -> click.Group:
    return click.Group(
        name, list(commands), params=_common(), help=description, add_help_option=False
    )


def _manager() -> click.Group:
    shared = [
        click.Argument(["agent"], type=click.Choice(get_args(ManagerName), case_sensitive=False)),
        click.Option(["--dry-run"], is_flag=True, help="Only show what would change."),
    ]
    deny = click.Option(["--deny-writes"], is_flag=True, help="Also deny it its own write tools.")
    return _group(
        "manager",
        "Make an agent of yours a manager, which delegates through Kiteline.",
        _command("install", "Install the skill and the charter.", manager.install, *shared, deny),
        _command("uninstall", "Take out all that `install` put in.", manager.uninstall, *shared),
    )


def _acp() -> click.Command:
    not_here = (
        "conversation_key",
        "cwd",
        "brief",
        "level",
        "new",
        "rework",
        "request_id",
        "answers",
    )
    about = "Be an ACP agent on stdio, in front of any other. The options hold for every turn."
    return _command(
        "acp", about, stdio.serve_acp, *options.options_of(Submission.submit, without=not_here)
    )


async def _misplaced_serve(*_: object) -> NoReturn:
    raise click.UsageError("`serve` has to come first: kiteline serve")


@functools.cache
def _root() -> click.Group:
    task = _text("--task", "The task.")
    decision = click.Choice(get_args(Decision), case_sensitive=False)
    permissions = options.options_of(Submission.permit, without=("conversation_key",))
    commands = [
        _command("run", Submission.submit, actions.run, *task, *_following(), description=_RUN),
        _command("submit", Submission.submit, actions.submit, *task),
        _command(
            "watch", Watching.watch, actions.watch, *permissions, *_following(), description=_WATCH
        ),
        _command(
            "steer",
            Control.steer,
            showing(Control.steer, views.steered),
            *_text("--text", "The correction."),
        ),
        _command("abort", Control.abort, showing(Control.abort, views.aborted)),
        _command(
            "respond",
            Interactions.respond,
            actions.respond,
            click.Argument(["interaction_id"], metavar="ID"),
            click.Argument(["decision"], type=decision, required=False),
        ),
        _command("report", Watching.report, showing(Watching.report, views.report)),
        _command(
            "list", Watching.list_conversations, showing(Watching.list_conversations, views.listing)
        ),
        _command("close", Control.close, showing(Control.close, views.closed)),
        _command(
            "diff",
            Review.diff,
            reviewing.diff,
            click.Option(["--stat"], is_flag=True, help="Only a line for each file."),
        ),
        _command("accept", Review.accept, showing(Review.accept, views.moved)),
        _command("discard", Review.discard, showing(Review.discard, views.moved)),
        _command("undo", Review.undo, reviewing.undo),
        _command(
            "brief",
            "Print a template for a brief, or what is understood of one.",
            reviewing.brief,
            click.Argument(["file"], required=False),
        ),
        _manager(),
        _group(
            "mcp",
            "The Model Context Protocol.",
            _command("serve", "Be an MCP server on stdio.", stdio.serve_mcp),
        ),
        _acp(),
        _agents(),
        _command("status", Lifecycle.status, showing(Lifecycle.status, views.status)),
        _command("doctor", Doctor.doctor, actions.doctor),
        _command(
            "serve",
            "Run the hub in the foreground, in place of a background one.",
            _misplaced_serve,
        ),
        _command("stop", Lifecycle.stop, showing(Lifecycle.stop, views.stopped)),
        _command(
            "restart", Lifecycle.restart, showing(Lifecycle.restart, lambda _: "Restarted.\n")
        ),
        _command(
            "call",
            "Call any operation by its name, with its parameters as JSON.",
            actions.call,
            click.Argument(["method"]),
            click.Argument(["params"], metavar="[JSON]", required=False),
        ),
    ]
    return click.Group(
        "kiteline",
        commands={command.name or "": command for command in commands},
        params=[
            click.Option(
                ["--manager"],
                is_flag=True,
                help="Act as a managing agent, with an operator's rights.",
            ),
            *_common(),
            _eager("--version", description="Show the version."),
        ],
        help=_ABOUT,
        add_help_option=False,
        context_settings={"terminal_width": 100, "max_content_width": 100},
    )
