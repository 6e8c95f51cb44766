"""What every door on a TCP port shares: who may knock, and who is knocking."""

from collections.abc import Collection
from contextlib import suppress

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from kiteline.access.tokens import Access
from kiteline.config import Remote
from kiteline.kernel.errors import KitelineError
from kiteline.kernel.roles import Caller, Role

_OWN_NAMES = ("127.0.0.1", "localhost", "::1")


def _guard(
    scheme: str, hosts: Collection[str], origins: Collection[str], refusal: str
) -> Middleware:
    """A web page can reach a port too, by its own name after a DNS trick, or from its origin."""

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            is_own_host = request.url.host in hosts
        except ValueError:
            is_own_host = False
        origin = request.headers.get("Origin")
        if not is_own_host or origin not in (None, f"{scheme}://{request.host}", *origins):
            raise web.HTTPForbidden(text=f"{refusal}\n")
        return await handler(request)

    return check


def refuse_foreigners() -> Middleware:
    return _guard("http", _OWN_NAMES, (), "This hub answers only programs on its own machine.")


def refuse_strangers(remote: Remote) -> Middleware:
    hosts = {host.lower().strip("[]") for host in remote.hosts}
    origins = {origin.lower().rstrip("/") for origin in remote.origins}
    return _guard("https", hosts, origins, "This hub does not answer for that host or origin.")


def token_of(request: web.Request, *, in_query: bool = False) -> str:
    if header := request.headers.get("Authorization"):
        scheme, _, token = header.partition(" ")
        return token.strip() if scheme.lower() == "bearer" else ""
    return request.query.get("token", "") if in_query else ""


async def authenticate(access: Access, token: str) -> Caller:
    with suppress(KitelineError):
        caller = await access.authenticate_outsider(token)
        if not caller.has(Role.VIEWER):
            raise web.HTTPForbidden(text="A guest has only /api, /v1 and /rpc.\n")
        return caller
    text = "The token is missing, wrong or expired.\n"
    raise web.HTTPUnauthorized(text=text, headers={"WWW-Authenticate": "Bearer"})
