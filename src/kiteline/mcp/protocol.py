"""What the hub and the connector say to each other, as JSON-RPC on a socket."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Literal

import msgspec

from kiteline.kernel import jsonrpc
from kiteline.kernel.shapes import Shape

MAX_RESULT = 128 << 20
FAILED = 1  # the code of the error whose data is a Failure

# How a server was last spoken to. Trying that first saves a probe, which some servers take badly.
Way = Literal["stateless", "handshake", "sse"]
Method = Literal[
    "tools/list",
    "tools/call",
    "resources/list",
    "resources/templates/list",
    "resources/read",
    "prompts/list",
    "prompts/get",
]


class OAuthClient(Shape, frozen=True):
    """For an authorization server that does not let a client register itself."""

    client_id: str | None = None
    client_secret: str | None = None
    issuer: str | None = None  # the only one that the secret goes to
    metadata_url: str | None = None
    redirect_uri: str | None = None
    scopes: list[str] | None = None


class Target(Shape, frozen=True):
    """All that decides what a connection is. It holds credentials, so it is never shown."""

    id: str
    url: str | None = None
    headers: dict[str, str] = {}
    oauth: OAuthClient | None = None
    command: list[str] = []
    cwd: str | None = None
    env: dict[str, str] = {}
    secrets: list[str] = []  # the values among these that must not come back out


class Order(Shape, frozen=True):
    id: str
    owner: str
    target: Target
    method: Method
    params: dict[str, Any]
    timeout_ms: int
    idle_seconds: float
    concurrency: int | None = None
    way: Way | None = None
    schema: Any = None  # that a tool's arguments have to fit
    may_sign_in: bool = False
    redact: bool = False  # Secrets are taken out of the result too, not only of a failure.


class Greeting(Shape, frozen=True):
    way: Way
    protocol_version: str
    server_info: dict[str, Any] | None = None
    instructions: str | None = None


class Listed(Shape, frozen=True):
    """Every page of a list."""

    items: list[dict[str, Any]]
    greeting: Greeting


class Progress(Shape, frozen=True):
    progress: float
    total: float | None = None
    message: str | None = None


class Failure(Shape, frozen=True):
    kind: Literal[
        "missing",
        "misfit",
        "unreachable",
        "closed",
        "timeout",
        "auth",
        "refused",
        "too large",
        "disconnected",
        "displaced",
    ]
    detail: str = ""
    field: str | None = None
    status: int | None = None  # of HTTP
    error: Any = None  # of JSON-RPC, as the server sent it
    stderr: str | None = None


class Failed(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class _Message(jsonrpc.Message):
    result: msgspec.Raw = msgspec.Raw(b"null")


class Line:
    """One end of the socket. Requests may be made before it is served."""

    def __init__(
        self,
        on_notification: Callable[[str, Any], None],
        on_request: Callable[[str, Any], Awaitable[object]],
    ) -> None:
        self._peer = jsonrpc.Peer(self._send, on_notification, on_request)
        self._unsent: list[bytes] = []
        self._writer: asyncio.StreamWriter | None = None

    async def request(self, method: str, params: object, *, exact: bool = False) -> Any:
        raw = await self._peer.request(method, params)
        return jsonrpc.decode_value(raw) if exact else msgspec.json.decode(raw)

    def notify(self, method: str, params: object) -> None:
        self._peer.notify(method, params)

    async def serve(self, descriptor: int) -> None:
        """Until the other end has gone."""
        reader, self._writer = await asyncio.open_unix_connection(
            sock=socket.socket(fileno=descriptor), limit=2 * MAX_RESULT
        )
        self._writer.writelines(self._unsent)
        self._unsent.clear()
        try:
            with suppress(ConnectionError):
                while self._take(await reader.readline()):
                    pass
        finally:
            self._peer.close(ConnectionResetError())
            self._writer.close()

    def hang_up(self) -> None:
        if self._writer and not self._writer.is_closing():
            self._writer.write_eof()

    def _take(self, line: bytes) -> bool:
        if whole := line.endswith(b"\n"):
            self._peer.receive(msgspec.json.decode(line, type=_Message))
        return whole

    def _send(self, message: bytes) -> None:
        if self._writer is None:
            self._unsent += (message, b"\n")
        elif not self._writer.is_closing():
            with suppress(RuntimeError):  # This end has hung up.
                self._writer.writelines((message, b"\n"))
