"""The host proxy: a sandbox's way to the hosts that it is allowed.

A runner begins each connection with its token, so the sandbox needs no credentials for it. Bytes
pass through unread, unless they are plain HTTP or the host gets a secret or renews a login.
"""

import asyncio
import logging
import socket
import ssl
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from kiteline import home
from kiteline.access.tokens import Access
from kiteline.egress import dialling
from kiteline.egress.authority import Authority
from kiteline.egress.dialling import Refused, Unreachable
from kiteline.egress.exchange import LINGER, PIECE, Exchange, split_target
from kiteline.egress.renewals import Renewals
from kiteline.egress.swapping import Secret, Swap
from kiteline.kernel.background import Background
from kiteline.kernel.errors import KitelineError
from kiteline.kernel.hosts import Host, Rule
from kiteline.kernel.roles import Caller, Role
from kiteline.sandbox.plan import GATEWAY_PORT, PREAMBLE_SIZE

log = logging.getLogger(__name__)

_MAX_LINE = 64 << 10
_TLS_HANDSHAKE = b"\x16"
_GATEWAY = Host("127.0.0.1", GATEWAY_PORT)


class Passage(NamedTuple):
    rules: Sequence[Rule] = ()  # They name the private addresses that the host may have.
    secrets: Sequence[Secret] = ()
    login: str | None = None  # the one that this host renews


class Turns(Protocol):
    async def admit(self, agent: Caller, host: Host) -> Passage:
        """Raises Refused. The calling task is cancelled when the leave runs out."""

    async def note(self, agent: Caller, host: Host, failure: Exception | None) -> None: ...


class _Call(NamedTuple):
    host: Host
    plain: bytes = b""  # the beginning of a request for an http:// URL
    early: bytes = b""  # what came for a tunnel before it was open
    wants_answer: bool = True


class Proxy:
    def __init__(self, access: Access, turns: Turns, authority: Authority) -> None:
        self._access = access
        self._turns = turns
        self._authority = authority
        self._loop = asyncio.get_running_loop()
        self._renewals = Renewals()
        self._work = Background()

    def open(self) -> None:
        Path(home.PROXY_SOCKET).unlink(missing_ok=True)
        listener = socket.create_server(home.PROXY_SOCKET, family=socket.AF_UNIX, backlog=1024)
        listener.setblocking(False)
        self._work.start(self._accept(listener))

    async def _accept(self, listener: socket.socket) -> None:
        while True:
            try:
                self._work.start(self._serve((await self._loop.sock_accept(listener))[0]))
            except OSError as error:  # Out of descriptors, until some connections end.
                log.warning("The proxy cannot take a connection: %s", error)
                await asyncio.sleep(1)

    async def _serve(self, near: socket.socket) -> None:
        with near, suppress(OSError, EOFError, KitelineError):
            preamble = b""
            while len(preamble) < PREAMBLE_SIZE:
                preamble += await self._receive(near, PREAMBLE_SIZE - len(preamble))
            token, *forwarded = preamble.decode().split()
            agent = await self._access.authenticate(token)
            agent.require(Role.AGENT, "The proxy")
            try:
                call = (
                    _Call(Host.parse(forwarded[0]), wants_answer=False)
                    if forwarded
                    else await self._read_call(near)
                )
            except ValueError as error:
                await self._turn_away(near, "400 Bad Request", f"{error}.")
            else:
                await self._put_through(agent, near, call)

    async def _read_call(self, near: socket.socket) -> _Call:
        received = b""
        while b"\r\n\r\n" not in received:
            if len(received) > _MAX_LINE:
                raise ValueError("The request's head is too long")
            received += await self._receive(near, _MAX_LINE)
        match received.partition(b"\r\n")[0].split():
            case b"CONNECT", authority, _:
                early = received.partition(b"\r\n\r\n")[2]
                return _Call(Host.parse(authority.decode()), early=early)
            case _, url, _ if url.lower().startswith(b"http://"):
                return _Call(Host.parse(split_target(url)[0].decode(), 80), plain=received)
        raise ValueError("This is a proxy, for http:// URLs and CONNECT")

    async def _put_through(self, agent: Caller, near: socket.socket, call: _Call) -> None:
        host = call.host
        try:
            if host == _GATEWAY:  # It comes this way where all of this machine's loopback is lent.
                far, passage = _gateway(), Passage()
            else:
                passage = await self._turns.admit(agent, host)
                far = await dialling.dial(host, passage.rules)
        except (Refused, Unreachable) as failure:
            await self._turns.note(agent, host, failure)
            status = (
                "403 Refused by Kiteline" if isinstance(failure, Refused) else "502 Unreachable"
            )
            if call.wants_answer:
                await self._turn_away(near, status, f"{host}: {failure}.")
            return
        with far:
            if host != _GATEWAY:
                await self._turns.note(agent, host, None)
            try:
                await self._carry(near, far, call, passage)
            except Unreachable as failure:
                await self._turns.note(agent, host, failure)

    async def _carry(
        self, near: socket.socket, far: socket.socket, call: _Call, passage: Passage
    ) -> None:
        if call.plain:
            return await self._read_along(near, far, call, passage, tls=False)
        if call.wants_answer:
            await self._loop.sock_sendall(near, b"HTTP/1.1 200 Connected\r\n\r\n")
        if (passage.secrets or passage.login) and not call.early:
            opening = await self._opening(near, far)
            if opening == _TLS_HANDSHAKE or opening.isupper():  # as a method of HTTP begins
                return await self._read_along(near, far, call, passage, tls=not opening.isupper())
        await self._loop.sock_sendall(far, call.early)
        async with asyncio.TaskGroup() as both:
            pours = [both.create_task(self._pour(*ends)) for ends in ((near, far), (far, near))]
            await asyncio.wait(pours, return_when=asyncio.FIRST_COMPLETED)
            await asyncio.wait(pours, timeout=LINGER)
            for pour in pours:
                pour.cancel()
        return None

    async def _opening(self, near: socket.socket, far: socket.socket) -> bytes:
        """The sandbox's first byte, left unread. Empty if the host is the first to speak."""
        spoken = asyncio.Event()
        with ExitStack() as listening:
            for end in (near.fileno(), far.fileno()):
                self._loop.add_reader(end, spoken.set)
                listening.callback(self._loop.remove_reader, end)
            await spoken.wait()
        with suppress(BlockingIOError):
            return near.recv(1, socket.MSG_PEEK)
        return b""

    async def _read_along(
        self, near: socket.socket, far: socket.socket, call: _Call, passage: Passage, *, tls: bool
    ) -> None:
        host, loop = call.host, self._loop
        swap = Swap(secret for secret in passage.secrets if secret.goes_to(host, encrypted=tls))
        with ExitStack() as ends:
            try:
                outer = await asyncio.open_connection(
                    sock=socket.socket(fileno=far.detach()),
                    limit=PIECE,
                    ssl=self._authority.client if tls else None,
                    server_hostname=host.name if tls else None,
                )
            except ssl.SSLCertVerificationError as error:
                raise Unreachable(f"its certificate is not valid: {error.verify_message}") from None
            ends.callback(outer[1].transport.abort)
            protocol = asyncio.StreamReaderProtocol(reader := asyncio.StreamReader(PIECE))
            context = await self._authority.server(host) if tls else None
            transport, _ = await loop.connect_accepted_socket(
                lambda: protocol, socket.socket(fileno=near.detach()), ssl=context
            )
            ends.callback(transport.close)
            inner = reader, asyncio.StreamWriter(transport, protocol, reader, loop)
            if passage.login and tls:
                await self._renewals.serve(inner, outer, host, passage.login)
            else:
                await Exchange(inner, outer, host, swap, 443 if tls else 80).run(call.plain)

    async def _pour(self, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while data := await self._loop.sock_recv(source, PIECE):
                await self._loop.sock_sendall(sink, data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    async def _receive(self, near: socket.socket, most: int) -> bytes:
        if data := await self._loop.sock_recv(near, most):
            return data
        raise EOFError

    async def _turn_away(self, near: socket.socket, status: str, reason: str) -> None:
        body = f"Kiteline: {reason}\n".encode()
        head = f"HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nConnection: close\r\n"
        await self._loop.sock_sendall(
            near, f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body
        )


def _gateway() -> socket.socket:
    line = socket.socket(socket.AF_UNIX)
    line.setblocking(False)
    line.connect_ex(home.GATEWAY_SOCKET)
    return line
