"""Whether a channel keeps to what is its own, and has been told so."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column("channels", sa.Column("apart", sa.Boolean()))
    op.add_column("channels", sa.Column("told_apart", sa.Boolean()))
