"""The sending side of one WebSocket, and a gate on its receiving side.

Nobody ever waits to send. What is ready in one pass of the loop leaves in one write, which is most
of the speed; a peer that lets too much pile up is dropped, which bounds the memory.
"""

import asyncio
import struct
from collections import Counter
from collections.abc import Callable
from typing import Any

from aiohttp import web

from kiteline.kernel import handshake

MAX_BACKLOG = 16 << 20
ANONYMOUS_BYTES = 64 << 10
_PARTING_SECONDS = 60
# So many leave at once, so that the peer works on them while the next are made.
_BURST, _BURST_BYTES = 32, 64 << 10
_SHORT_HEADERS = [bytes((0x81, size)) for size in range(126)]  # of a whole text frame


class Wire:
    def __init__(
        self, request: web.Request, socket: web.WebSocketResponse, drops: Counter[int]
    ) -> None:
        assert request.transport
        self._transport = request.transport
        self._writer = request.writer
        self._socket = socket
        self._drops = drops
        self._loop = asyncio.get_running_loop()
        self._parts: list[bytes] = []
        self._unflushed = 0
        self.parting: asyncio.Task[None] | None = None
        self.on_part: Callable[[], object] = lambda: None

    @property
    def backlog(self) -> int:
        return self._unflushed + self._transport.get_write_buffer_size()

    def send(self, message: bytes) -> None:
        if self.parting:
            return
        if not self._parts:
            self._loop.call_soon(self._flush)
        size = len(message)
        if size < 126:
            self._parts += (_SHORT_HEADERS[size], message)
        elif size < 1 << 16:
            self._parts += (struct.pack("!BBH", 0x81, 126, size), message)
        else:
            self._parts += (struct.pack("!BBQ", 0x81, 127, size), message)
        self._unflushed += size
        if self._unflushed > _BURST_BYTES or len(self._parts) == 2 * _BURST:
            self._flush()

    async def drain(self) -> None:
        self._flush()
        await asyncio.sleep(0)
        try:
            await self._writer.drain()
        except ConnectionError:
            await asyncio.Event().wait()  # The session is about to end, and to cancel this.

    def close(self, code: int, reason: str, patience: float = _PARTING_SECONDS) -> None:
        """What was sent comes first, and then the reason, for as long as anyone might read it."""
        self._flush()
        self._part(code, reason, patience)

    def _flush(self) -> None:
        parts, self._parts, self._unflushed = self._parts, [], 0
        if not parts or self._socket.closed or self._transport.is_closing():
            return
        if self._transport.get_write_buffer_size() > MAX_BACKLOG:
            self._part(handshake.TOO_SLOW, "You read too slowly. Resume from your last seq.")
        else:
            self._transport.write(b"".join(parts))

    def _part(self, code: int, reason: str, patience: float = _PARTING_SECONDS) -> None:
        async def part() -> None:
            self.on_part()
            self._loop.call_later(patience, self._transport.abort)
            await self._socket.close(code=code, message=reason.encode()[:120])

        if not self.parting:
            self._drops[code] += 1
            self.parting = self._loop.create_task(part())


class Gate(asyncio.Protocol):
    """Stands before the socket's own protocol, so that a stranger cannot make it buffer much."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._inner: Any = transport.get_protocol()
        self._allowance = ANONYMOUS_BYTES
        for name in ("connection_lost", "eof_received", "pause_writing", "resume_writing"):
            setattr(self, name, getattr(self._inner, name))
        transport.set_protocol(self)

    def data_received(self, data: bytes) -> None:
        self._inner.data_received(data)
        self._allowance -= len(data)
        if self._allowance < 0:
            self._transport.pause_reading()

    def lift(self) -> None:
        if not self._transport.is_closing():
            self._transport.set_protocol(self._inner)
            if self._allowance < 0:
                self._transport.resume_reading()
