"""The agent hub."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.create_index("messages_by_arrival", "messages", ["channel_id", "id"])
    op.create_table(
        "hub_projects",
        sa.Column("id", sa.Text(), primary_key=True),
        *_required(sa.Text, "name", "path"),
        sa.UniqueConstraint("name"),
    )
    op.create_table(
        "hub_links", *(sa.Column(n, sa.Text(), primary_key=True) for n in ("source", "target"))
    )
    op.create_table(
        "hub_agents",
        sa.Column("id", sa.Integer(), primary_key=True),
        *_required(sa.Text, "project", "name", "handle", "profile", "file", "problem"),
        *_required(sa.Boolean, "retired"),
        sa.UniqueConstraint("project", "name"),
    )
    op.create_table(
        "hub_rooms",
        _key("channel_id", "channels.id"),
        *_required(sa.Text, "kind", "project", "peer", "name", "label", "description"),
        *_required(sa.Boolean, "is_default", "archived"),
        sa.UniqueConstraint("kind", "project", "name", "peer"),
    )
    op.create_table(
        "hub_members",
        _key("agent_id", "hub_agents.id"),
        _key("channel_id", "hub_rooms.channel_id"),
        *_required(sa.Integer, "read_to", "told_to"),
        sa.Index("hub_members_by_channel", "channel_id"),
    )
    op.create_table(
        "hub_details",
        _key("message_id", "messages.id"),
        *_required(sa.Text, "metadata", "tags", "session"),
    )
    op.create_table(
        "hub_tokens",
        sa.Column("id", sa.Integer(), primary_key=True),
        *_required(sa.Text, "digest", "project", "agent"),
        *_required(sa.Double, "created_at"),
        sa.UniqueConstraint("digest"),
        sqlite_autoincrement=True,
    )


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind(), nullable=False) for name in names]


def _key(name: str, target: str) -> sa.Column[int]:
    return sa.Column(
        name, sa.Integer(), sa.ForeignKey(target, ondelete="CASCADE"), primary_key=True
    )
