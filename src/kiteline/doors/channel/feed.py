"""One conversation's events, as one connection is to get them.

The stock client ends at the first `final` that it sees, answers every request that it sees, and
throws away what a resume returns. So what it is shown, and when, is chosen here.
"""

import asyncio
from collections.abc import Awaitable, Callable

from kiteline.doors.channel import projection
from kiteline.doors.channel.projection import Data
from kiteline.kernel.events import Event
from kiteline.kernel.operations import Client
from kiteline.runner import vocabulary as v
from kiteline.tasks.interactions import Interactions
from kiteline.tasks.records import happening_of
from kiteline.tasks.watching import Page, Watching


async def frame_of(client: Client, event: Event, *, deltas: bool) -> Data | None:
    happening = happening_of(event)
    if isinstance(happening, v.TextDelta | v.ThinkingDelta) and not deltas:
        return None
    if isinstance(happening, v.Final):
        report = await client.call(
            Watching.report, conversation_key=event.topic, turn=happening.turn
        )
        return projection.frame(event, "final", projection.final(report))
    translated = projection.translate(event.topic, happening)
    return projection.frame(event, *translated) if translated else None


class Feed:
    def __init__(
        self,
        client: Client,
        key: str,
        since: int,
        send: Callable[[Data], Awaitable[None]],
        wants_deltas: Callable[[], bool],
    ) -> None:
        self._client = client
        self._key = key
        self._cursor = since
        self._send = send
        self._wants_deltas = wants_deltas
        self._lock = asyncio.Lock()
        self._last_final = 0
        self.first_turn = 0  # The finals and requests of earlier turns are someone else's.
        self.asked: set[str] = set()

    async def run(self) -> None:
        while True:
            await self._page(self._cursor, wait=True)
            await self.catch_up()

    async def catch_up(self) -> None:
        async with self._lock:
            while events := (await self._page(self._cursor)).events:
                self._cursor = events[-1].seq
                await self._push(events)

    async def replay(self, since: int, *, only_outstanding: bool) -> None:
        """Push what came before the feed began. Of finals, only that of the newest turn."""
        async with self._lock:
            awaited = (await self._client.call(Watching.show, conversation_key=self._key)).turn
            while since < self._cursor and (events := (await self._page(since)).events):
                since = events[-1].seq
                await self._push(
                    [
                        event
                        for event in events
                        if event.seq <= self._cursor
                        and (event.name != "final" or happening_of(event).turn == awaited)
                        and (event.name in ("final", "interaction") or not only_outstanding)
                    ],
                    late=True,
                )

    async def _page(self, since: int, *, wait: bool = False) -> Page:
        return await self._client.call(
            Watching.resume, conversation_key=self._key, since=since, wait=wait
        )

    async def _push(self, events: list[Event], *, late: bool = False) -> None:
        still_open: set[str] = set()
        if late:
            pending = await self._client.call(Interactions.list_open, conversation_key=self._key)
            still_open = {entry.asked.id for entry in pending}
        for event in events:
            match happening := happening_of(event):
                case v.Final(turn=turn):
                    if turn < self.first_turn or turn == self._last_final:
                        continue
                    self._last_final = turn
                case v.Interaction(id=asked) | v.Resolved(id=asked) if (
                    late and asked not in still_open
                ):
                    continue
                case v.Interaction(auto=False):
                    if happening.turn < self.first_turn or happening.id in self.asked:
                        continue
                    self.asked.add(happening.id)
            if frame := await frame_of(self._client, event, deltas=self._wants_deltas()):
                await self._send(frame)
