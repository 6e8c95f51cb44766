"""People who write from a chat or sign in by phone, and how each stands with an agent group.

A person's id is `channel:handle`. The hub's own names and the names of tokens never look like that.
"""

from typing import Literal

import sqlalchemy as sa

from kiteline.store.database import Transaction, metadata

Rank = Literal["owner", "admin", "member"]
Standing = Literal["admin", "member", "stranger"]

AT_THE_TERMINAL = "local:owner"
ACCOUNT = "account"  # in place of a channel, for those who sign in by phone
EVERY_GROUP = ""

people = sa.Table(
    "people",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("direct_chat", sa.Text),
)

ranks = sa.Table(
    "ranks",
    metadata,
    sa.Column("person", sa.ForeignKey(people.c.id), primary_key=True),
    sa.Column("group", sa.Text, primary_key=True),
    sa.Column("rank", sa.Text, nullable=False),
    sa.Column("since", sa.BigInteger, nullable=False),
)

_APPROVERS = (
    sa.select(ranks.c.person)
    .where(ranks.c.rank != "member", ranks.c.group.in_([sa.bindparam("of"), EVERY_GROUP]))
    .order_by(ranks.c.group.desc(), ranks.c.rank, ranks.c.since)
)


def meet(tx: Transaction, person: str, name: str = "", direct_chat: str | None = None) -> None:
    if (known := tx.find(people, id=person)) is None:
        tx.insert(people, id=person, name=name, direct_chat=direct_chat)
    elif (facts := (name or known.name, direct_chat or known.direct_chat)) != tuple(known[1:]):
        tx.update(people, {"id": person}, name=facts[0], direct_chat=facts[1])


def appoint(tx: Transaction, person: str, rank: Rank, group: str, time: int) -> None:
    """In place of their rank in that group."""
    meet(tx, person)
    tx.delete(ranks, person=person, group=group)
    tx.insert(ranks, person=person, group=group, rank=rank, since=time)


def ranks_of(tx: Transaction, person: str | None) -> dict[str, Rank]:
    """By group."""
    if person == AT_THE_TERMINAL:
        return {EVERY_GROUP: "owner"}
    return {row.group: row.rank for row in tx.find_all(ranks, person=person)} if person else {}


def standing(held: dict[str, Rank], group: str) -> Standing:
    found = {held.get(group), held.get(EVERY_GROUP)}
    if not found.isdisjoint(("owner", "admin")):
        return "admin"
    return "member" if "member" in found else "stranger"


def approvers(tx: Transaction, group: str) -> list[str]:
    """The group's admins, then those of every group, then the owners."""
    return list(dict.fromkeys(tx.execute(_APPROVERS, {"of": group}).scalars()))


def owners(tx: Transaction) -> list[str]:
    return [row.person for row in sorted(tx.find_all(ranks, rank="owner"), key=lambda r: r.since)]
