"""The second listener, for other machines. No caller is trusted for its address."""

import os
import socket
import ssl
from dataclasses import dataclass

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from kiteline.config import Remote
from kiteline.kernel.errors import Code, KitelineError


@dataclass(frozen=True)
class Listener:
    socket: socket.socket
    tls: ssl.SSLContext | None
    url: str


def listen(remote: Remote) -> Listener:
    host, _, port = remote.listen.rpartition(":")
    family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
    try:
        tls = _tls(remote)
        bound = socket.create_server((host.strip("[]"), int(port)), family=family, backlog=1024)
    except (OSError, OverflowError) as error:
        message = f"The remote listener cannot start: {error}."
        raise KitelineError(Code.BAD_CONFIG, message, "Correct [remote] in config.toml.") from None
    suffix = f":{bound.getsockname()[1]}" if tls else ""  # A proxy has its own port.
    return Listener(bound, tls, f"https://{remote.hosts[0]}{suffix}")


def refuse_strangers(remote: Remote) -> Middleware:
    hosts = {host.lower().strip("[]") for host in remote.hosts}
    origins = {origin.lower().rstrip("/") for origin in remote.origins}

    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            is_own_host = request.url.host in hosts
        except ValueError:
            is_own_host = False
        origin = request.headers.get("Origin")
        if not is_own_host or origin not in (None, f"https://{request.host}", *origins):
            raise web.HTTPForbidden(text="This hub does not answer for that host or origin.\n")
        return await handler(request)

    return check


def _tls(remote: Remote) -> ssl.SSLContext | None:
    if not remote.certificate:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    files = [os.path.expanduser(path) for path in (remote.certificate, remote.key) if path]
    for path in files:
        os.stat(path)  # OpenSSL would not say which one is missing.
    context.load_cert_chain(files[0], files[-1], password=lambda: "")
    return context
