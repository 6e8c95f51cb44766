"""What every door on the TCP port shares: who may knock, and who is knocking."""

from contextlib import suppress

from aiohttp import web
from aiohttp.typedefs import Handler

from kiteline.access.tokens import Access
from kiteline.kernel.errors import KitelineError
from kiteline.kernel.roles import Caller, Role

_OWN_NAMES = ("127.0.0.1", "localhost", "::1")


@web.middleware
async def refuse_foreigners(request: web.Request, handler: Handler) -> web.StreamResponse:
    """A web page can reach loopback too, by its own name after a DNS trick, or from its origin."""
    try:
        is_own_host = request.url.host in _OWN_NAMES
    except ValueError:
        is_own_host = False
    origin = request.headers.get("Origin")
    if not is_own_host or origin not in (None, f"http://{request.host}"):
        raise web.HTTPForbidden(text="This hub answers only programs on its own machine.\n")
    return await handler(request)


def token_of(request: web.Request, *, in_query: bool = False) -> str:
    if header := request.headers.get("Authorization"):
        scheme, _, token = header.partition(" ")
        return token.strip() if scheme.lower() == "bearer" else ""
    return request.query.get("token", "") if in_query else ""


async def authenticate(access: Access, token: str) -> Caller:
    """A sandbox's token is good only on the sandbox's own way out."""
    with suppress(KitelineError):
        if (caller := await access.authenticate(token)).role is not Role.AGENT:
            return caller
    text = "The token is missing, wrong or expired.\n"
    raise web.HTTPUnauthorized(text=text, headers={"WWW-Authenticate": "Bearer"})
