"""Skills: their uses, versions and sources."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "skills",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("channel_id", sa.Integer(), sa.ForeignKey("channels.id"), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        *(
            sa.Column(name, sa.Integer(), nullable=False, server_default="0")
            for name in ("uses", "worked", "failed", "streak")
        ),
        sa.Column("used_at", sa.Double(), nullable=False, server_default="0"),
        sa.Column("changed_at", sa.Double(), nullable=False, server_default="0"),
        sa.Column("curated", sa.Text(), nullable=False, server_default=""),
        sa.Column("proposal", sa.Text()),
        sa.UniqueConstraint("channel_id", "name"),
    )
    op.create_table(
        "skill_versions",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("skill_id", sa.Integer(), sa.ForeignKey("skills.id"), nullable=False),
        *(
            sa.Column(name, sa.Text(), nullable=False)
            for name in ("change", "action", "actor", "path")
        ),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("before", sa.Text()),
        sa.Column("after", sa.Text()),
        sa.Column("undoable", sa.Boolean(), nullable=False),
        sa.Index("skill_versions_by_skill", "skill_id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "skill_sources",
        sa.Column("message_id", sa.Integer(), primary_key=True),
        sa.Column("skill_id", sa.Integer(), primary_key=True),
        sa.Column("proposed", sa.Boolean(), primary_key=True),
        sa.Index("skill_sources_by_skill", "skill_id"),
    )
    op.create_table(
        "skill_uses",
        sa.Column("run_id", sa.Integer(), primary_key=True),
        sa.Column("skill_id", sa.Integer(), primary_key=True),
        sa.Column("failed", sa.Boolean(), nullable=False, server_default="0"),
    )
