"""Accounts, teams and credits."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "failures",
        sa.Column("of", sa.Text(), nullable=False),
        sa.Column("times", sa.Integer(), nullable=False),
        sa.Column("last_at", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("of"),
    )
    op.create_table(
        "ledger",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("time", sa.BigInteger(), nullable=False),
        sa.Column("purse", sa.Text()),
        sa.Column("cause", sa.Text(), nullable=False),
        sa.Column("amounts", sa.Text(), nullable=False),
        sa.Column("person", sa.Text()),
        sa.Column("note", sa.Text()),
        sa.Column("model", sa.Text()),
        sa.Column("conversation", sa.Text()),
        sa.Column("cost", sa.BigInteger()),
        sa.Column("input", sa.BigInteger()),
        sa.Column("output", sa.BigInteger()),
        sa.Column("cached_read", sa.BigInteger()),
        sa.Column("cached_write", sa.BigInteger()),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ledger_by_purse", "ledger", ["purse", "id"])
    op.create_table(
        "purses",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("purse", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "sms_codes",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("phone", sa.Text(), nullable=False),
        sa.Column("purpose", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("sealed", sa.Text()),
        sa.Column("expires_at", sa.BigInteger(), nullable=False),
        sa.Column("guesses", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_sms_codes_phone", "sms_codes", ["phone"])
    op.create_table(
        "tallies",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("of", sa.Text(), nullable=False),
        sa.Column("time", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("tallies_by_time", "tallies", ["of", "time"])
    op.create_table(
        "teams",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("avatar", sa.Text()),
        sa.Column("gateway", sa.Text()),
        sa.Column("shows_usage", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("name", name="teams_once"),
    )
    op.create_table(
        "accounts",
        sa.Column("id", SERIAL, nullable=False),
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("aid", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("disabled", sa.Boolean(), nullable=False),
        sa.Column("avatar", sa.Text()),
        sa.Column("password", sa.Text()),
        sa.Column("key_digest", sa.Text(), nullable=False),
        sa.Column("sealed_key", sa.Text(), nullable=False),
        sa.Column("key_enabled", sa.Boolean(), nullable=False),
        sa.Column("invite_code", sa.Text(), nullable=False),
        sa.Column("invited_by", sa.BigInteger()),
        sa.Column("team", SERIAL),
        sa.Column("gateway", sa.Text()),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("seen_at", sa.BigInteger()),
        sa.Column("address", sa.Text()),
        sa.Column("device", sa.Text()),
        sa.ForeignKeyConstraint(["person"], ["people.id"]),
        sa.ForeignKeyConstraint(["team"], ["teams.id"]),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("person", name="accounts_once"),
    )
    op.create_index("ix_accounts_aid", "accounts", ["aid"])
    op.create_index("ix_accounts_invite_code", "accounts", ["invite_code"])
    op.create_index("ix_accounts_invited_by", "accounts", ["invited_by"])
    op.create_index("ix_accounts_key_digest", "accounts", ["key_digest"])
    op.create_table(
        "team_members",
        sa.Column("team", SERIAL, nullable=False),
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("rank", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["person"], ["people.id"]),
        sa.ForeignKeyConstraint(["team"], ["teams.id"]),
        sa.PrimaryKeyConstraint("team", "person"),
    )
    op.create_index("ix_team_members_person", "team_members", ["person"])
