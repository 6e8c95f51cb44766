"""The commands that look after servers: their catalogs, their settings, and which there are."""

import os
from typing import Any

from msgspec.structs import replace

from kiteline.doors.cli import views as common_views
from kiteline.doors.cli.invocation import ExitStatus
from kiteline.doors.cli.mcp import views
from kiteline.doors.cli.mcp.contract import SETTINGS
from kiteline.doors.cli.mcp.session import Session
from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.wording import say
from kiteline.mcp import editors, variables
from kiteline.mcp.browsing import Browsing
from kiteline.mcp.editors import Definition
from kiteline.mcp.protocol import OAuthClient
from kiteline.mcp.roster import Roster
from kiteline.mcp.settings import Settings
from kiteline.mcp.upkeep import Upkeep

DONE = ExitStatus.DONE


async def list_tools(session: Session) -> ExitStatus:
    listing = await session.call(Browsing.list_tools)
    session.show("tools", listing, lambda _: views.tools(listing.tools))
    session.note(listing.artifact.hint)
    return DONE


async def show_tool(session: Session) -> ExitStatus:
    shown = await session.call(Browsing.show_tool, tool=session.arguments["tool"])
    own = session.command
    session.show("tool", shown, lambda _: views.tool(shown, own, with_schema=True))
    session.note(shown.artifact.hint)
    return DONE


async def search(session: Session) -> ExitStatus:
    found = await session.call(Browsing.search, query=" ".join(session.arguments["query"]))
    session.show("search", found, lambda _: views.tools(found.tools))
    return DONE


async def refresh(session: Session) -> ExitStatus:
    session.show("refresh", await session.request(Upkeep.refresh), views.refreshed)
    return DONE


async def doctor(session: Session) -> ExitStatus:
    diagnosis = await session.request(Upkeep.doctor)
    session.show("doctor", diagnosis, common_views.diagnosis)
    return DONE if diagnosis.ok else ExitStatus.FAILED


async def login(session: Session) -> ExitStatus:
    given = {k: v for k, v in session.arguments.items() if k in OAuthClient.__struct_fields__}
    if "client_secret_stdin" in session.arguments:
        given["client_secret"] = (await session.terminal.read_text("-")).strip()
    refreshed = await session.request(Upkeep.login, client=OAuthClient(**given) if given else None)
    session.show("refresh", refreshed, views.refreshed)
    return DONE


async def logout(session: Session) -> ExitStatus:
    done = await session.call(Upkeep.logout)
    session.show("logout", done, lambda _: say("Signed out of {name}.", name=done.server) + "\n")
    return DONE


async def disconnect(session: Session) -> ExitStatus:
    done = await session.call(Upkeep.disconnect)
    session.show(
        "disconnect", done, lambda _: say("{name} is not connected now.", name=done.server) + "\n"
    )
    return DONE


async def show_settings(session: Session) -> ExitStatus:
    session.show("config", await session.call(Settings.show), views.settings)
    return DONE


async def set_setting(session: Session) -> ExitStatus:
    key, words = session.arguments["key"], session.arguments.get("words", [])
    is_secret = key in ("header", "env")
    if len(words) != 1 + (key == "header-env") or is_secret != ("value_stdin" in session.arguments):
        raise _misshapen(session, f"set {key} {SETTINGS[key]}", is_secret)
    if is_secret:
        words = [*words, (await session.terminal.read_text("-")).removesuffix("\n")]
    await _configure(session, key=key, name="".join(words[:-1]), value=words[-1])
    if is_secret:
        session.note(say("The value is stored, encrypted, in the hub on this machine."))
    return DONE


async def unset_setting(session: Session) -> ExitStatus:
    key, words = session.arguments["key"], session.arguments.get("words", [])
    is_named = key in ("header", "header-env", "env")
    if len(words) != is_named:
        raise _misshapen(session, f"unset {key}" + " NAME" * is_named, False)
    await _configure(session, key=key, name="".join(words))
    return DONE


async def list_servers(session: Session) -> ExitStatus:
    session.show("servers", await session.call(Roster.list_servers), views.servers)
    return DONE


async def add(session: Session) -> ExitStatus:
    arguments, hello = session.arguments, session.terminal.hello
    words, env = arguments.get("words", []), {}
    for word in arguments.get("env", ()):
        name, equals, value = word.partition("=")
        env[name] = (
            value
            if equals
            else variables.Filler(hello.env)(variables.placeholder(variables.check_name(name)))
        )
    # click drops the `--`, and it is all that tells a command of one word from a mistyped address.
    if "--" in hello.arguments or (len(words) > 1 and "://" not in words[0]):
        definition = Definition(command=words, env=env)
    else:
        definition = Definition(url=" ".join(words), env=env)
    session.selection = replace(session.selection, name=arguments["name"])
    added = await session.call(Roster.add, definition=definition, replace="replace" in arguments)
    refresh = f"{session.profile.command} --server {added.name} refresh"
    line = say("Added {name}. Fetch its tools with: {command}", name=added.name, command=refresh)
    session.show("config", added, lambda _: f"{line}\n")
    return DONE


async def remove(session: Session) -> ExitStatus:
    session.selection = replace(session.selection, name=session.arguments["name"])
    done = await session.call(Roster.remove)
    session.show("remove", done, lambda _: say("Removed {name}.", name=done.removed) + "\n")
    return DONE


async def import_servers(session: Session) -> ExitStatus:
    arguments, terminal, hello = session.arguments, session.terminal, session.terminal.hello
    files = {path: await terminal.read_text(path) for path in arguments.get("files", ())}
    for path in () if files else editors.usual_files(hello.env, hello.folder):
        try:
            source = await terminal.read_text(path, missing_ok=True)
            if editors.entries(source, path, hello.folder):
                files[os.path.normpath(path)] = source
        except KitelineError as error:  # One editor's broken file need not stop the others'.
            session.note(error.message)
    report = await session.call(
        Roster.import_servers,
        files=files,
        only=arguments.get("only"),
        replace="replace" in arguments,
        dry_run="dry_run" in arguments,
    )
    session.show("import", report, views.imported)
    return ExitStatus.FAILED if any(s.outcome == "failed" for s in report.servers) else DONE


async def _configure(session: Session, **change: Any) -> None:
    session.show("config", await session.call(Settings.configure, **change), views.settings)


def _misshapen(session: Session, form: str, is_secret: bool) -> KitelineError:
    """It quotes nothing of what was typed, which may be a key."""
    return KitelineError(
        Code.BAD_PARAMS,
        say("The value is taken only from standard input, never from the command line.")
        if is_secret
        else say("These are not the words that this setting takes."),
        say("Write it like this: {example}", example=f"{session.profile.command} config {form}"),
    )
