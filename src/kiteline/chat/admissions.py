"""Unknown chats and senders: each is asked about once, and its messages are held meanwhile."""

from collections.abc import Callable

import sqlalchemy as sa

from kiteline.access import people
from kiteline.channels.interface import Incoming
from kiteline.chat import directory
from kiteline.chat.asking import Asking
from kiteline.chat.shapes import Origin, Place
from kiteline.chat.tables import admissions, channels, groups, inbox, wirings
from kiteline.kernel.shapes import now
from kiteline.runner.vocabulary import Interaction, Resolved, new_interaction_id
from kiteline.store.database import Row, Transaction
from kiteline.tasks.interactions import Interactions

MAX_OPEN, MAX_HELD = 100, 20

_OPEN = sa.select(admissions).where(admissions.c.interaction.is_not(None))


class Admissions:
    def __init__(self, interactions: Interactions, asking: Asking) -> None:
        self._interactions = interactions
        self._asking = asking
        self.replay: Callable[[Transaction, Row, str | None], None] = lambda *_: None
        interactions.on_settled.append(self._settled)

    def hold(
        self, tx: Transaction, number: int, chat: Row, message: Incoming, group: str | None
    ) -> bool:
        """For a group, or else for the chat. False if too much is held already."""
        sender = directory.sender_of(chat.id, message)
        which = {"chat": chat.id, "group": group or "", "sender": sender if group else ""}
        if known := tx.find(admissions, **which):
            if len(known.held) < MAX_HELD:
                tx.update(admissions, which, held=[*known.held, number])
            return len(known.held) < MAX_HELD
        if len(tx.execute(_OPEN).all()) >= MAX_OPEN:
            return False
        target = group or directory.DEFAULT_GROUP
        who, where = _named(sender, message.sender_name), _named(chat.id, chat.name)
        question = f"Let {who} talk to {target}, as in {where}?"
        if group is None:
            question = f"Connect {where} to {target}, and let {who} talk to it?"
        first = " ".join(message.text[:200].split())
        asked = Interaction(
            0, new_interaction_id(), "confirmation", f"{question}\nThey wrote: {first}"
        )
        tx.insert(admissions, interaction=asked.id, held=[number], **which)
        self._interactions.open_for_the_hub(tx, asked)
        self._asking.put(tx, asked, target, Origin(str(number), "stranger"))
        return True

    def reconsider(self, tx: Transaction) -> None:
        """After a wiring or a rank has been added, or a group or a channel taken away."""
        for row in tx.execute(_OPEN).all():
            is_member = people.standing(people.ranks_of(tx, row.sender), row.group) != "stranger"
            is_answered = is_member if row.group else tx.find(wirings, chat=row.chat)
            if is_answered or _is_moot(tx, row):
                self._interactions.withdraw_for_the_hub(tx, row.interaction)

    def _settled(self, tx: Transaction, resolved: Resolved) -> None:
        if (row := tx.find(admissions, interaction=resolved.id)) is None:
            return
        held = [entry for number in row.held if (entry := tx.get(inbox, id=number)).message]
        if resolved.outcome in ("deny", "cancel"):
            tx.update(admissions, {"interaction": resolved.id}, interaction=None, held=[])
        else:
            tx.delete(admissions, interaction=resolved.id)
        if resolved.outcome == "allow":
            group = row.group or directory.DEFAULT_GROUP
            if not row.group:
                directory.wire(tx, row.chat, group)
            sender = row.sender or (held and directory.sender_of(row.chat, held[0].message))
            if sender and people.standing(people.ranks_of(tx, sender), group) == "stranger":
                directory.group_named(tx, group)
                people.appoint(tx, sender, "member", group, now())
        for entry in () if _is_moot(tx, row) else held:
            self.replay(tx, entry, row.group or None)
        if resolved.outcome == "allow":
            self.reconsider(tx)


def _is_moot(tx: Transaction, admission: Row) -> bool:
    has_group = not admission.group or tx.find(groups, name=admission.group)
    return not (has_group and tx.find(channels, name=Place(admission.chat).channel))


def _named(id: str, name: str) -> str:
    """The id first, as anyone can take any name."""
    return f'{id} ("{" ".join(name[:60].split())}")' if name else id
