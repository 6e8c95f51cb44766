"""The audit log: who did what, who approved what, and who was refused.

It holds names and decisions. No task's text, tool's arguments or secret can get in, as only the
parameters listed here are kept, and only of a call that succeeded.
"""

import time
from collections.abc import Mapping
from typing import Annotated, Any

import sqlalchemy as sa
from msgspec import Meta

from kiteline.kernel.operations import operation
from kiteline.kernel.roles import Caller, Role
from kiteline.kernel.shapes import DAY, Shape, now
from kiteline.store.columns import Json
from kiteline.store.database import Serial, Store, Transaction, metadata

KEPT_DAYS = 400

audit = sa.Table(
    "audit",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("time", sa.BigInteger, nullable=False, index=True),
    sa.Column("who", sa.Text, nullable=False),
    sa.Column("role", sa.Text),
    sa.Column("deed", sa.Text, nullable=False),
    sa.Column("outcome", sa.Text, nullable=False),
    sa.Column("subject", Json(dict[str, Any]), nullable=False),
    sa.Index("audit_by_who", "who", "id"),
)

_KEPT = (
    *("conversation_key", "turn", "agent", "cwd", "sandbox", "allow", "mcp", "interaction_id"),
    *("decision", "always", "name", "role", "id", "server", "tool", "key", "module"),
    *("forever", "hosts", "agents", "mounts", "chat", "group", "person", "rank", "policy", "kind"),
    *("phone", "holder", "team", "plan", "credits", "yuan", "price", "budget"),
)
_REFUSALS_A_MINUTE = 600


class Entry(Shape, frozen=True):
    id: int
    time: int
    who: str
    role: str | None
    deed: str
    outcome: str
    subject: dict[str, Any]


class Trail(Shape, frozen=True):
    entries: list[Entry]


class Audit:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._minute = self._refusals = 0

    def witness(self, caller: Caller, deed: str, outcome: str, params: Mapping[str, Any]) -> None:
        subject = {name: _short(params[name]) for name in _KEPT if params.get(name)}
        subject = subject if outcome == "ok" else {}
        self.note(caller.name, caller.role, deed, outcome, {k: v for k, v in subject.items() if v})

    def note(
        self, who: str, role: Role | None, deed: str, outcome: str, subject: dict[str, Any]
    ) -> None:
        if outcome in ("ok", "forwarded") or self._has_room():
            entry = {"who": who, "role": role, "deed": deed, "outcome": outcome, "subject": subject}
            self._store.write(lambda tx: tx.insert(audit, time=now(), **entry))

    @operation("audit.list", Role.ADMIN, audited=False)
    async def list_entries(
        self,
        caller: Caller,
        *,
        who: Annotated[str, Meta(description="Only this name's.")] | None = None,
        before: Annotated[
            int, Meta(ge=0, lt=1 << 62, description="Only entries older than this id.")
        ]
        | None = None,
        limit: Annotated[int, Meta(ge=1, le=10_000, description="How many, at most.")] = 50,
    ) -> Trail:
        """Show who did what, oldest first."""
        query = sa.select(audit).order_by(audit.c.id.desc()).limit(limit)
        query = query.where(audit.c.who == who) if who else query
        query = query.where(audit.c.id < before) if before else query
        rows = await self._store.read(lambda tx: tx.execute(query).all())
        return Trail([Entry(*row) for row in reversed(rows)])

    def _has_room(self) -> bool:
        """Being refused takes no rights, so it must not be a way to fill the disk."""
        if (minute := int(time.monotonic() // 60)) != self._minute:
            self._minute, self._refusals = minute, 0
        self._refusals += 1
        return self._refusals <= _REFUSALS_A_MINUTE


def prune(tx: Transaction) -> None:
    tx.execute(audit.delete().where(audit.c.time < now() - KEPT_DAYS * DAY))


def _short(value: Any) -> Any:
    value = getattr(value, "name", value)  # A server comes with the caller's variables.
    return value[:200] if isinstance(value, str | list) else value
