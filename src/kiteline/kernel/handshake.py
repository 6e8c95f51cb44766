"""What both ends of `/rpc` agree on: the versions, the limits, and the proof of a module's key."""

import hmac

from kiteline.kernel.shapes import Shape

VERSION = 1
CAPABILITIES = ("batch", "cancel", "discover", "events", "resume", "timeout")
MAX_MESSAGE = 8 << 20

# Why a socket was closed. After any but the first two, a client may simply connect again.
NOT_AUTHORIZED, REPLACED, TOO_SLOW, GOING_AWAY = 4001, 4002, 4008, 1001


class Versions(Shape, frozen=True):
    min: int = VERSION
    max: int = VERSION


class Startup(Shape, frozen=True, omit_defaults=False):
    """What a module reads on its standard input."""

    name: str
    url: str
    key: str
    protocol: int = VERSION


def proof(key: str, nonce: str, module: str) -> str:
    return hmac.new(key.encode(), f"{nonce}:{module}".encode(), "sha256").hexdigest()
