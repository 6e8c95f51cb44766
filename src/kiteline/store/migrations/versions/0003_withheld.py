"""Streamed text that waits, as it may be the beginning of a secret."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("runners", sa.Column("withheld", sa.Text()))
