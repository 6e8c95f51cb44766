"""One server's settings: showing them, and changing them one at a time."""

import shlex
from typing import Literal

from msgspec.structs import replace

from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.operations import operation
from kiteline.kernel.roles import Caller, Role
from kiteline.kernel.shapes import Shape
from kiteline.kernel.wording import say
from kiteline.mcp import addresses, orders, variables
from kiteline.mcp.browsing import Artifact
from kiteline.mcp.choosing import Chosen, Outlook, Which
from kiteline.mcp.credentials import Credentials
from kiteline.mcp.servers import Header, Server

Key = Literal["endpoint", "timeout", "concurrency", "header", "header-env", "env"]

_MAX_CONCURRENCY = 256


class Summary(Shape, frozen=True):
    """As they hold for the caller. No value of a header or a variable is among them."""

    name: str
    timeout_ms: int
    artifact: Artifact | None
    endpoint: str | None = None
    command: str | None = None
    cwd: str | None = None
    headers: list[Header] = []
    env: list[str] = []
    concurrency: int | None = None
    data_dir: str | None = None
    note: str | None = None

    @classmethod
    def of(cls, chosen: Chosen) -> "Summary":
        known, server = chosen.catalog_if_any(), chosen.server
        artifact = Artifact.of(chosen, known) if known else None
        if not chosen.outlook.caller.has_trusted_shell:  # An address or a command may hold a key.
            return cls(chosen.name, chosen.timeout_ms, artifact)
        address = address_of(chosen.url, server) or None
        return cls(
            chosen.name,
            chosen.timeout_ms,
            artifact,
            address if chosen.url else None,
            None if chosen.url else address,
            server.cwd,
            server.headers,
            server.env,
            chosen.concurrency,
            str(chosen.place.folder.absolute()),
            orders.withheld(chosen),
        )


def address_of(url: str | None, server: Server) -> str:
    return addresses.shown(url) if url else shlex.join(server.command)


class Settings:
    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials

    @operation("mcp.settings", Role.VIEWER)
    async def show(self, caller: Caller, *, server: Which = None) -> Summary:
        """Show a server's settings."""
        return Summary.of(Outlook.of(caller, server).choose())

    @operation("mcp.configure", Role.ADMIN)
    async def configure(
        self,
        caller: Caller,
        *,
        key: Key,
        name: str = "",
        value: str | None = None,
        server: Which = None,
    ) -> Summary:
        """Set one setting, or with no value unset it. `name` is a header's or a variable's."""
        outlook = Outlook.of(caller, server)
        chosen = outlook.choose(may_be_new=key == "endpoint" and value is not None)
        if key in ("header", "header-env"):
            header = await self._keep_header(chosen, key, addresses.check_header_name(name), value)
        elif key == "endpoint":
            url = None if value is None else addresses.check_url(value, outlook.shell)
            await self._credentials.set_address(chosen.place.id, "url", [url] if url else [])
        elif key == "env":
            await self._keep_variable(chosen, variables.check_name(name), value)

        # Read again, with no await before it is saved, so that two changes at once both hold.
        stored = outlook.named(chosen.name).server
        match key:
            case "endpoint":
                stored = replace(stored, url=url and addresses.shown(url))
            case "timeout":
                timeout = None if value is None else variables.milliseconds(value, key)
                stored = replace(stored, timeout_ms=timeout)
            case "concurrency":
                remedy = say("Give the number of calls that the server can take at once.")
                most = (
                    None
                    if value is None
                    else variables.whole_number(value, key, _MAX_CONCURRENCY, remedy)
                )
                stored = replace(stored, concurrency=most)
            case "env":
                others = [other for other in stored.env if other != name]
                stored = replace(stored, env=others if value is None else [*others, name])
            case _:
                kept = [h for h in stored.headers if not _gives_way(h, key, name, value)]
                stored = replace(stored, headers=[*kept, header] if header else kept)
        chosen.place.save(stored)
        return Summary.of(outlook.named(chosen.name))

    async def _keep_header(
        self, chosen: Chosen, key: Key, name: str, value: str | None
    ) -> Header | None:
        origin, header, secret = chosen.origin(), None, None
        if value is not None and key == "header":
            header, secret = Header(name, origin), addresses.check_header_value(name, value)
        elif value is not None:
            header = Header(name, origin, variables.check_name(value))
        if header or key == "header":
            await self._credentials.set_header(chosen.place.id, name, origin, secret)
        return header

    async def _keep_variable(self, chosen: Chosen, name: str, value: str | None) -> None:
        if not chosen.server.command or "\0" in (value or ""):
            raise KitelineError(
                Code.BAD_PARAMS,
                say("Only a local program has variables, and they hold only text."),
                say("For a server with an address, set a header."),
            )
        await self._credentials.set_variable(chosen.place.id, name, value)


def _gives_way(header: Header, key: Key, name: str, value: str | None) -> bool:
    """Setting replaces a header of either kind. Unsetting removes only the kind that is named."""
    same_kind = (key == "header-env") == bool(header.variable)
    return header.name.lower() == name.lower() and (value is not None or same_kind)
