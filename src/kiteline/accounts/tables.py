"""The tables of accounts, teams and credits."""

import sqlalchemy as sa

from kiteline.access.people import people
from kiteline.accounts.purse import Amounts, Purse
from kiteline.store.columns import Json
from kiteline.store.database import Serial, metadata

teams = sa.Table(
    "teams",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("avatar", sa.Text),
    sa.Column("gateway", sa.Text),
    sa.Column("shows_usage", sa.Boolean, nullable=False, default=False),  # each member's
    sa.UniqueConstraint("name", name="teams_once"),
)

# What a person who signs in by phone has beside their name.
accounts = sa.Table(
    "accounts",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("person", sa.ForeignKey(people.c.id), nullable=False),
    sa.Column("aid", sa.Text, nullable=False, index=True),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("disabled", sa.Boolean, nullable=False, default=False),
    sa.Column("avatar", sa.Text),
    sa.Column("password", sa.Text),
    sa.Column("key_digest", sa.Text, nullable=False, index=True),
    sa.Column("sealed_key", sa.Text, nullable=False),  # `userInfo` shows it each time.
    sa.Column("key_enabled", sa.Boolean, nullable=False, default=True),
    sa.Column("invite_code", sa.Text, nullable=False, index=True),
    sa.Column("invited_by", sa.BigInteger, index=True),
    sa.Column("team", sa.ForeignKey(teams.c.id)),  # the one that pays
    sa.Column("gateway", sa.Text),
    sa.Column("created_at", sa.BigInteger, nullable=False),
    sa.Column("seen_at", sa.BigInteger),  # These three are of the last sign-in.
    sa.Column("address", sa.Text),
    sa.Column("device", sa.Text),
    sa.UniqueConstraint("person", name="accounts_once"),
)

members = sa.Table(
    "team_members",
    metadata,
    sa.Column("team", sa.ForeignKey(teams.c.id), primary_key=True),
    sa.Column("person", sa.ForeignKey(people.c.id), primary_key=True, index=True),
    sa.Column("rank", sa.Text, nullable=False),
)

# A purse's name is a person's id, `team:ID`, or `turn:…` for a budget.
purses = sa.Table(
    "purses",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("purse", Json(Purse), nullable=False),
)

# Rows are only ever added. A purse's pots are the sums of its rows.
ledger = sa.Table(
    "ledger",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("time", sa.BigInteger, nullable=False),
    sa.Column("purse", sa.Text),  # none for a call that no account pays for
    sa.Column("cause", sa.Text, nullable=False),
    sa.Column("amounts", Json(Amounts), nullable=False),
    sa.Column("person", sa.Text),
    sa.Column("note", sa.Text),  # For a call, how its tokens were counted.
    sa.Column("model", sa.Text),
    sa.Column("conversation", sa.Text),
    sa.Column("cost", sa.BigInteger),
    sa.Column("input", sa.BigInteger),
    sa.Column("output", sa.BigInteger),
    sa.Column("cached_read", sa.BigInteger),
    sa.Column("cached_write", sa.BigInteger),
    sa.Index("ledger_by_purse", "purse", "id"),
)

codes = sa.Table(
    "sms_codes",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("phone", sa.Text, nullable=False, index=True),
    sa.Column("purpose", sa.Text, nullable=False),
    sa.Column("digest", sa.Text, nullable=False),
    sa.Column("sealed", sa.Text),  # only where the outbox is the sender
    sa.Column("expires_at", sa.BigInteger, nullable=False),
    sa.Column("guesses", sa.Integer, nullable=False, default=0),
    sqlite_autoincrement=True,
)

# One row for each deed that a cap counts.
tallies = sa.Table(
    "tallies",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("of", sa.Text, nullable=False),
    sa.Column("time", sa.BigInteger, nullable=False),
    sa.Index("tallies_by_time", "of", "time"),
)

# Wrong guesses in a row.
failures = sa.Table(
    "failures",
    metadata,
    sa.Column("of", sa.Text, primary_key=True),
    sa.Column("times", sa.Integer, nullable=False),
    sa.Column("last_at", sa.BigInteger, nullable=False),
)
