"""The hub's TCP port. Without a token there is only `/healthz`."""

import os
import socket

from aiohttp import web

from kiteline.doors.admission import refuse_foreigners
from kiteline.doors.channel.door import ChannelDoor
from kiteline.doors.channel.frames import VERSION
from kiteline.doors.mcp import McpDoor
from kiteline.kernel.errors import Code, KitelineError

DEFAULT_PORT = 8137
_MAX_REQUEST = 8 << 20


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


def application(started_at: int, channel: ChannelDoor, mcp: McpDoor) -> web.Application:
    async def health(request: web.Request) -> web.Response:
        facts = {"ok": True, "protocol": VERSION, "pid": os.getpid(), "startedAt": started_at}
        return web.json_response(facts | {"clients": channel.shared.clients})

    app = web.Application(middlewares=[refuse_foreigners], client_max_size=_MAX_REQUEST)
    app.router.add_get("/healthz", health)
    app.router.add_route("*", "/", channel.serve)
    app.router.add_post("/mcp", mcp.serve)
    return app
