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
EXITED = 256  # The tether's last word is this plus the agent's status.

_HEADER = struct.Struct("!BII")  # kind, channel, count of bytes or else a service or an order
_OPEN, _DATA, _END, _CREDIT, _ORDER, _HANG_UP = range(6)
# Every read goes here, and is passed on before the next. New memory for each would halve the rate.
_BUFFER = memoryview(bytearray(WINDOW + _HEADER.size))

Data = bytes | bytearray | memoryview


class Reactor(Protocol):
    """As much of asyncio's loop as is needed here."""

    def add_reader(self, fd: int, callback: Callable[[], object], /) -> None: ...
    def add_writer(self, fd: int, callback: Callable[[], object], /) -> None: ...
    def remove_reader(self, fd: int, /) -> object: ...
    def remove_writer(self, fd: int, /) -> object: ...


def command_socket(port: int) -> str:
    """The abstract socket that goes with a sandbox's port."""
    return f"kiteline-{port}"


def _read(fd: int, into: memoryview) -> int | None:
    """How much has arrived: None if nothing yet, 0 at the end."""
    try:
        return os.readv(fd, [into])
    except BlockingIOError:
        return None
    except OSError:
        return 0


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
        self.has_reader = True
        self.closed = False
        self.before_close: Callable[[int], None] = _shut_down

    def attach(self, fd: int) -> None:
        os.set_blocking(fd, False)
        self._fd = fd
        self._flush()

    def write(self, data: Data) -> None:
        if self._ending:
            return
        if self._fd is None or self._blocked:
            self.backlog += data
        else:
            count = self._write(self._fd, data)
            self.backlog += data[count:]
            self._settle(self._fd, count)

    def end(self) -> None:
        """Close once the backlog is out."""
        self._ending = True
        self._flush()

    def _flush(self) -> None:
        if self._fd is not None and not self.closed:
            count = self._write(self._fd, self.backlog)
            del self.backlog[:count]
            self._settle(self._fd, count)

    def _write(self, fd: int, data: Data) -> int:
        try:
            return os.write(fd, data) if data else 0
        except BlockingIOError:
            return 0
        except OSError:
            self.has_reader = False
            return len(data)

    def _settle(self, fd: int, count: int) -> None:
        if self._blocked != bool(self.backlog):
            self._blocked = not self._blocked
            if self._blocked:
                self._reactor.add_writer(fd, self._flush)
            else:
                self._reactor.remove_writer(fd)
        if self._ending and not self.backlog:
            self.closed = True
            self.before_close(fd)
            os.close(fd)
        self._on_progress(count)


class Channel:
    def __init__(self, link: "Link", number: int, service: int = MODELS) -> None:
        self.service = service
        self._link = link
        self._number = number
        self._source: int | None = None
        self._credit = WINDOW
        self._owed = 0
        self._is_abandoned = False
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

    def abandon(self) -> None:
        """Nobody is left at this end, so the far one is to hang up."""
        if not self._is_abandoned:
            self._is_abandoned = True
            self._link.send(_HANG_UP, self._number)

    def _forward(self) -> None:
        assert self._source is not None
        count = _read(self._source, _BUFFER[_HEADER.size :][: self._credit])
        if count:
            self._credit -= count
            _HEADER.pack_into(_BUFFER, 0, _DATA, self._number, count)
            self._link.outlet.write(_BUFFER[: _HEADER.size + count])
            if not self._credit:
                self._link.reactor.remove_reader(self._source)
        elif count is not None:
            self.stop_reading()

    def _delivered(self, count: int) -> None:
        self._owed += count
        if self._number and not self.outlet.has_reader:
            self.abandon()
        elif self._owed >= WINDOW // 2:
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
        self.on_close: Callable[[], object] = lambda: None
        self.stdio = Channel(self, 0)
        self.channels = {0: self.stdio}
        self._source = source
        self._on_open = on_open
        self._opened = 0
        self._header = bytearray()  # as much of the next as has arrived
        self._receiver, self._expected = self.stdio, 0  # of the data that is arriving
        self.outlet = _Outlet(reactor, lambda count: None)
        self.outlet.attach(sink)
        os.set_blocking(source, False)
        reactor.add_reader(source, self._receive)

    @property
    def flushed(self) -> bool:
        return not self.outlet.backlog

    def open(self, service: int = MODELS) -> Channel:
        self._opened += 1
        channel = self.channels[self._opened] = Channel(self, self._opened, service)
        self.send(_OPEN, self._opened, service)
        return channel

    def order(self, order: int) -> None:
        self.send(_ORDER, 0, order)

    def send(self, kind: int, number: int, count: int = 0) -> None:
        self.outlet.write(_HEADER.pack(kind, number, count))

    def close(self) -> None:
        """What has arrived is still delivered, and then each channel ends."""
        if self.closed:
            return
        self.closed = True
        self.reactor.remove_reader(self._source)
        os.close(self._source)
        self.outlet.end()
        for channel in list(self.channels.values()):
            channel.stop_reading()
            channel.outlet.end()
        self.on_close()

    def _receive(self) -> None:
        count = _read(self._source, _BUFFER)
        if count is not None and not (count and self._take_frames(_BUFFER[:count])):
            self.close()

    def _take_frames(self, data: memoryview) -> bool:
        """False if the far end broke the rules."""
        while data:
            wanted = self._expected or _HEADER.size - len(self._header)
            piece, data = data[:wanted], data[wanted:]
            if self._expected:
                self._expected -= len(piece)
                self._receiver.outlet.write(piece)
                if len(self._receiver.outlet.backlog) > WINDOW:
                    return False
                continue
            self._header += piece
            if len(self._header) == _HEADER.size:
                kind, number, count = _HEADER.unpack(self._header)
                self._header.clear()
                if count > WINDOW or not self._take(kind, number, count):
                    return False
        return len(self.outlet.backlog) <= 2 * WINDOW * (len(self.channels) + 1)

    def _take(self, kind: int, number: int, count: int) -> bool:
        if kind == _ORDER:
            self.on_order(count)
            return True
        channel = self.channels.get(number)
        if kind == _OPEN and channel is None:
            channel = self.channels[number] = Channel(self, number, count)
            self._on_open(channel)
            return len(self.channels) <= 2 * MAX_CHANNELS  # An end is heard later than it is said.
        if channel is None:
            return kind in (_CREDIT, _HANG_UP)  # It crossed the channel's end.
        if kind == _DATA:
            self._receiver, self._expected = channel, count
        elif kind == _END:
            channel.outlet.end()
        elif kind == _CREDIT:
            channel.grant(count)
        elif kind == _HANG_UP:
            channel.stop_reading()
        else:
            return False
        return True
