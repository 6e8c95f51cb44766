"""Passing HTTP/1.1 between a sandbox and one host, a piece at a time, with secrets swapped in."""

import asyncio
from contextlib import suppress

import h11

from kiteline.egress.swapping import Swap
from kiteline.kernel.hosts import Host

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]

PIECE = 256 << 10
LINGER = 5  # seconds for which a side that has finished speaking may still be listening

_FOR_THE_PROXY = (b"host", b"proxy-authorization", b"proxy-connection")


class Side:
    def __init__(self, role: type[h11.CLIENT] | type[h11.SERVER], streams: Streams) -> None:
        self.http = h11.Connection(role, max_incomplete_event_size=PIECE)
        self.reader, self.writer = streams

    async def receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.reader.read(PIECE))
        return event

    async def send(self, event: h11.Event) -> None:
        if self.writer.is_closing():
            raise ConnectionResetError
        self.writer.writelines(self.http.send_with_data_passthrough(event) or ())
        await self.writer.drain()


class Exchange:
    def __init__(self, sandbox: Streams, far: Streams, host: Host, swap: Swap, port: int) -> None:
        """`port` is the one that the scheme implies."""
        self._near, self._far = Side(h11.SERVER, sandbox), Side(h11.CLIENT, far)
        self._host = host
        self._port = port
        self._swap = swap
        self._just_one = False

    async def run(self, received: bytes = b"") -> None:
        """`received` begins a request that was made to the proxy itself.

        The next such request may be for another host, so that connection ends with its answer.
        """
        near, far = self._near.http, self._far.http
        if received:
            near.receive_data(received)
            self._just_one = True
        with suppress(h11.ProtocolError, OSError):
            while await self._round():
                if near.our_state is h11.SWITCHED_PROTOCOL:
                    await asyncio.gather(_pour(self._near, self._far), _pour(self._far, self._near))
                near.start_next_cycle()  # These raise, unless both sides can go on.
                far.start_next_cycle()

    async def _round(self) -> bool:
        """Both ways at once: a host may answer early, and either side may hang up."""
        asking = asyncio.create_task(self._ask())
        leaving = asyncio.create_task(self._await_hang_up(asking))
        try:
            return await self._answer() and await asking
        finally:
            asking.cancel()
            leaving.cancel()
            await asyncio.wait([leaving])

    async def _await_hang_up(self, asking: asyncio.Task[bool]) -> None:
        if await asking and self._near.http.their_state in (h11.DONE, h11.MUST_CLOSE):
            with suppress(OSError):
                if early := await self._near.reader.read(PIECE):
                    self._near.http.receive_data(early)  # the next request
                    return
            await asyncio.sleep(LINGER)
            self._far.writer.transport.abort()

    async def _ask(self) -> bool:
        try:
            while True:
                match await self._near.receive():
                    case h11.Request() as request:
                        await self._far.send(self._rewrite(request))
                    case h11.Data() as data:
                        await self._far.send(data)
                    case h11.EndOfMessage() as end:
                        await self._far.send(end)
                        return True
                    case _:
                        break
        except h11.ProtocolError:
            pass
        except OSError:
            if self._far.writer.is_closing():
                return False  # The host may have said why, and that is still to be passed on.
        self._far.writer.transport.abort()
        return False

    async def _answer(self) -> bool:
        while True:
            match await self._far.receive():
                case h11.InformationalResponse() | h11.Response() as head:
                    headers = [(k, self._swap.mask(v)) for k, v in head.headers.raw_items()]
                    if self._just_one and isinstance(head, h11.Response):
                        headers.append((b"Connection", b"close"))
                    reason = self._swap.mask(head.reason)
                    await self._near.send(
                        type(head)(status_code=head.status_code, headers=headers, reason=reason)
                    )
                    if head.status_code == 101:
                        return True
                case h11.Data(data=data):
                    await self._pass_on(bytes(data))
                case h11.EndOfMessage():
                    await self._pass_on(b"")
                    await self._near.send(h11.EndOfMessage())
                    return True
                case _:
                    return False

    async def _pass_on(self, data: bytes) -> None:
        if shown := self._swap.body(data):
            await self._near.send(h11.Data(shown))

    def _rewrite(self, request: h11.Request) -> h11.Request:
        request = addressed(request, self._host, self._port)
        if not self._swap:
            return request
        headers = [h for h in request.headers.raw_items() if h[0].lower() != b"accept-encoding"]
        headers.append((b"Accept-Encoding", b"identity"))  # Else the answer could not be masked.
        target = self._swap.target(request.target)
        return h11.Request(
            method=request.method, target=target, headers=self._swap.headers(headers)
        )


def addressed(request: h11.Request, host: Host, usual_port: int) -> h11.Request:
    """To the host that was dialled, or a server of many sites could be sent to another."""
    target = request.target
    if target != b"*" and not target.startswith(b"/"):
        target = split_target(target)[1]
    headers = [(b"Host", str(host).removesuffix(f":{usual_port}").encode())]
    headers += [(k, v) for k, v in request.headers.raw_items() if k.lower() not in _FOR_THE_PROXY]
    return h11.Request(method=request.method, target=target, headers=headers)


def split_target(url: bytes) -> tuple[bytes, bytes]:
    """The authority of a whole URL, and its path with its query, exactly as they were written."""
    rest = url.partition(b"://")[2]
    authority = rest.partition(b"/")[0].partition(b"?")[0]
    return authority.rpartition(b"@")[2], b"/" + rest[len(authority) :].removeprefix(b"/")


async def _pour(source: Side, sink: Side) -> None:
    """After an upgrade, as to a WebSocket."""
    data = source.http.trailing_data[0]
    with suppress(OSError):
        while not sink.writer.is_closing() and (data := data or await source.reader.read(PIECE)):
            sink.writer.write(data)
            await sink.writer.drain()
            data = b""
    sink.writer.close()
