"""The second listener, for other machines. No caller is trusted for its address."""

import os
import socket
import ssl
from dataclasses import dataclass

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


def _tls(remote: Remote) -> ssl.SSLContext | None:
    if not remote.certificate:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    files = [os.path.expanduser(path) for path in (remote.certificate, remote.key) if path]
    for path in files:
        os.stat(path)  # OpenSSL would not say which one is missing.
    context.load_cert_chain(files[0], files[-1], password=lambda: "")
    return context
