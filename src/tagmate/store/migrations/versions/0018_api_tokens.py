"""Tokens for the HTTP API."""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    texts = "digest", "label", "permissions", "platform", "workspace", "person_id", "name"
    op.create_table(
        "api_tokens",
        sa.Column("id", sa.Integer(), primary_key=True),
        *(sa.Column(name, sa.Text(), nullable=False) for name in texts),
        sa.Column("channels", sa.Text()),
        *(sa.Column(f"{name}_at", sa.Double(), nullable=False) for name in ("expires", "used")),
        sa.UniqueConstraint("digest"),
        sqlite_autoincrement=True,
    )
