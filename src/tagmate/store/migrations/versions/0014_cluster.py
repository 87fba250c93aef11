"""What the processes of a cluster tell each other. SQLite has no use for it."""

from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    if op.get_bind().dialect.name == "sqlite":
        return
    op.execute(
        "CREATE TABLE notices (id bigserial PRIMARY KEY, topic text NOT NULL, body text NOT NULL,"
        " at double precision NOT NULL)"
    )
    op.execute("CREATE TABLE holders (conversation_id bigint PRIMARY KEY, attempt text NOT NULL)")
    op.execute("CREATE TABLE term (number bigint NOT NULL, ended boolean NOT NULL)")
    op.execute("INSERT INTO term VALUES (0, true)")
