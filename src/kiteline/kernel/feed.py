"""Events by pattern, for whoever may hear them: read from any `seq`, and then pushed.

One reader follows the journal for all live subscribers, and encodes each event once. A subscriber
that is behind reads for itself, at its own pace, until it has caught up with that reader.
"""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Protocol

import msgspec
from msgspec import Meta

from kiteline.kernel import events
from kiteline.kernel.background import Background
from kiteline.kernel.events import Journal
from kiteline.kernel.operations import operation
from kiteline.kernel.patterns import Patterns, matcher
from kiteline.kernel.roles import Caller, Role
from kiteline.kernel.shapes import Shape
from kiteline.store.database import Row, Store, Transaction

Seq = Annotated[int, Meta(ge=0, lt=1 << 62)]

_PAGE = 1000


class News(Shape, frozen=True):
    seq: int
    time: int
    event: str
    data: msgspec.Raw
    conversation_key: str | None = None


class Digest(Shape, frozen=True):
    events: list[News]
    cursor: int  # Read on from here.
    truncated: bool  # Events after `since` have been pruned.


class Outlet(Protocol):
    def send(self, message: bytes) -> None: ...

    async def drain(self) -> None: ...


class Subscriber:
    def __init__(self, caller: Caller, patterns: tuple[str, ...], outlet: Outlet) -> None:
        self.caller = caller
        self.patterns = patterns
        self.outlet = outlet
        self.cursor = 0


class Feed:
    def __init__(self, store: Store, journal: Journal) -> None:
        self._store = store
        self._journal = journal
        self._live: set[Subscriber] = set()
        self._cursor = 0  # All up to here has been pushed to those who are live.
        self._pushing = Background()

    def announce(self, name: str, data: object, audience: Role) -> asyncio.Future[int]:
        """An event of the hub's or a module's, for that role and those above it."""
        return self._store.write(lambda tx: self._journal.announce(tx, name, data, audience))

    async def position(self, since: int | None) -> tuple[int, bool]:
        """Where a reader starts, and whether events after that have been pruned."""

        def read(tx: Transaction) -> tuple[int, bool]:
            newest = events.last_seq(tx)
            start = newest if since is None else min(since, newest)
            return start, start < events.horizon(tx)

        return await self._store.read(read)

    @operation("events.read", Role.VIEWER)
    async def read(
        self, caller: Caller, *, events: Patterns, since: Seq | None = None, wait: bool = False
    ) -> Digest:
        """The events that fit these patterns, after a seq or from now. It can `wait` for one."""
        cursor, truncated = await self.position(since)
        while True:
            grown = self._journal.growth(None)
            rows = await self._store.read(partial(_after, cursor))
            cursor = rows[-1].seq if rows else cursor
            heard = [_news(row) for row in rows if _hears(caller, events, *_kind(row))]
            if heard or not (rows or wait):
                return Digest(heard, cursor, truncated)
            await (asyncio.sleep(0) if rows else grown.wait())

    async def serve(self, subscriber: Subscriber) -> None:
        """Sends it every event after its cursor, once and in order, until this is cancelled."""
        while not self._live or subscriber.cursor < self._cursor:
            if not (rows := await self._store.read(partial(_after, subscriber.cursor))):
                break
            _deliver(rows, [subscriber])
            await subscriber.outlet.drain()
        if not self._live:
            self._cursor = subscriber.cursor
            self._pushing.start(self._push())
        self._live.add(subscriber)
        try:
            await asyncio.Event().wait()
        finally:
            self._live.remove(subscriber)
            if not self._live:
                self._pushing.cancel()

    async def _push(self) -> None:
        while True:
            grown = self._journal.growth(None)
            if rows := await self._store.read(partial(_after, self._cursor)):
                self._cursor = rows[-1].seq
                _deliver(rows, list(self._live))
            await (asyncio.sleep(0) if rows else grown.wait())


def _after(since: int, tx: Transaction) -> list[Row]:
    return events.page_of(tx, events.AFTER, since=since, limit=_PAGE)[0]


def _deliver(rows: list[Row], subscribers: list[Subscriber]) -> None:
    audiences: dict[Any, list[tuple[int, Callable[[bytes], None]]]] = {}
    for row in rows:
        if (kind := _kind(row)) not in audiences:
            audiences[kind] = [
                (s.cursor, s.outlet.send)
                for s in subscribers
                if _hears(s.caller, s.patterns, *kind)
            ]
        if audiences[kind]:
            notification = {"jsonrpc": "2.0", "method": f"event/{kind[0]}", "params": _news(row)}
            message, seq = msgspec.json.encode(notification), row.seq
            for cursor, send in audiences[kind]:
                if cursor < seq:
                    send(message)
    for subscriber in subscribers:
        subscriber.cursor = max(subscriber.cursor, rows[-1].seq)


def _kind(row: Row) -> tuple[str, str, str | None]:
    """All that decides who hears it: its public name, its owner and its audience."""
    return row.name if row.audience else f"conversation.{row.name}", row.owner, row.audience


def _news(row: Row) -> News:
    return News(row.seq, row.time, _kind(row)[0], msgspec.Raw(row[4]), row.topic or None)


def _hears(
    caller: Caller, patterns: tuple[str, ...], name: str, owner: str, audience: str | None
) -> bool:
    if not matcher(patterns)(name) or not (caller.hears is None or matcher(caller.hears)(name)):
        return False
    return caller.has(Role(audience)) if audience else caller.confined_to in (None, owner)
