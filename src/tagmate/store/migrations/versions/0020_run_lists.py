"""A channel's newest runs, and people's names, without reading every run."""

from alembic import op

revision = "0020"
down_revision = "0019"


def upgrade() -> None:
    op.create_index("runs_by_arrival", "runs", ["channel_id", "id"])
    op.create_index("runs_by_requester", "runs", ["requester_id", "requester_name"])
