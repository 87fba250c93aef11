"""What ambient mode watches, and what it decided."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def _columns(kind: Any, *names: str, **options: Any) -> list[sa.Column[Any]]:
    options.setdefault("nullable", False)
    return [sa.Column(name, kind, **options) for name in names]


def upgrade() -> None:
    op.create_index("usage_by_channel", "usage", ["channel_id", "at"])
    op.create_table(
        "ambient_watched",
        *_columns(sa.Integer(), "message_id", primary_key=True),
        *_columns(sa.Text(), "stage", primary_key=True),
        *_columns(sa.Integer(), "channel_id"),
        *_columns(sa.Text(), "matter", "zone"),
        *_columns(sa.Double(), "due"),
        sa.Column("deadline", sa.Double()),
        sa.Column("run_id", sa.Integer()),
        sa.Index("ambient_watched_by_channel", "channel_id", "stage", "due"),
    )
    op.create_table(
        "ambient_decisions",
        sa.Column("id", sa.Integer(), primary_key=True),
        *_columns(sa.Integer(), "channel_id"),
        *_columns(sa.Double(), "at"),
        *_columns(sa.Text(), "stage", "matter", "action", "reason", "text"),
        *_columns(sa.Boolean(), "dry"),
        *_columns(sa.Boolean(), "erased", server_default="0"),
        *_columns(sa.Integer(), "message_id", "run_id", "task_id", nullable=True),
        sa.Column("post", sa.Text()),
        sa.Index("ambient_decisions_by_channel", "channel_id", "at"),
        sa.Index("ambient_decisions_by_message", "message_id"),
        sa.Index("ambient_decisions_by_run", "run_id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "ambient_sources",
        *_columns(sa.Integer(), "message_id", "run_id", primary_key=True),
        sa.Index("ambient_sources_by_run", "run_id"),
    )
    op.create_table(
        "ambient_reactions",
        *_columns(sa.Integer(), "decision_id", primary_key=True),
        *_columns(sa.Text(), "person_id", "emoji", primary_key=True),
    )
