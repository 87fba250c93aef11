"""Runs that wait at a cap, and one-line summaries of runs."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.drop_table("cap_waits")
    op.create_table(
        "cap_waits",
        _run(),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("cap", "words", "notice")),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in ("needed", "offer")),
        sa.Column("until", sa.Double(), nullable=False),
    )
    op.create_table("run_summaries", _run(), sa.Column("text", sa.Text()))


def _run() -> sa.Column[int]:
    owner = sa.ForeignKey("runs.id", ondelete="CASCADE")
    return sa.Column("run_id", sa.Integer(), owner, primary_key=True)
