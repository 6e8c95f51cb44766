"""The first process in a sandbox: `tether GATEWAY[,PROXY[,FORWARDED...]] COMMAND...`, by ports.

It starts the agent, and carries the agent's stdio and its connections to the hub over its own.
When the agent ends, or the runner does, it ends all that the agent started. Standard library only.
"""

import _socket
import fcntl
import os
import select
import signal
import struct
import sys
import termios
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from kiteline.sandbox import link as protocol
from kiteline.sandbox.link import COMMANDS, MAX_CHANNELS, MODELS, PROXY, Channel, Link
from kiteline.sandbox.processes import Leftovers, adopt_orphans, end_descendants


class SelectReactor:
    """asyncio would triple this process's start-up time and double its memory."""

    def __init__(self) -> None:
        self._readers: dict[int, Callable[[], object]] = {}
        self._writers: dict[int, Callable[[], object]] = {}

    def add_reader(self, fd: int, callback: Callable[[], object], /) -> None:
        self._readers[fd] = callback

    def add_writer(self, fd: int, callback: Callable[[], object], /) -> None:
        self._writers[fd] = callback

    def remove_reader(self, fd: int, /) -> None:
        self._readers.pop(fd, None)

    def remove_writer(self, fd: int, /) -> None:
        self._writers.pop(fd, None)

    def step(self) -> None:
        readable, writable, _ = select.select(self._readers, self._writers, [])
        for ready, callbacks in ((readable, self._readers), (writable, self._writers)):
            for fd in ready:
                if fd in callbacks:
                    callbacks[fd]()


class Tether:
    def __init__(self, ports: list[int], command: list[str]) -> None:
        self._reactor = SelectReactor()
        self._link = Link(self._reactor, 0, 1, on_open=lambda channel: None)
        self._link.on_order = self._obey
        self._leftovers = Leftovers()
        self._status: int | None = None

        for port, service in zip(ports, (MODELS, PROXY, *ports[2:]), strict=False):
            self._listen(_socket.AF_INET, ("127.0.0.1", port), service)
        self._listen(_socket.AF_UNIX, f"\0{protocol.command_socket(ports[0])}", COMMANDS)

        self._wakeup, ring = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(ring, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        self._reactor.add_reader(self._wakeup, self._reap)

        (its_stdin, to_agent), (from_agent, its_stdout) = os.pipe(), os.pipe()
        self._agent = os.posix_spawnp(
            command[0],
            command,
            os.environ,
            file_actions=[
                (os.POSIX_SPAWN_DUP2, its_stdin, 0),
                (os.POSIX_SPAWN_DUP2, its_stdout, 1),
            ],
            setsigdef=[signal.SIGPIPE, signal.SIGXFSZ],  # Python ignores these.
        )
        os.close(its_stdin)
        os.close(its_stdout)
        self._link.stdio.attach(from_agent, to_agent)

    def run(self) -> int:
        link = self._link
        try:
            while not link.closed and self._status is None:
                self._reactor.step()
        finally:
            end_descendants()
        while not (link.closed or link.stdio.exhausted):
            self._reactor.step()
        link.order(protocol.EXITED + (self._status or 0))
        while not (link.closed or link.flushed):
            self._reactor.step()
        return self._status or 0

    def _listen(self, family: int, address: tuple[str, int] | str, service: int) -> None:
        listener = _socket.socket(family)
        if family == _socket.AF_INET:  # Its connections inherit this.
            listener.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        listener.bind(address)
        listener.listen(MAX_CHANNELS)
        self._reactor.add_reader(listener.fileno(), partial(self._accept, listener, service))

    def _obey(self, order: int) -> None:
        match order:
            case protocol.NOTE:
                self._leftovers.spare_those_running()
            case protocol.PAUSE:
                self._leftovers.pause()
                self._link.order(order)  # It is done.
            case _:
                self._leftovers.signal(signal.SIGKILL if order == protocol.END else signal.SIGCONT)

    def _accept(self, listener: _socket.socket, service: int) -> None:
        fd, _ = listener._accept()  # type: ignore[attr-defined]
        if len(self._link.channels) >= MAX_CHANNELS:
            os.close(fd)
            return
        channel = self._link.open(service)
        if service == MODELS:
            channel.outlet.before_close = partial(_hang_up, channel)
        channel.attach_socket(fd)

    def _reap(self) -> None:
        os.read(self._wakeup, 4096)
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._agent:
                    code = os.waitstatus_to_exitcode(ended[1])
                    self._status = code if code >= 0 else 128 - code


def _hang_up(channel: Channel, fd: int) -> None:
    """End a connection with a reset: the one break in a stream that every agent retries.

    A whole response says where it ends, so it comes to no harm, unless a part is still unsent.
    """
    connection = _socket.socket(fileno=os.dup(fd))
    if not any(fcntl.ioctl(fd, termios.TIOCOUTQ, bytes(4))):
        connection.setsockopt(_socket.SOL_SOCKET, _socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()
    channel.stop_reading()


def main() -> None:
    if os.getpid() != 1:  # With no PID namespace, orphans come here only on request.
        adopt_orphans()
    os.umask(0o022)
    try:
        tether = Tether([int(port) for port in sys.argv[1].split(",")], sys.argv[2:])
    except OSError as error:
        print(f"Cannot run {sys.argv[2]}: {error.strerror}", file=sys.stderr)
        sys.exit(127)
    sys.exit(tether.run())
