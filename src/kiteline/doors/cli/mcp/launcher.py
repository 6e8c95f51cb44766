"""`kiteline mcp launcher NAME`: writing a command of its own for one server."""

import os

from msgspec.structs import replace

from kiteline.doors.cli import text
from kiteline.doors.cli.invocation import ExitStatus
from kiteline.doors.cli.mcp.session import Session
from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.roles import Role
from kiteline.kernel.wording import say
from kiteline.mcp import addresses, profile, servers
from kiteline.mcp.choosing import Outlook
from kiteline.mcp.profile import LAUNCHER_MARK, Profile

_STATED = ("prefix", "endpoint", "language", "data_dir")


async def write_launcher(session: Session) -> ExitStatus:
    session.invocation.caller.require(Role.ADMIN, "mcp launcher")
    terminal, name = session.terminal, servers.check_name(session.arguments["name"])
    made = await _profile(session, name)
    folder = session.path(session.arguments.get("dir", "~/.local/bin"))
    path = f"{folder}/{name}"
    present = await terminal.read_file(path, missing_ok=True)
    if present is not None and LAUNCHER_MARK.encode() not in present[:200]:
        message = say("{path} exists, and is no launcher.", path=path)
        raise KitelineError(Code.CONFLICT, message, say("Use another name, or --dir."))
    await terminal.write_file(
        path, profile.script(made, terminal.hello.python).encode(), executable=True
    )

    line = say("Wrote {path}. Its variables begin with {prefix}", path=path, prefix=made.prefix)
    facts = {"path": path, "server": made.server, "prefix": made.prefix, "language": made.language}
    session.show("launcher", facts, lambda _: text.lines([line]))
    if folder not in map(os.path.normpath, terminal.hello.env.get("PATH", "").split(os.pathsep)):
        session.note(say("{folder} is not on your PATH.", folder=folder))
    return ExitStatus.DONE


async def _profile(session: Session, name: str) -> Profile:
    arguments = session.arguments
    given = {k: value for k, value in arguments.items() if k in _STATED}
    source = (
        await session.terminal.read_text(arguments["profile"])
        if "profile" in arguments
        else profile.shipped(name)
    )
    made = profile.compose(name, source or "", given)
    if made.data_dir != profile.compose(name, "", {}).data_dir:
        made = replace(made, data_dir=session.path(made.data_dir))
    elif not made.endpoint or session.selection.name:
        return _sharing(session, made)
    if made.endpoint:
        made = replace(made, endpoint=addresses.check_url(made.endpoint, session.selection.env))
    return made


def _sharing(session: Session, made: Profile) -> Profile:
    """With no address or folder of its own, it is another way to a server that the hub has."""
    outlook = Outlook.of(session.invocation.caller, session.selection)
    if not outlook.wanted and not outlook.names():
        return made  # Its user sets the address.
    named = made.command in outlook.names() and not outlook.wanted
    chosen = outlook.named(made.command) if named else outlook.choose()
    return replace(made, server=chosen.name, data_dir=str(outlook.folder), endpoint=None)
