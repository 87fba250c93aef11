"""Schedules, sleeping runs, and what alerts and webhooks must remember."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.create_table(
        "schedules",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("channel_id", sa.Integer(), sa.ForeignKey("channels.id"), nullable=False),
        sa.Column("thread", sa.Text(), nullable=False),
        sa.Column("instruction", sa.Text(), nullable=False),
        sa.Column("cron", sa.Text(), nullable=False),
        sa.Column("zone", sa.Text(), nullable=False),
        sa.Column("slot", sa.Double(), nullable=False),
        sa.Column("creator_id", sa.Text(), nullable=False),
        sa.Column("creator_name", sa.Text(), nullable=False),
        sa.Column("creator_role", sa.Integer(), nullable=False),
        sa.Column("marks", sa.Text(), nullable=False),
        sa.Column("depth", sa.Integer(), nullable=False),
        sa.Column("paused", sa.Text(), nullable=False, server_default=""),
        sa.Column("untold", sa.Boolean(), nullable=False, server_default="0"),
        sa.Column("failures", sa.Integer(), nullable=False, server_default="0"),
        sa.Column("run_id", sa.Integer()),
        sa.Column("owed", sa.Boolean(), nullable=False, server_default="0"),
        sqlite_autoincrement=True,
    )
    op.create_index("schedules_by_channel", "schedules", ["channel_id"])
    op.create_index("schedules_by_run", "schedules", ["run_id"])
    op.create_table(
        "schedule_sources",
        sa.Column("message_id", sa.Integer(), primary_key=True),
        sa.Column("schedule_id", sa.Integer(), primary_key=True),
    )
    op.create_index("schedule_sources_by_schedule", "schedule_sources", ["schedule_id"])
    op.create_table(
        "sleeps",
        sa.Column("run_id", sa.Integer(), primary_key=True),
        sa.Column("channel_id", sa.Integer(), sa.ForeignKey("channels.id"), nullable=False),
        sa.Column("thread", sa.Text(), nullable=False),
        sa.Column("response", sa.Integer(), nullable=False),
        sa.Column("for_reply", sa.Boolean(), nullable=False),
        sa.Column("notice", sa.Text(), nullable=False),
    )
    op.create_index("sleeps_by_thread", "sleeps", ["channel_id", "thread"])
    op.create_table(
        "alert_streaks",
        sa.Column("channel_id", sa.Integer(), sa.ForeignKey("channels.id"), primary_key=True),
        sa.Column("alerts", sa.Integer(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
    )
    op.create_table(
        "webhook_deliveries",
        sa.Column("channel_id", sa.Integer(), sa.ForeignKey("channels.id"), primary_key=True),
        sa.Column("webhook", sa.Text(), primary_key=True),
        sa.Column("digest", sa.Text(), primary_key=True),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("expires_at", sa.Double()),
    )
    op.create_index(
        "webhook_deliveries_by_time", "webhook_deliveries", ["channel_id", "webhook", "at"]
    )
    op.create_index("webhook_deliveries_by_expiry", "webhook_deliveries", ["expires_at"])
