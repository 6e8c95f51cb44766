"""Looking after a server: fetching its catalog, checking it, signing in and out, hanging up."""

from functools import partial
from typing import Any

from msgspec.structs import replace

from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.findings import Diagnosis, Finding, examine
from kiteline.kernel.operations import operation
from kiteline.kernel.roles import Caller, Role
from kiteline.kernel.shapes import Shape
from kiteline.kernel.wording import say
from kiteline.mcp import catalog, orders
from kiteline.mcp.browsing import Artifact
from kiteline.mcp.catalog import Catalog, Changes
from kiteline.mcp.choosing import Chosen, Outlook, Which
from kiteline.mcp.credentials import Credentials
from kiteline.mcp.exchanges import Exchanges, Step
from kiteline.mcp.link import Connector, Listener
from kiteline.mcp.orders import Orders
from kiteline.mcp.protocol import Failed, OAuthClient, Target


class Refreshed(Shape, frozen=True):
    server: str
    artifact: Artifact
    changes: Changes


class Disconnected(Shape, frozen=True):
    server: str
    was_connected: bool


class SignedOut(Shape, frozen=True):
    server: str
    revoked: bool  # by the authorization server too


class Upkeep:
    def __init__(
        self, orders: Orders, exchanges: Exchanges, connector: Connector, credentials: Credentials
    ) -> None:
        self._orders = orders
        self._exchanges = exchanges
        self._connector = connector
        self._credentials = credentials

    @operation("mcp.refresh", Role.OPERATOR)
    async def refresh(
        self, caller: Caller, *, server: Which = None, sign_in: bool = False
    ) -> Step[Refreshed]:
        """Fetch a server's tools into its catalog, and say what has changed."""
        chosen = Outlook.of(caller, server).choose()
        return await self._exchanges.start(caller, partial(self._refresh, chosen, sign_in))

    @operation("mcp.doctor", Role.OPERATOR)
    async def doctor(self, caller: Caller, *, server: Which = None) -> Step[Diagnosis]:
        """Check a server's settings, connect to it, and compare its tools with the catalog."""
        chosen = Outlook.of(caller, server).choose()
        return await self._exchanges.start(caller, partial(self._diagnose, chosen))

    @operation("mcp.login", Role.ADMIN)
    async def login(
        self, caller: Caller, *, server: Which = None, client: OAuthClient | None = None
    ) -> Step[Refreshed]:
        """Sign in with OAuth if the server asks for that, and fetch its tools."""
        chosen = Outlook.of(caller, server).choose()
        origin, target = chosen.origin(), await self._credentials.target(chosen)
        if client:
            if client.client_id and not client.issuer:
                issuer = await self._authorization(chosen, "issuer", replace(target, oauth=None))
                client = replace(client, issuer=issuer)
            await self._credentials.set_client(target.id, origin, client)
        return await self._exchanges.start(caller, partial(self._refresh, chosen, True))

    @operation("mcp.logout", Role.ADMIN)
    async def logout(self, caller: Caller, *, server: Which = None) -> SignedOut:
        """Forget a server's OAuth tokens and client, and have the tokens revoked."""
        chosen = Outlook.of(caller, server).choose()
        origin, target = chosen.origin(), await self._credentials.target(chosen)
        await self._connector.disconnect(target.id)
        revoked = await self._authorization(chosen, "logout", target)
        await self._credentials.set_client(target.id, origin, None)
        return SignedOut(chosen.name, revoked)

    @operation("mcp.disconnect", Role.OPERATOR)
    async def disconnect(self, caller: Caller, *, server: Which = None) -> Disconnected:
        """End a server's session, or its process. The next call starts another."""
        chosen = Outlook.of(caller, server).choose()
        return Disconnected(chosen.name, await self._connector.disconnect(chosen.place.id))

    async def _refresh(self, chosen: Chosen, sign_in: bool, listener: Listener) -> Refreshed:
        fresh = await self._fetch(chosen, listener, sign_in=sign_in)
        changes = catalog.compare(chosen.catalog_if_any(), fresh)
        catalog.save(chosen.catalog_file, fresh)
        return Refreshed(chosen.name, Artifact.of(chosen, fresh), changes)

    async def _fetch(self, chosen: Chosen, listener: Listener, *, sign_in: bool) -> Catalog:
        listed = await self._orders.fetch_all(chosen, listener, "tools/list", sign_in=sign_in)
        return catalog.build(listed, chosen.address, chosen.timeout_ms)

    async def _diagnose(self, chosen: Chosen, listener: Listener) -> Diagnosis:
        live: Catalog | None = None
        refresh = say("Run `{command} refresh`.", command=chosen.command)

        async def settings() -> str:
            target = await self._credentials.target(chosen)
            where = orders.whereabouts(chosen)
            facts = say("{where}, with a timeout of {ms} ms", where=where, ms=chosen.timeout_ms)
            names = ", ".join(target.headers)
            return facts + (say("; headers: {names}", names=names) if names else "")

        async def connection() -> str:
            nonlocal live
            live = await self._fetch(chosen, listener, sign_in=False)
            about = live.greeting.server_info or {}
            return say(
                "{name} speaks MCP {version}; tools: {count}",
                name=f"{about.get('name', chosen.name)} {about.get('version', '')}".strip(),
                version=live.greeting.protocol_version,
                count=len(live.tools),
            )

        async def freshness() -> str:
            known = chosen.catalog()
            if live and catalog.compare(known, live):
                raise KitelineError(Code.CONFLICT, say("The server's tools have changed."), refresh)
            return say("tools: {count}", count=len(known.tools))

        checks = [await examine("settings", settings)]
        if note := orders.withheld(chosen):
            checks.append(
                Finding("headers", "warning", note, say("Set them again, or unset them."))
            )
        if checks[0].status == "ok":
            checks.append(await examine("server", connection))
        return Diagnosis.of([*checks, await examine("catalog", freshness, "warning")])

    async def _authorization(self, chosen: Chosen, method: str, target: Target) -> Any:
        try:
            return await self._connector.request(method, target)
        except Failed as failed:
            detail = failed.failure.detail
            raise KitelineError(
                Code.COMMAND_FAILED,
                say("{server} refused: {detail}.", server=chosen.name, detail=detail),
                say("`{command} doctor` checks the set-up.", command=chosen.command),
                stderr=detail,
            ) from None
