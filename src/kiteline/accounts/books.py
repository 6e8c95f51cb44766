"""Purses in the store. No pot changes but together with a row of the ledger."""

from collections import Counter, defaultdict

import sqlalchemy as sa

from kiteline.accounts.purse import CREDIT, Amounts, Cause, Purse, caught_up
from kiteline.accounts.tables import ledger, purses
from kiteline.config import Plans
from kiteline.kernel.shapes import now
from kiteline.store.database import Transaction

TEAM, TURN = "team:", "turn:"  # how the names of their purses begin


def open_purse(tx: Transaction, name: str, plans: Plans) -> None:
    tx.insert(purses, name=name, purse=(purse := Purse(counted_at=now())))
    if plans.free.limit:
        enter(tx, name, purse, "plan", {"credits": plans.free.limit * CREDIT}, note="free")


def current(tx: Transaction, name: str, plans: Plans) -> Purse:
    stored: Purse = tx.get(purses, name=name).purse
    purse, moves = caught_up(stored, plans, now())
    for move in moves:
        tx.insert(ledger, purse=name, **move._asdict())
    if purse is not stored:
        keep(tx, name, purse)
    return purse


def enter(
    tx: Transaction, name: str, purse: Purse, cause: Cause, amounts: Amounts, **facts: object
) -> Purse:
    tx.insert(ledger, time=now(), purse=name, cause=cause, amounts=amounts, **facts)
    keep(tx, name, purse := purse.plus(amounts))
    return purse


def keep(tx: Transaction, name: str, purse: Purse) -> None:
    tx.update(purses, {"name": name}, purse=purse)


def unbalanced(tx: Transaction) -> list[str]:
    """The purses that are not the sums of their rows."""
    sums: dict[str, Counter[str]] = defaultdict(Counter)
    for name, amounts in tx.execute(sa.select(ledger.c.purse, ledger.c.amounts)):
        sums[name].update(amounts)
    return [
        name
        for name, purse in tx.find_all(purses)
        if not name.startswith(TURN) and Counter(purse.pots) != sums[name]
    ]
