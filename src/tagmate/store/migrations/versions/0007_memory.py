"""Facts, their versions and their sources."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def upgrade() -> None:
    op.create_table(
        "facts",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("channel_id", sa.Integer(), sa.ForeignKey("channels.id"), nullable=False),
        *_required(sa.Text(), "shelf"),
        *_required(sa.Integer(), "version"),
        sa.Column("amends", sa.Integer()),
        sa.Index("facts_by_shelf", "shelf", "version"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "fact_versions",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("fact_id", sa.Integer(), sa.ForeignKey("facts.id"), nullable=False),
        *_required(sa.Text(), "state", "topic", "text", "digest", "gist", "action", "via"),
        *_required(sa.Text(), "author_id", "author_name", "change"),
        *_required(sa.Double(), "at"),
        *_required(sa.Integer(), "heard"),
        sa.Column("undone", sa.Boolean(), nullable=False, server_default="0"),
        sa.Index("fact_versions_by_fact", "fact_id"),
        sa.Index("fact_versions_by_gist", "gist"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "fact_sources",
        sa.Column("message_id", sa.Integer(), primary_key=True),
        sa.Column("version_id", sa.Integer(), primary_key=True),
        *_required(sa.Text(), "terms"),
        sa.Index("fact_sources_by_version", "version_id"),
    )
    op.create_table(
        "memory_unread",
        sa.Column("message_id", sa.Integer(), primary_key=True),
        *_required(sa.Integer(), "channel_id"),
        *_required(sa.Double(), "due"),
        sa.Column("tries", sa.Integer(), nullable=False, server_default="0"),
        sa.Column("run_id", sa.Integer()),
        sa.Index("memory_unread_by_channel", "channel_id"),
    )
    op.create_table(
        "memory_files",
        sa.Column("channel_id", sa.Integer(), primary_key=True),
        *_required(sa.Text(), "token", "seen"),
    )
