"""The operations on chats, their wirings and their people."""

import re
from typing import Annotated, Literal

from msgspec import Meta

from kiteline.access import pairing, people
from kiteline.access.pairing import PairingCode
from kiteline.access.people import EVERY_GROUP, Rank
from kiteline.channels.interface import SessionMode
from kiteline.chat import directory
from kiteline.chat.admissions import Admissions
from kiteline.chat.directory import DEFAULT_GROUP
from kiteline.chat.groups import GroupName
from kiteline.chat.shapes import Engage, Policy, Wiring
from kiteline.chat.tables import chats, wirings
from kiteline.kernel.errors import Code, KitelineError
from kiteline.kernel.operations import operation
from kiteline.kernel.roles import Caller, Role
from kiteline.kernel.shapes import Shape, now
from kiteline.store.database import Row, Store, Transaction

Id = Annotated[str, Meta(pattern=r"\A[^\x00-\x1f]{1,400}\Z")]
OfGroup = Annotated[GroupName, Meta(description="Which agent group.")]


class Chat(Shape, frozen=True, omit_defaults=False):
    id: str
    name: str
    is_group: bool
    unknown_sender_policy: Policy
    wirings: list[Wiring]


class Chats(Shape, frozen=True):
    chats: list[Chat]


class Person(Shape, frozen=True, omit_defaults=False):
    id: str
    name: str
    ranks: dict[str, Rank]  # by group, with "*" for every one
    direct_chat: str | None


class People(Shape, frozen=True):
    people: list[Person]


class Switchboard:
    def __init__(self, store: Store, admissions: Admissions) -> None:
        self._store = store
        self._admissions = admissions

    @operation("chat.list", Role.OPERATOR, audited=False)
    async def list_chats(self, caller: Caller) -> Chats:
        """List the chats, with their wirings. A chat appears when someone writes in it."""
        return await self._store.read(
            lambda tx: Chats([_chat(tx, row) for row in tx.find_all(chats)])
        )

    @operation("chat.wire", Role.ADMIN)
    async def wire(
        self,
        caller: Caller,
        *,
        chat: Id,
        group: GroupName = DEFAULT_GROUP,
        engage: Annotated[Engage, Meta(description="What makes it answer. At first, a mention.")]
        | None = None,
        pattern: Annotated[
            str, Meta(max_length=1000, description="A regular expression to answer.")
        ]
        | None = None,
        senders: Annotated[Literal["all", "known"], Meta(description="`known` is members only.")]
        | None = None,
        ignored: Annotated[
            Literal["drop", "accumulate"], Meta(description="Whether the rest is kept as context.")
        ]
        | None = None,
        session: Annotated[SessionMode, Meta(description="What shares a conversation.")]
        | None = None,
        priority: Annotated[int, Meta(ge=-1000, le=1000, description="The highest comes first.")]
        | None = None,
    ) -> Chat:
        """Connect a chat to an agent group, or change what is given of that wiring."""
        try:
            re.compile(pattern or "")
        except (re.error, OverflowError, RecursionError) as error:
            message = f"The pattern is no regular expression: {error}."
            raise KitelineError(Code.BAD_PARAMS, message, "Put \\ before its signs.") from None
        stated = {
            "engage_mode": engage or (None if pattern is None else "pattern"),
            "pattern": pattern,
            "sender_scope": senders,
            "ignored": ignored,
            "session_mode": session,
            "priority": priority,
        }

        def change(tx: Transaction) -> Chat:
            directory.wire(tx, chat, group, **{k: v for k, v in stated.items() if v is not None})
            self._admissions.reconsider(tx)
            return _chat(tx, tx.get(chats, id=chat))

        return await self._store.write(change)

    @operation("chat.unwire", Role.ADMIN)
    async def unwire(self, caller: Caller, *, chat: Id, group: GroupName = DEFAULT_GROUP) -> Chat:
        """Disconnect a chat from an agent group."""

        def change(tx: Transaction) -> Chat:
            if not tx.delete(wirings, chat=chat, group=group):
                message = f"{chat} is not wired to {group}."
                raise KitelineError(Code.NOT_FOUND, message, "See `kiteline chat list`.")
            return _chat(tx, tx.get(chats, id=chat))

        return await self._store.write(change)

    @operation("chat.set_policy", Role.ADMIN)
    async def set_policy(self, caller: Caller, *, chat: Id, policy: Policy) -> Chat:
        """Say what becomes of strangers in a chat: dropped, asked about, or answered."""

        def change(tx: Transaction) -> Chat:
            tx.update(chats, {"id": directory.chat_named(tx, chat).id}, policy=policy)
            return _chat(tx, tx.get(chats, id=chat))

        return await self._store.write(change)

    @operation("chat.pair", Role.ADMIN)
    async def pair(
        self,
        caller: Caller,
        *,
        group: OfGroup = DEFAULT_GROUP,
        rank: Annotated[Rank, Meta(description="By default, owner for the first, and then member.")]
        | None = None,
        seconds: Annotated[int, Meta(ge=1, le=3600, description="How long the code lasts.")] = 600,
    ) -> PairingCode:
        """Make a code. Whoever sends it in a chat is admitted, and that chat is wired."""

        def add(tx: Transaction) -> PairingCode:
            directory.group_named(tx, group)
            return pairing.make(tx, f"chat:{group}", rank or "", 0, seconds)

        return await self._store.write(add)

    @operation("chat.people", Role.OPERATOR, audited=False)
    async def list_people(self, caller: Caller) -> People:
        """List those who have written, and their ranks."""
        return await self._store.read(
            lambda tx: People([_person(tx, r.id) for r in tx.find_all(people.people)])
        )

    @operation("chat.grant", Role.ADMIN)
    async def grant(
        self, caller: Caller, *, person: Id, rank: Rank, group: OfGroup | None = None
    ) -> Person:
        """Make someone an owner, an admin of one group or of all, or a member of one."""
        if rank == "owner" and group:
            raise KitelineError(Code.BAD_PARAMS, "An owner owns every group.", "Leave out --group.")
        scope = group or (DEFAULT_GROUP if rank == "member" else EVERY_GROUP)

        def change(tx: Transaction) -> Person:
            directory.check_id(tx, person)
            if scope:
                directory.group_named(tx, scope)
            people.appoint(tx, person, rank, scope, now())
            self._admissions.reconsider(tx)
            return _person(tx, person)

        return await self._store.write(change)

    @operation("chat.revoke", Role.ADMIN)
    async def revoke(self, caller: Caller, *, person: Id, group: OfGroup | None = None) -> Person:
        """Take away someone's rank in one group, or all of their ranks."""

        def change(tx: Transaction) -> Person:
            if not tx.delete(people.ranks, person=person, **({"group": group} if group else {})):
                message = f"{person} has no such rank."
                raise KitelineError(Code.NOT_FOUND, message, "See `kiteline chat people`.")
            return _person(tx, person)

        return await self._store.write(change)


def _chat(tx: Transaction, row: Row) -> Chat:
    wired = sorted((w.rules for w in tx.find_all(wirings, chat=row.id)), key=lambda w: -w.priority)
    return Chat(row.id, row.name, row.is_group, row.policy, wired)


def _person(tx: Transaction, id: str) -> Person:
    row, held = tx.get(people.people, id=id), people.ranks_of(tx, id)
    return Person(
        id, row.name, {group or "*": rank for group, rank in held.items()}, row.direct_chat
    )
