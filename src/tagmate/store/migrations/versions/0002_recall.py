"""The search index."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_UNINDEX = """
    DELETE FROM recall_entries WHERE origin = old.id;
    DELETE FROM recall_pending WHERE channel_id = old.channel_id AND message_id = old.id;"""
_QUEUE = "INSERT INTO recall_pending SELECT new.channel_id, new.id WHERE NOT new.deleted;"
_TRIGGERS = {
    "recall_message_added AFTER INSERT ON messages": _QUEUE,
    "recall_message_changed AFTER UPDATE OF text, files, deleted, author_name, channel_id, thread,"
    " at ON messages": _UNINDEX + _QUEUE,
    "recall_message_removed AFTER DELETE ON messages": _UNINDEX,
    "recall_entry_removed AFTER DELETE ON recall_entries": """
        DELETE FROM recall_words WHERE rowid = old.id;
        DELETE FROM recall_vectors WHERE entry_id = old.id;
        UPDATE recall_shelves SET removals = removals + 1 WHERE id = old.shelf_id;""",
}


def upgrade() -> None:
    op.create_table(
        "recall_documents",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("channel_id", sa.Integer(), sa.ForeignKey("channels.id"), nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("kind", "key", "title", "text")),
        sa.Column("at", sa.Double(), nullable=False),
        sa.UniqueConstraint("channel_id", "kind", "key"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "recall_pending",
        sa.Column("channel_id", sa.Integer(), primary_key=True),
        sa.Column("message_id", sa.Integer(), primary_key=True),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "recall_entries",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("shelf_id", sa.Integer(), nullable=False),
        sa.Column("origin", sa.Integer(), nullable=False),
        sa.Column("traits", sa.LargeBinary(), nullable=False),
        sa.Index("recall_entries_by_shelf", "shelf_id", "id"),
        sa.Index("recall_entries_by_origin", "origin", unique=True),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "recall_vectors",
        sa.Column("entry_id", sa.Integer(), primary_key=True),
        sa.Column("shelf_id", sa.Integer(), nullable=False),
        sa.Column("signs", sa.LargeBinary(), nullable=False),
        sa.Column("vector", sa.LargeBinary(), nullable=False),
        sa.Index("recall_vectors_by_shelf", "shelf_id", "entry_id", "signs"),
    )
    op.create_table(
        "recall_shelves",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("channel_id", sa.Integer(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("newest", sa.Integer(), nullable=False, server_default="0"),
        sa.Column("removals", sa.Integer(), nullable=False, server_default="0"),
        sa.Column("model", sa.Text(), nullable=False, server_default=""),
        sa.Column("embedded", sa.Integer(), nullable=False, server_default="0"),
        sa.UniqueConstraint("channel_id", "kind"),
        sqlite_autoincrement=True,
    )
    # The word index only has to say which entries hold a term: the ranking is the same everywhere.
    if op.get_bind().dialect.name == "sqlite":
        op.execute(
            "CREATE VIRTUAL TABLE recall_words"
            " USING fts5(terms, tokenize=ascii, detail=none, columnsize=0)"
        )
        for head, body in _TRIGGERS.items():
            op.execute(f"CREATE TRIGGER {head} BEGIN {body} END")
    else:
        op.execute("CREATE TABLE recall_words (rowid bigint PRIMARY KEY, terms tsvector NOT NULL)")
        op.execute(
            "CREATE INDEX recall_words_by_term ON recall_words USING gin (terms)"
            " WITH (gin_pending_list_limit = 256)"  # Each search reads all that is pending.
        )
        op.execute("ALTER TABLE recall_vectors ALTER vector TYPE halfvec USING NULL")
        for head, body in _TRIGGERS.items():
            name = head.split()[0]
            op.execute(
                f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql"
                f" SET search_path FROM CURRENT AS $$ BEGIN {body} RETURN NULL; END $$"
            )
            op.execute(f"CREATE TRIGGER {head} FOR EACH ROW EXECUTE FUNCTION {name}()")
    op.execute("INSERT INTO recall_pending SELECT channel_id, id FROM messages WHERE NOT deleted")
