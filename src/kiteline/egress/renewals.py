"""Renewing a login once, however many sandboxes ask at the same moment.

A refresh token is good once. Some agents take no lock while they spend it, so the slower of two
would be refused, and a vendor may end the login for that. Here it gets the quicker one's answer.
"""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

import h11

from kiteline.egress.exchange import Side, Streams, addressed
from kiteline.kernel.hosts import Host

_MAX_MESSAGE = 1 << 20
_PATIENCE = 60
_KEPT_SECONDS = 60


class _Renewal(NamedTuple):
    asked: bytes
    answer: list[h11.Event]
    time: float


class Renewals:
    def __init__(self) -> None:
        self._locks: defaultdict[tuple[str, Host], asyncio.Lock] = defaultdict(asyncio.Lock)
        self._last: dict[tuple[str, Host], _Renewal] = {}

    async def serve(self, sandbox: Streams, vendor: Streams, host: Host, login: str) -> None:
        """One request, and its answer."""
        near, far, key = Side(h11.SERVER, sandbox), Side(h11.CLIENT, vendor), (login, host)
        with suppress(h11.ProtocolError, OSError):
            async with asyncio.timeout(_PATIENCE):
                head, *rest = await _whole(near)
                assert isinstance(head, h11.Request)
                body = b"".join(part.data for part in rest if isinstance(part, h11.Data))
                async with self._locks[key]:
                    last = self._last.get(key)
                    if last and last.asked == body and time.monotonic() - last.time < _KEPT_SECONDS:
                        answer = last.answer
                    else:
                        answer = await _fetch(far, [addressed(head, host, 443), *rest])
                        if b"refresh_token" in body and getattr(answer[0], "status_code", 0) == 200:
                            self._last[key] = _Renewal(body, answer, time.monotonic())
            for event in answer:
                await near.send(event)


async def _fetch(far: Side, request: list[h11.Event]) -> list[h11.Event]:
    for event in request:
        await far.send(event)
    head, *rest = await _whole(far)
    assert isinstance(head, h11.Response)
    headers = [*head.headers.raw_items(), (b"Connection", b"close")]
    return [h11.Response(status_code=head.status_code, headers=headers), *rest]


async def _whole(side: Side) -> list[h11.Event]:
    events: list[h11.Event] = []
    size = 0
    while not (events and isinstance(events[-1], h11.EndOfMessage)):
        event = await side.receive()
        size += len(getattr(event, "data", b""))
        if (
            size > _MAX_MESSAGE
            or not isinstance(event, h11.Event)
            or event == h11.ConnectionClosed()
        ):
            raise ConnectionAbortedError
        if not isinstance(event, h11.InformationalResponse):
            events.append(event)
    return events
