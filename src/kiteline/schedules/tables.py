"""The tables of schedules and their runs."""

from typing import Literal

import sqlalchemy as sa

from kiteline.chat.shapes import Job, Origin
from kiteline.schedules.timing import Timing
from kiteline.store.columns import Json
from kiteline.store.database import Serial, metadata

Missed = Literal["once", "skip"]
State = Literal["active", "paused", "done"]
Outcome = Literal["running", "ok", "failed", "quiet", "skipped", "missed"]

schedules = sa.Table(
    "schedules",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("due", sa.BigInteger, index=True),  # none unless it is active
    sa.Column("timing", Json(Timing), nullable=False),
    sa.Column("missed", sa.Text, nullable=False),
    sa.Column("text", sa.Text, nullable=False),
    sa.Column("script", sa.Text),
    sa.Column("group", sa.ForeignKey("agent_groups.name", ondelete="CASCADE")),
    sa.Column("job", Json(Job)),  # if it has no group
    sa.Column("key", sa.Text, nullable=False),
    sa.Column("origin", Json(Origin), nullable=False),
    sa.Column("created_at", sa.BigInteger, nullable=False),
)

runs = sa.Table(
    "schedule_runs",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("schedule", sa.ForeignKey(schedules.c.id, ondelete="CASCADE"), nullable=False),
    sa.Column("due", sa.BigInteger, nullable=False),
    sa.Column("started_at", sa.BigInteger, nullable=False),
    sa.Column("ended_at", sa.BigInteger),
    sa.Column("outcome", sa.Text, nullable=False),
    sa.Column("detail", sa.Text, nullable=False),
    sa.Column("turn", sa.Integer),
    sa.Index("runs_by_schedule", "schedule", "id"),
    sqlite_autoincrement=True,  # A turn that outlives its schedule must not find another's run.
)
