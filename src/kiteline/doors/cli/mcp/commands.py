"""The tree of commands. It is fixed: a server's tools are reached through `run`, and only so."""

import functools
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import click
import msgspec

from kiteline.doors.cli import building, completion
from kiteline.doors.cli.building import group
from kiteline.doors.cli.invocation import ExitStatus
from kiteline.doors.cli.mcp import calls, contract, housekeeping, suggestions
from kiteline.doors.cli.mcp.launcher import write_launcher
from kiteline.doors.cli.mcp.session import Session
from kiteline.kernel.wording import Language, say
from kiteline.mcp.profile import LAUNCHER_OPTION, Profile


def recognise(arguments: list[str]) -> tuple[Profile | None, list[str]]:
    """The profile, if this is an `mcp` command, and the arguments without a launcher's own."""
    if arguments[:2] == ["mcp", LAUNCHER_OPTION]:
        with suppress(msgspec.DecodeError, IndexError):
            return msgspec.json.decode(arguments[2], type=Profile), arguments[3:]
    words = (word for word in arguments if word[:1] != "-" and word not in ("json", "text"))
    return Profile() if next(words, None) == "mcp" else None, arguments


@functools.lru_cache(maxsize=16)
def tree(profile: Profile, spoken: Language) -> click.Group:
    """`spoken` is the current language, which the help is built in."""
    grow = _Tree(profile)
    commands = [*grow.contract(lambda: root), *grow.tools(), *grow.content(), *grow.upkeep()]
    about = say("Call the tools of an MCP server from the shell.")
    login = _switch("--login", say("Sign in if the server asks for it, even with no terminal."))
    if profile.server:
        commands += completion.commands(profile.command, lambda: root)
        root = group(
            profile.command, about, *commands, params=[login, building.version(profile.command)]
        )
    else:
        about += "\n\n\b\n" + "\n".join(f"  kiteline mcp {line}" for line in _EXAMPLE)
        server = click.Option(
            ["--server"], metavar="NAME", help=say("Which server, if there are several.")
        )
        root = group("mcp", about, *commands, *grow.roster(), params=[server, login])
    names, tools = suggestions.server_names(profile), suggestions.tool_words(profile)
    completion.offer(root, {"server": names, "tool": tools, "tool_words": tools})
    return root


_EXAMPLE = (
    "add everything -- npx -y @modelcontextprotocol/server-everything",
    "refresh",
    "run echo --message hello",
)


class _Tree:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile

    def contract(self, root: Callable[[], click.Group]) -> list[click.Command]:
        command, name = self._command, click.Argument(["name"], required=False)
        return [
            command(
                "describe",
                say("Print this command's contract. It connects to nothing."),
                lambda session: contract.describe(session, root()),
            ),
            group(
                "skills",
                say("Guides for agents that use this command."),
                command("protocol", say("Say how skills are found."), contract.skills_protocol),
                command("list", say("List the skills."), contract.list_skills),
                command("show", say("Print a skill."), contract.show_skill, name),
            ),
        ]

    def tools(self) -> list[click.Command]:
        command = self._command
        tool = click.Argument(["tool"], metavar="COMMAND")
        query = click.Argument(["query"], nargs=-1, required=True, metavar="WORDS")
        words = click.Argument(["tool_words"], nargs=-1, required=True, metavar="COMMAND [FLAGS]")
        about_run = say(
            "Call a tool of the catalog. It never refreshes, and never retries.\n\n"
            "`run COMMAND --help` lists a tool's flags. These options may also follow them."
        )
        return [
            command(
                "refresh",
                say("Fetch the server's tools, and say what has changed."),
                housekeeping.refresh,
            ),
            group(
                "tools",
                say("Read the local catalog. These connect to nothing."),
                command("list", say("List the tools."), housekeeping.list_tools),
                command(
                    "show", say("Show a tool's flags and its schema."), housekeeping.show_tool, tool
                ),
                command(
                    "search", say("Find tools by name and description."), housekeeping.search, query
                ),
            ),
            command(
                "run",
                about_run,
                calls.run,
                words,
                _raw(),
                *_receiving(),
                kind=suggestions.ToolCommand,
                context_settings={"allow_interspersed_args": False},
            ),
            command(
                "answer",
                say("Answer the question that a call is waiting on, and print its result."),
                calls.answer,
                click.Argument(["id"]),
                _switch("--decline", say("Refuse to answer.")),
                *_receiving(),
            ),
        ]

    def content(self) -> list[click.Command]:
        command = self._command
        values = click.Argument(["values"], nargs=-1, metavar="[NAME=VALUE]...")
        prompt = (click.Argument(["name"]), values, _raw(), *_receiving())
        resource = (click.Argument(["uri"]), *_receiving())
        about_serve = say(
            "Be an MCP server on stdio.\n\n"
            "With a server named, it offers that server's tools. Otherwise, Kiteline's own."
        )
        return [
            group(
                "resources",
                say("The server's resources."),
                command(
                    "list", say("List the resources and their templates."), calls.list_resources
                ),
                command("read", say("Print a resource."), calls.read_resource, *resource),
            ),
            group(
                "prompts",
                say("The server's prompts."),
                command("list", say("List the prompts."), calls.list_prompts),
                command("get", say("Print a prompt, filled in."), calls.get_prompt, *prompt),
            ),
            command("serve", about_serve, calls.serve),
        ]

    def upkeep(self) -> list[click.Command]:
        command = self._command
        key = click.Argument(["key"], type=click.Choice(list(contract.SETTINGS)))
        words = click.Argument(["words"], nargs=-1)
        from_stdin = _switch("--value-stdin", say("Read the value from standard input."))
        forms = "\n".join(f"  config set {key} {form}" for key, form in contract.SETTINGS.items())
        client = [
            _option("--client-id", "ID", say("A client that is registered already.")),
            _switch("--client-secret-stdin", say("Read its secret from standard input.")),
            _option(
                "--issuer", "URL", say("Where it is registered, if not where the server says.")
            ),
            _option(
                "--redirect-uri", "URL", say("The loopback address that it is registered with.")
            ),
            _option("--metadata-url", "URL", say("A client ID metadata document.")),
            click.Option(["scopes", "--scope"], multiple=True, help=say("Ask for this scope.")),
        ]
        return [
            command(
                "doctor",
                say("Check the settings, the connection and the catalog."),
                housekeeping.doctor,
            ),
            group(
                "config",
                say("A server's settings."),
                command(
                    "show",
                    say("Show the settings, with no secret values."),
                    housekeeping.show_settings,
                ),
                command(
                    "set",
                    f"{say('Change a setting.')}\n\n\b\n{forms}",
                    housekeeping.set_setting,
                    key,
                    words,
                    from_stdin,
                ),
                command("unset", say("Remove a setting."), housekeeping.unset_setting, key, words),
            ),
            command("login", say("Sign in with OAuth, and refresh."), housekeeping.login, *client),
            command("logout", say("Forget the OAuth tokens."), housekeeping.logout),
            command(
                "disconnect",
                say("End the server's session, or its process."),
                housekeeping.disconnect,
            ),
        ]

    def roster(self) -> list[click.Command]:
        command, name = self._command, click.Argument(["name"])
        known = completion.later(suggestions.server_names(self._profile))
        replace = _switch("--replace", say("Replace a server of the same name."))
        adding = [
            click.Argument(["words"], nargs=-1, metavar="URL | -- COMMAND..."),
            _option(
                "--env",
                "NAME[=VALUE]",
                say("A variable for the command. With no value, your shell's."),
                multiple=True,
            ),
        ]
        importing = [
            click.Argument(["files"], nargs=-1),
            _option("--only", "NAME", say("Take only this server."), multiple=True),
            _switch("--dry-run", say("Only show what would be added.")),
        ]
        launching = [
            _option(
                "--endpoint",
                "URL",
                say("Its default endpoint. With none, it shares a server of yours."),
            ),
            _option("--prefix", "PREFIX_", say("What its variables begin with.")),
            click.Option(
                ["language", "--lang"], type=click.Choice(["en", "zh"]), help=say("Its language.")
            ),
            _option("--data-dir", "PATH", say("The folder of the settings and the catalogs.")),
            _option("--profile", "FILE", say("A TOML file that says these.")),
            _option("--dir", "PATH", say("Where to write it. By default, ~/.local/bin.")),
        ]
        about_import = say("Add the servers of mcpServers files, or with no file, of your editors.")
        return [
            command("servers", say("List the servers."), housekeeping.list_servers),
            command(
                "add",
                say("Add a server: an address, or a command."),
                housekeeping.add,
                name,
                *adding,
                replace,
            ),
            command("import", about_import, housekeeping.import_servers, *importing, replace),
            command(
                "remove",
                say("Remove a server, with its catalog and its credentials."),
                housekeeping.remove,
                click.Argument(["name"], shell_complete=known),
            ),
            command(
                "launcher",
                say("Write a command of its own for one server."),
                write_launcher,
                name,
                *launching,
            ),
        ]

    def _command(
        self,
        name: str,
        about: str,
        act: Callable[[Session], Awaitable[ExitStatus]],
        *params: click.Parameter,
        **settings: Any,
    ) -> click.Command:
        profile = self._profile
        if not profile.server:  # It belongs before the subcommand, but here it is as clear.
            params += (click.Option(["--server"], hidden=True),)
        return building.command(
            name,
            about,
            lambda invocation, arguments: act(Session(invocation, profile, arguments)),
            *params,
            short_help=about.partition("\n")[0],
            **settings,
        )


def _raw() -> click.Option:
    return _option("--raw", "JSON|@FILE|-", say("The arguments as one JSON object."))


def _receiving() -> list[click.Option]:
    return [
        _option("--save", "DIR", say("Save images, sounds and other binary content there.")),
        _option(
            "--answer", "ID=ANSWER|JSON", say("An answer to the server's question."), multiple=True
        ),
        click.Option(["--quiet", "-q"], is_flag=True, help=say("Show no progress.")),
    ]


def _option(flag: str, metavar: str, description: str, *, multiple: bool = False) -> click.Option:
    return click.Option([flag], metavar=metavar, help=description, multiple=multiple)


def _switch(flag: str, description: str) -> click.Option:
    return click.Option([flag], is_flag=True, help=description)
