"""Which servers there are: listing, adding, importing and removing them."""

import os
import shutil
from typing import Any, Literal

import msgspec

from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.operations import operation
from kiteline.kernel.roles import Caller, Role
from kiteline.kernel.shapes import Shape
from kiteline.kernel.wording import say
from kiteline.mcp import addresses, editors, servers, settings, variables, workers
from kiteline.mcp.choosing import Outlook, Which
from kiteline.mcp.credentials import Credentials
from kiteline.mcp.editors import Definition
from kiteline.mcp.link import Connector
from kiteline.mcp.servers import Header, Place, Server
from kiteline.mcp.settings import Summary
from kiteline.mcp.workers import Turns

MAX_IMPORTED = 1000


class Roll(Shape, frozen=True):
    servers: list[Summary]


class Imported(Shape, frozen=True):
    name: str
    source: str
    outcome: Literal["added", "kept", "disabled", "failed"]
    detail: str = ""  # its address or command, or why it failed
    needs: list[str] = []  # the variables that a caller has to have
    unused: list[str] = []  # the fields that were not carried over


class ImportReport(Shape, frozen=True):
    servers: list[Imported]
    dry_run: bool


class Removed(Shape, frozen=True):
    removed: str


class Roster:
    def __init__(self, credentials: Credentials, connector: Connector, turns: Turns) -> None:
        self._credentials = credentials
        self._connector = connector
        self._turns = turns

    @operation("mcp.servers", Role.VIEWER, for_agents=True)
    async def list_servers(self, caller: Caller, *, server: Which = None) -> Roll:
        """List the servers."""
        every = await workers.every(self._turns, caller, server)
        return Roll([Summary.of(chosen) for chosen in every])

    @operation("mcp.add", Role.ADMIN)
    async def add(
        self, caller: Caller, *, server: Which, definition: Definition, replace: bool = False
    ) -> Summary:
        """Add a server: an address, or a command that speaks MCP on stdio."""
        outlook = Outlook.of(caller, server)
        place = Place(outlook.folder, servers.check_name(outlook.wanted or ""))
        if place.name in outlook.names() and not replace:
            raise KitelineError(
                Code.CONFLICT,
                say("There is a server {name!r} already.", name=place.name),
                say("Use another name, or pass --replace."),
            )
        stored = _settings(outlook, definition)
        program = next(iter(stored.command), None)
        if program and not (variables.names_in(program) or _is_installed(program, stored)):
            message = say("There is no program {name!r}.", name=program)
            raise KitelineError(Code.BAD_PARAMS, message, say("Install it, or give its full path."))
        await self._install(place, stored, definition)
        return Summary.of(outlook.named(place.name))

    @operation("mcp.import", Role.ADMIN)
    async def import_servers(
        self,
        caller: Caller,
        *,
        files: dict[str, str],
        server: Which = None,
        only: list[str] | None = None,
        replace: bool = False,
        dry_run: bool = False,
    ) -> ImportReport:
        """Add the servers that other programs' files list. `files` maps each name to its text."""
        outlook = Outlook.of(caller, server)
        listed = [
            (source, name, entry)
            for source, text in files.items()
            for name, entry in editors.entries(text, source, outlook.cwd).items()
            if not only or name in only or servers.as_name(name) in only
        ]
        if not 0 < len(listed) <= MAX_IMPORTED:
            raise KitelineError(
                Code.NOT_FOUND,
                say("{count} servers were found.", count=len(listed)),
                say(
                    'Name a file with an "mcpServers" section, of up to {most}.', most=MAX_IMPORTED
                ),
            )
        taken, report = set(() if replace else outlook.names()), []
        for source, spelt, entry in listed:
            place = Place(outlook.folder, servers.as_name(spelt))
            if place.name in taken:
                report.append(Imported(place.name, source, "kept"))
            elif editors.is_disabled(entry) and not only:
                report.append(Imported(place.name, source, "disabled"))
            else:
                report.append(await self._import(outlook, place, source, entry, dry_run))
                taken |= {place.name} if report[-1].outcome == "added" else set()
        return ImportReport(report, dry_run)

    @operation("mcp.remove", Role.ADMIN)
    async def remove(self, caller: Caller, *, server: Which) -> Removed:
        """Remove a server, with its catalog and its credentials."""
        outlook = Outlook.of(caller, server)
        name = outlook.wanted if outlook.wanted in outlook.names() else outlook.choose().name
        await self._clear(Place(outlook.folder, name or ""))
        return Removed(name or "")

    async def _import(
        self, outlook: Outlook, place: Place, source: str, entry: Any, dry_run: bool
    ) -> Imported:
        try:
            definition = editors.understand(entry, outlook.cwd, outlook.shell.get("HOME", ""))
            stored = _settings(outlook, definition)
        except (ValueError, KitelineError) as error:
            return Imported(place.name, source, "failed", str(error))
        if not dry_run:
            await self._install(place, stored, definition)
        templates = (
            stored.url or "",
            *stored.command,
            *definition.headers.values(),
            *definition.env.values(),
        )
        needs = sorted({name for text in templates for name in variables.names_in(text)})
        return Imported(
            place.name,
            source,
            "added",
            settings.address_of(stored.url, _shown(stored)),
            needs,
            editors.unused(entry),
        )

    async def _install(self, place: Place, stored: Server, definition: Definition) -> None:
        await self._clear(place)
        for header in stored.headers:
            value = definition.headers[header.name].strip()
            await self._credentials.set_header(place.id, header.name, header.origin, value)
        for name, value in definition.env.items():
            await self._credentials.set_variable(place.id, name, value)
        await self._credentials.set_address(place.id, "url", [stored.url] if stored.url else [])
        await self._credentials.set_address(place.id, "command", stored.command)
        place.save(_shown(stored))

    async def _clear(self, place: Place) -> None:
        place.clear()
        await self._connector.disconnect(place.id)
        await self._credentials.forget(place.id)


def _settings(outlook: Outlook, definition: Definition) -> Server:
    if bool(definition.url) == bool(definition.command) or (definition.url and definition.env):
        raise KitelineError(
            Code.BAD_PARAMS,
            say("A server has either an address, or a command and its variables."),
            say("Write `add NAME URL`, or `add NAME -- COMMAND…`."),
        )
    if definition.url:
        url = addresses.check_url(definition.url, outlook.shell)
        for name, value in definition.headers.items():
            addresses.check_header_value(addresses.check_header_name(name), value)
        headers = [Header(name, addresses.origin(url)) for name in definition.headers]
        return Server(1, url, headers, auto_approve=definition.auto_approve)
    cwd = variables.Filler(outlook.shell)(os.path.expanduser(definition.cwd or ""))
    return Server(
        1,
        command=[os.path.expanduser(definition.command[0]), *definition.command[1:]],
        cwd=os.path.normpath(os.path.join(outlook.cwd, cwd)),
        path=outlook.shell.get("PATH"),
        env=list(map(variables.check_name, definition.env)),
        auto_approve=definition.auto_approve,
    )


def _shown(stored: Server) -> Server:
    url = stored.url and addresses.shown(stored.url)
    return msgspec.structs.replace(stored, url=url, command=addresses.shown_command(stored.command))


def _is_installed(program: str, stored: Server) -> bool:
    located = os.path.join(stored.cwd or "", program) if "/" in program else program
    return shutil.which(located, path=stored.path) is not None
