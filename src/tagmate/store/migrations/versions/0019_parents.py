"""The channel whose rules and budget a private thread is under."""

import sqlalchemy as sa
from alembic import op

revision = "0019"
down_revision = "0018"


def upgrade() -> None:
    op.add_column("channels", sa.Column("parent", sa.Text(), server_default="", nullable=False))
    op.add_column("channels", sa.Column("paid_by", sa.Integer()))
