"""The hub's TCP port. Without a token there is only `/healthz`."""

import os
import socket

from aiohttp import web

from kiteline.kernel.errors import Code, KitelineError

DEFAULT_PORT = 8137
PROTOCOL = 1


def bind(port: str | None) -> socket.socket:
    """Loopback only."""
    remedy = "Set KITELINE_PORT to another port, or to 0 for any that is free."
    try:
        return socket.create_server(("127.0.0.1", int(port or DEFAULT_PORT)))
    except (ValueError, OverflowError):
        raise KitelineError(Code.BAD_CONFIG, f"{port!r} is not a port.", remedy) from None
    except OSError as error:
        message = f"Cannot listen on port {port or DEFAULT_PORT}: {os.strerror(error.errno or 0)}."
        raise KitelineError(Code.UNAVAILABLE, message, remedy) from None


def application(started_at: int) -> web.Application:
    async def health(request: web.Request) -> web.Response:
        facts = {"ok": True, "protocol": PROTOCOL, "pid": os.getpid(), "startedAt": started_at}
        return web.json_response(facts)

    app = web.Application()
    app.router.add_get("/healthz", health)
    return app
