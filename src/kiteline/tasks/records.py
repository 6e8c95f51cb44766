"""Reading and recording the state of conversations, inside a transaction."""

from collections.abc import Iterator
from typing import Annotated

import msgspec
from msgspec import Meta

from kiteline.kernel import events
from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.events import Event, Journal
from kiteline.kernel.roles import Caller
from kiteline.kernel.shapes import now
from kiteline.runner.vocabulary import AnyHappening, Reason, TurnEnd
from kiteline.store.database import Row, Transaction
from kiteline.tasks import reports
from kiteline.tasks.tables import conversations, queue, sessions, turns

Key = Annotated[
    str,
    Meta(
        pattern=r"\A[^\x00-\x1f\x7f-\x9f]{1,200}\Z",
        description="The conversation's key. By default, the current folder's.",
    ),
]
Seq = Annotated[int, Meta(ge=0, lt=1 << 62)]
TurnNumber = Annotated[int, Meta(ge=1, lt=1 << 31, description="A turn's number, counted from 1.")]

_decode = msgspec.json.Decoder(AnyHappening).decode


def happening_of(event: Event) -> AnyHappening:
    happening: AnyHappening = _decode(event.data)
    return happening


def conversation(tx: Transaction, caller: Caller, key: str) -> Row:
    """To one who may not see it, it does not exist."""
    row = tx.find(conversations, key=key)
    if row is None or caller.confined_to not in (None, row.owner):
        raise KitelineError(
            Code.NOT_FOUND,
            f"There is no conversation {key!r}.",
            "`kiteline list` shows those there are; name one with --conversation.",
        )
    return row


def unfinished(tx: Transaction, key: str) -> list[Row]:
    """The running turn first, if there is one."""
    return sorted(tx.find_all(queue, key=key), key=lambda turn: turn.number)


class Recorder:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def record(self, tx: Transaction, about: Row, *happenings: AnyHappening) -> None:
        """`about` is any row with the conversation's key and owner."""
        entries = [(str(happening.__struct_config__.tag), happening) for happening in happenings]
        self._journal.append(tx, about.owner, about.key, entries)

    def end_turn(self, tx: Transaction, turn: Row, reason: Reason) -> None:
        session = tx.get(sessions, id=turn.session)
        report = reports.compose(
            turn.number,
            () if turn.report_seq is None else _happenings(tx, turn.key, turn.report_seq),
            conversation_key=turn.key,
            agent=turn.setup.agent,
            session_id=session.agent_session,
            cwd=turn.setup.plan.workspace,
            sandboxed=turn.setup.plan.isolated,
            task=turn.text,
            submitted_at=turn.submitted_at,
            started_at=turn.started_at,
            ended_at=now(),
            reason=reason,
        )
        self.record(tx, turn, TurnEnd(turn.number, reason))
        place = {"key": turn.key, "number": turn.number}
        tx.update(turns, place, end_seq=events.last_seq(tx), report=report)
        tx.update(conversations, {"key": turn.key}, last_reason=reason.kind, updated_at=now())
        tx.delete(queue, id=turn.id)


def _happenings(tx: Transaction, key: str, since: int) -> Iterator[AnyHappening]:
    more = True
    while more:
        page, more = events.read(tx, since, 5000, topic=key)
        yield from map(happening_of, page)
        since = page[-1].seq if page else since
