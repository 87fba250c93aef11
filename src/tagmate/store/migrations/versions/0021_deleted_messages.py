"""Counting a channel's messages without reading them."""

import sqlalchemy as sa
from alembic import op

revision = "0021"
down_revision = "0020"


def upgrade() -> None:
    deleted = sa.column("deleted", sa.Boolean()) == sa.true()
    op.create_index("messages_deleted", "messages", ["channel_id", "at"], sqlite_where=deleted)
