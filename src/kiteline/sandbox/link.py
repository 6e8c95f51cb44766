"""Many byte streams over one: the sandbox's only tie to the outside.

Channel 0 is the agent's stdio, and every other is a connection to one of the hub's services. A
channel may have only a window of unacknowledged bytes, so one that stalls holds up no other and
memory stays bounded. The same code runs at both ends, and neither trusts the other.
"""

import _socket
import os
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

WINDOW = 256 << 10
MAX_CHANNELS = 256
MODELS, COMMANDS, PROXY = range(3)  # the services; any other number is a forwarded port
NOTE, PAUSE, RESUME, END = range(4)  # orders to the tether, about what a turn leaves running

_HEADER = struct.Struct("!BII")  # kind, channel, count of bytes or else a service or an order
_OPEN, _DATA, _END, _CREDIT, _ORDER = range(5)


class Reactor(Protocol):
    """As much of asyncio's loop as is needed here."""

    def add_reader(self, fd: int, callback: Callable[[], object], /) -> None: ...
    def add_writer(self, fd: int, callback: Callable[[], object], /) -> None: ...
    def remove_reader(self, fd: int, /) -> object: ...
    def remove_writer(self, fd: int, /) -> object: ...


def command_socket(port: int) -> str:
    """The abstract socket that goes with a sandbox's port."""
    return f"kiteline-{port}"


def _read(fd: int, size: int) -> bytes | None:
    """What has arrived: None if nothing yet, empty at the end."""
    try:
        return os.read(fd, size)
    except BlockingIOError:
        return None
    except OSError:
        return b""


def _shut_down(fd: int) -> None:
    with suppress(OSError):  # A pipe needs none.
        borrowed = _socket.socket(fileno=fd)
        try:
            borrowed.shutdown(_socket.SHUT_WR)
        finally:
            borrowed.detach()


class _Outlet:
    """Writes without blocking, and reports each count of bytes that it is rid of."""

    def __init__(self, reactor: Reactor, on_progress: Callable[[int], None]) -> None:
        self._reactor = reactor
        self._on_progress = on_progress
        self._fd: int | None = None
        self._blocked = False
        self._ending = False
        self.backlog = bytearray()
        self.closed = False
        self.before_close: Callable[[int], None] = _shut_down

    def attach(self, fd: int) -> None:
        os.set_blocking(fd, False)
        self._fd = fd
        self._flush()

    def write(self, data: bytes) -> None:
        if not self._ending:
            self.backlog += data
            if not self._blocked:
                self._flush()

    def end(self) -> None:
        """Close once the backlog is out."""
        self._ending = True
        self._flush()

    def _flush(self) -> None:
        if self._fd is None or self.closed:
            return
        try:
            count = os.write(self._fd, self.backlog) if self.backlog else 0
        except BlockingIOError:
            count = 0
        except OSError:
            count = len(self.backlog)  # The reader is gone.
        del self.backlog[:count]
        if self._blocked != bool(self.backlog):
            self._blocked = not self._blocked
            if self._blocked:
                self._reactor.add_writer(self._fd, self._flush)
            else:
                self._reactor.remove_writer(self._fd)
        if self._ending and not self.backlog:
            self.closed = True
            self.before_close(self._fd)
            os.close(self._fd)
        self._on_progress(count)


class Channel:
    def __init__(self, link: "Link", number: int, service: int = MODELS) -> None:
        self.service = service
        self._link = link
        self._number = number
        self._source: int | None = None
        self._credit = WINDOW
        self._owed = 0
        self.exhausted = False
        self.outlet = _Outlet(link.reactor, self._delivered)

    def attach(self, source: int, sink: int) -> None:
        """Join the channel to two descriptors, which it then owns."""
        os.set_blocking(source, False)
        self._source = source
        self._link.reactor.add_reader(source, self._forward)
        self.outlet.attach(sink)
        if self._link.closed:
            self.stop_reading()

    def attach_socket(self, fd: int) -> None:
        self.attach(fd, os.dup(fd))

    def grant(self, count: int) -> None:
        if not self._credit and count and self._source is not None:
            self._link.reactor.add_reader(self._source, self._forward)
        self._credit = min(WINDOW, self._credit + count)

    def stop_reading(self) -> None:
        if self._source is not None:
            self._link.reactor.remove_reader(self._source)
            os.close(self._source)
            self._source = None
            self.exhausted = True
            self._link.send(_END, self._number)
            self._delivered(0)

    def _forward(self) -> None:
        assert self._source is not None
        data = _read(self._source, self._credit)
        if data:
            self._credit -= len(data)
            self._link.send(_DATA, self._number, len(data), data)
            if not self._credit:
                self._link.reactor.remove_reader(self._source)
        elif data is not None:
            self.stop_reading()

    def _delivered(self, count: int) -> None:
        self._owed += count
        if self._owed >= WINDOW // 2:
            self._link.send(_CREDIT, self._number, self._owed)
            self._owed = 0
        if self.exhausted and self.outlet.closed:
            self._link.channels.pop(self._number, None)


class Link:
    """Owns two descriptors. `on_open` gets each channel that the far end opens, to attach it."""

    def __init__(
        self, reactor: Reactor, source: int, sink: int, on_open: Callable[[Channel], object]
    ) -> None:
        self.reactor = reactor
        self.closed = False
        self.on_order: Callable[[int], object] = lambda order: None
        self.stdio = Channel(self, 0)
        self.channels = {0: self.stdio}
        self._source = source
        self._on_open = on_open
        self._opened = 0
        self._incoming = bytearray()
        self._outlet = _Outlet(reactor, lambda count: None)
        self._outlet.attach(sink)
        os.set_blocking(source, False)
        reactor.add_reader(source, self._receive)

    @property
    def flushed(self) -> bool:
        return not self._outlet.backlog

    def open(self, service: int = MODELS) -> Channel:
        self._opened += 1
        channel = self.channels[self._opened] = Channel(self, self._opened, service)
        self.send(_OPEN, self._opened, service)
        return channel

    def order(self, order: int) -> None:
        self.send(_ORDER, 0, order)

    def send(self, kind: int, number: int, count: int = 0, data: bytes = b"") -> None:
        self._outlet.write(_HEADER.pack(kind, number, count) + data)

    def close(self) -> None:
        """What has arrived is still delivered, and then each channel ends."""
        if self.closed:
            return
        self.closed = True
        self.reactor.remove_reader(self._source)
        os.close(self._source)
        self._outlet.end()
        for channel in list(self.channels.values()):
            channel.stop_reading()
            channel.outlet.end()

    def _receive(self) -> None:
        data = _read(self._source, WINDOW)
        if data is None:
            return
        self._incoming += data
        if not (data and self._take_frames()):
            self.close()

    def _take_frames(self) -> bool:
        """False if the far end broke the rules."""
        while len(self._incoming) >= _HEADER.size:
            kind, number, count = _HEADER.unpack_from(self._incoming)
            if count > WINDOW:
                return False
            end = _HEADER.size + (count if kind == _DATA else 0)
            if len(self._incoming) < end:
                break
            data = bytes(self._incoming[_HEADER.size : end])
            del self._incoming[:end]
            if not self._take(kind, number, count, data):
                return False
        return len(self._outlet.backlog) <= 2 * WINDOW * (len(self.channels) + 1)

    def _take(self, kind: int, number: int, count: int, data: bytes) -> bool:
        if kind == _ORDER:
            self.on_order(count)
            return True
        channel = self.channels.get(number)
        if kind == _OPEN and channel is None:
            channel = self.channels[number] = Channel(self, number, count)
            self._on_open(channel)
            return len(self.channels) <= 2 * MAX_CHANNELS  # An end is heard later than it is said.
        if channel is None:
            return kind == _CREDIT  # It crossed the channel's end.
        if kind == _DATA:
            channel.outlet.write(data)
        elif kind == _END:
            channel.outlet.end()
        elif kind == _CREDIT:
            channel.grant(count)
        else:
            return False
        return len(channel.outlet.backlog) <= WINDOW
