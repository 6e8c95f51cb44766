"""Looking on: conversations, their events and their reports. Nothing here changes anything."""

from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated, Literal

import sqlalchemy as sa
from msgspec import Meta

from kiteline.kernel import events
from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.events import Event, Journal
from kiteline.kernel.operations import operation
from kiteline.kernel.roles import Caller, Role
from kiteline.kernel.shapes import Shape
from kiteline.runner.vocabulary import AnyHappening, Interaction
from kiteline.store.database import Row, Store, Transaction
from kiteline.tasks import records
from kiteline.tasks.interactions import open_in
from kiteline.tasks.records import Key, Seq, TurnNumber
from kiteline.tasks.reports import Report
from kiteline.tasks.tables import conversations, interactions, queue, turns

Status = Literal["idle", "queued", "running", "waiting", "closed"]

_PAGE = 1000

_OF_KEY = turns.c.key == sa.bindparam("key")
_BOUNDS = sa.select(*turns.c["submit_seq", "end_seq"]).where(
    _OF_KEY, turns.c.number == sa.bindparam("number")
)
_LAST_REPORT = (
    sa.select(turns.c.report)
    .where(_OF_KEY, turns.c.end_seq.is_not(None))
    .order_by(turns.c.number.desc())
    .limit(1)
)
_FIRST_UNFINISHED = sa.select(sa.func.min(queue.c.number)).where(queue.c.key == sa.bindparam("key"))
_ACTIVE = sa.select(queue.c.key, sa.func.count(), sa.func.count(queue.c.runner)).group_by(
    queue.c.key
)
_WAITING = sa.select(interactions.c.key).distinct()
_RECENT = sa.select(conversations).order_by(conversations.c.updated_at.desc())


class Summary(Shape, frozen=True):
    conversation_key: str
    status: Status
    agent: str
    cwd: str
    owner: str
    turn: int
    queued: int
    last_reason: str | None
    updated_at: int


class Listing(Shape, frozen=True):
    conversations: list[Summary]
    more: bool


class Progress(Shape, frozen=True):
    turn: int
    cwd: str
    events: list[Event]
    cursor: int  # `since` for the next call
    gap: bool  # Some events after `since` have been pruned.
    waiting: list[Interaction]  # Told only once the events have caught up.
    ended: bool


class Page(Shape, frozen=True):
    events: list[Event]
    last_seq: int
    more: bool
    gap: bool


class Watching:
    def __init__(self, store: Store, journal: Journal) -> None:
        self._store = store
        self._journal = journal

    @operation("conversation.list", Role.VIEWER)
    async def list_conversations(
        self,
        caller: Caller,
        *,
        closed: Annotated[bool, Meta(description="Closed ones too.")] = False,
        limit: Annotated[int, Meta(ge=1, le=100_000, description="At most this many.")] = 50,
    ) -> Listing:
        """List conversations, the latest first."""
        query = _RECENT.limit(limit + 1)
        if not closed:
            query = query.where(conversations.c.session.is_not(None))
        if caller.confined_to:
            query = query.where(conversations.c.owner == caller.confined_to)

        def read(tx: Transaction) -> Listing:
            rows = tx.execute(query).all()
            active = {key: (total, running) for key, total, running in tx.execute(_ACTIVE)}
            waiting = set(tx.execute(_WAITING).scalars())
            summaries = [
                _summary(row, *active.get(row.key, (0, 0)), row.key in waiting) for row in rows
            ]
            return Listing(summaries[:limit], len(rows) > limit)

        return await self._store.read(read)

    @operation("turn.report", Role.VIEWER)
    async def report(
        self, caller: Caller, *, conversation_key: Key, turn: TurnNumber | None = None
    ) -> Report:
        """Show the report of a turn: by default, the last that has ended."""

        def read(tx: Transaction) -> Report:
            conversation = records.conversation(tx, caller, conversation_key)
            report: Report | None
            if turn is None:
                report = tx.execute(_LAST_REPORT, {"key": conversation_key}).scalar()
            else:
                _check_turn(conversation, turn)
                report = tx.get(turns, key=conversation_key, number=turn).report
            if report is None:
                message = f"Turn {turn or 1} of {conversation_key!r} has not ended."
                raise KitelineError(Code.NOT_FOUND, message, "`kiteline watch` waits for it.")
            return report

        return await self._store.read(read)

    @operation("turn.watch", Role.VIEWER)
    async def watch(
        self,
        caller: Caller,
        *,
        conversation_key: Key,
        turn: TurnNumber | None = None,
        since: Annotated[Seq, Meta(description="Show the events after this seq.")] | None = None,
        wait: bool = False,
    ) -> Progress:
        """The next events of a conversation, up to the end of a turn: by default, its newest.

        With `wait`, this returns only once there is news.
        """
        while True:
            grown = self._journal.growth(conversation_key)
            progress = await self._store.read(
                partial(_progress, caller, conversation_key, turn, since)
            )
            if progress.events or progress.ended or not wait:
                return progress
            await grown.wait()

    @operation("events.resume", Role.VIEWER)
    async def resume(
        self,
        caller: Caller,
        *,
        since: Seq = 0,
        conversation_key: Key | None = None,
        limit: Annotated[int, Meta(ge=1, le=10_000)] = 500,
    ) -> Page:
        """The stored events after a seq, oldest first."""

        def read(tx: Transaction) -> Page:
            key = conversation_key
            page, more = events.read(tx, since, limit, topic=key, owner=caller.confined_to)
            return Page(page, events.last_seq(tx), more, since < events.horizon(tx, key))

        return await self._store.read(read)

    async def until_end(
        self, caller: Caller, key: str, turn: int, since: int
    ) -> AsyncIterator[AnyHappening]:
        ended = False
        while not ended:
            progress = await self.watch(
                caller, conversation_key=key, turn=turn, since=since, wait=True
            )
            since, ended = progress.cursor, progress.ended
            for event in progress.events:
                yield records.happening_of(event)


def _progress(
    caller: Caller, key: str, turn: int | None, since: int | None, tx: Transaction
) -> Progress:
    conversation = records.conversation(tx, caller, key)
    turn = turn or conversation.last_turn
    _check_turn(conversation, turn)
    end_seq = tx.execute(_BOUNDS, {"key": key, "number": turn}).one().end_seq
    if since is None and end_seq:
        since = end_seq
    elif since is None:
        first = tx.execute(_FIRST_UNFINISHED, {"key": key}).scalar()
        since = tx.execute(_BOUNDS, {"key": key, "number": first}).one().submit_seq
    page, more = events.read(tx, since, _PAGE, topic=key)
    if end_seq and page and page[-1].seq >= end_seq:
        page, more = [event for event in page if event.seq <= end_seq], False
    return Progress(
        turn=turn,
        cwd=conversation.workspace,
        events=page,
        cursor=page[-1].seq if page else since,
        gap=since < min(events.horizon(tx, key), end_seq or 1 << 62),
        waiting=[] if more or end_seq else open_in(tx, key),
        ended=bool(end_seq) and not more,
    )


def _check_turn(conversation: Row, turn: int) -> None:
    if turn > conversation.last_turn:
        message = f"{conversation.key!r} has no turn {turn}."
        raise KitelineError(Code.NOT_FOUND, message, f"Its last is {conversation.last_turn}.")


def _summary(row: Row, unfinished: int, running: int, waiting: bool) -> Summary:
    status: Status = "idle" if row.session else "closed"
    if unfinished:
        status = "waiting" if waiting else "running" if running else "queued"
    return Summary(
        conversation_key=row.key,
        status=status,
        agent=row.agent,
        cwd=row.workspace,
        owner=row.owner,
        turn=row.last_turn,
        queued=unfinished - running,
        last_reason=row.last_reason,
        updated_at=row.updated_at,
    )
