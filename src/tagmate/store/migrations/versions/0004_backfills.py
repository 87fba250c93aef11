"""How far each channel's earlier history has been read."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "backfills",
        sa.Column("channel_id", sa.Integer, sa.ForeignKey("channels.id"), primary_key=True),
        sa.Column("joined_at", sa.Double, nullable=False),
        sa.Column("cursor", sa.Text),
        sa.Column("due", sa.Double, nullable=False),
    )
