"""The people and posts of local channels, and who is signed in to the console."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.create_table(
        "local_people",
        sa.Column("id", sa.Text(), primary_key=True),
        *_texts("name", "timezone", "origin"),
        sa.Column("role", sa.Integer(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
    )
    op.create_table(
        "local_posts",
        sa.Column("key", sa.Text(), primary_key=True),
        sa.Column("channel_id", sa.Integer(), sa.ForeignKey("channels.id"), nullable=False),
        *_texts("thread", "body"),
        sa.Column("at", sa.Double(), nullable=False),
    )
    op.create_index("local_posts_by_thread", "local_posts", ["channel_id", "thread", "at"])
    op.create_table(
        "console_sessions",
        sa.Column("digest", sa.Text(), primary_key=True),
        *_texts("kind", "platform", "workspace", "person_id", "name"),
        sa.Column("expires_at", sa.Double(), nullable=False),
    )


def _texts(*names: str) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text(), nullable=False) for name in names]
