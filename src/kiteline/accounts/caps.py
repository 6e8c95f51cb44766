"""How often a thing may be done, and how long wrong guesses make one wait."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import sqlalchemy as sa

from kiteline.accounts.refusals import Refused, Why
from kiteline.accounts.tables import codes, failures, tallies
from kiteline.kernel.shapes import DAY, HOUR, now
from kiteline.store.database import Transaction

FREE_FAILURES = 10
_FIRST_PAUSE = 30_000

_NTH_LAST = (
    sa.select(tallies.c.time)
    .where(tallies.c.of == sa.bindparam("of"))
    .order_by(tallies.c.time.desc())
    .offset(sa.bindparam("newer"))
    .limit(1)
)


Guessed = Literal["code", "password"]


class Cap(NamedTuple):
    of: str
    most: int
    within: int


def tally(tx: Transaction, caps: Iterable[Cap], why: Why) -> dict[str, int]:
    """Counts a deed against all of its caps, or none. Returns each tally's id."""
    caps, time = list(caps), now()
    lasts = (tx.execute(_NTH_LAST, {"of": cap.of, "newer": cap.most - 1}).scalar() for cap in caps)
    _wait_until(max((last or 0) + cap.within for last, cap in zip(lasts, caps, strict=True)), why)
    return {of: tx.add(tallies, of=of, time=time) for of in {cap.of for cap in caps}}


def guess(tx: Transaction, guessed: Guessed, phone: str) -> None:
    """Counts it as wrong until it is forgiven. The pause is bounded, so nobody is locked out."""
    row = tx.find(failures, of=(of := _count_of(guessed, phone)))
    if row and row.times >= FREE_FAILURES:
        pause = min(HOUR, _FIRST_PAUSE << min(10, row.times - FREE_FAILURES))
        _wait_until(row.last_at + pause, Why.TOO_MANY_ATTEMPTS)
    forgive(tx, guessed, phone)
    tx.insert(failures, of=of, times=row.times + 1 if row else 1, last_at=now())


def forgive(tx: Transaction, guessed: Guessed, phone: str) -> None:
    tx.delete(failures, of=_count_of(guessed, phone))


def prune(tx: Transaction, _: int) -> None:
    tx.execute(tallies.delete().where(tallies.c.time < now() - DAY))
    tx.execute(failures.delete().where(failures.c.last_at < now() - 30 * DAY))
    tx.execute(codes.delete().where(codes.c.expires_at < now()))


def _count_of(guessed: Guessed, phone: str) -> str:
    return f"{guessed} of {phone}"


def _wait_until(time: int, why: Why) -> None:
    if time > now():
        raise Refused(why, -(-(time - now()) // 1000))
