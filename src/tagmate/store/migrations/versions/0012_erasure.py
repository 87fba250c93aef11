"""Tombstones, and what an erasure leaves for the sweep."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("runs", sa.Column("erased", sa.Boolean(), nullable=False, server_default="0"))
    op.create_index("runs_by_channel", "runs", ["channel_id", "ended_at"])
    ours = sa.text("run_id IS NOT NULL")
    op.create_index("messages_by_run", "messages", ["run_id"], sqlite_where=ours)
    restored = sa.Column[float]("restored_at", sa.Double(), nullable=False, server_default="0")
    op.add_column("cursors", restored)
    op.create_table(
        "tombstones",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("cause", sa.Text(), nullable=False),
        sa.Column("channel_id", sa.Integer(), sa.ForeignKey("channels.id")),
        sa.Column("platform", sa.Text(), nullable=False),
        sa.Column("person", sa.Text(), nullable=False),
        sa.Column("since", sa.Double(), nullable=False),
        sa.Column("until", sa.Double(), nullable=False),
        sa.Column("owed", sa.Boolean(), nullable=False),
        sa.Index("tombstones_by_person", "person", "channel_id"),
    )
    op.create_table(
        "erasure_traces",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("channel_id", sa.Integer(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("said_at", sa.Double(), nullable=False),
        sa.Column("words", sa.LargeBinary()),
        sqlite_autoincrement=True,
    )
