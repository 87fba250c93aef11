"""The hub's bridges to chat channels, and its digests."""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    op.create_table(
        "hub_bridges",
        _key("channel_id", "hub_rooms.channel_id"),
        sa.Column("chat_id", sa.Integer(), sa.ForeignKey("channels.id"), nullable=False),
        sa.Column("everything", sa.Boolean(), nullable=False),
        sa.Column("since", sa.Double(), nullable=False),
        sa.UniqueConstraint("chat_id"),
    )
    op.create_table(
        "hub_outgoing",
        _key("message_id", "messages.id"),
        sa.Column("chat_id", sa.Integer(), sa.ForeignKey("channels.id"), nullable=False),
        sa.Column("question", sa.Boolean(), nullable=False),
    )
    op.create_table(
        "hub_twins",
        _key("chat_message_id", "messages.id"),
        _key("message_id", "messages.id"),
        sa.Column("inbound", sa.Boolean(), nullable=False),
        sa.Index("hub_twins_by_message", "message_id"),
    )
    op.create_table(
        "hub_digests",
        _key("channel_id", "hub_rooms.channel_id"),
        sa.Column("hours", sa.Double(), nullable=False),
        sa.Column("read_to", sa.Integer(), nullable=False),
    )
    op.create_table(
        "hub_sources",
        _key("message_id", "messages.id"),
        _key("source_id", "messages.id"),
        sa.Index("hub_sources_by_source", "source_id"),
    )


def _key(name: str, target: str) -> sa.Column[int]:
    return sa.Column(
        name, sa.Integer(), sa.ForeignKey(target, ondelete="CASCADE"), primary_key=True
    )
