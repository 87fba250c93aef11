"""The index's tables. The migration adds the full-text table and the triggers that tie them."""

from sqlalchemy import Column, Double, Index, Integer, LargeBinary, Table, Text, UniqueConstraint

from tagmate.store.schema import metadata, reference, required, serial

documents = Table(
    "recall_documents",
    metadata,
    serial(),
    reference("channel_id", "channels"),
    required("kind", Text),
    required("key", Text),
    required("title", Text),
    required("text", Text),
    required("at", Double),
    UniqueConstraint("channel_id", "kind", "key"),
    sqlite_autoincrement=True,
)

# Messages whose words are not indexed yet.
pending = Table(
    "recall_pending",
    metadata,
    Column("channel_id", Integer, primary_key=True),
    Column("message_id", Integer, primary_key=True),
    sqlite_with_rowid=False,
)

# What one channel has of one kind. Each shelf has terms of its own, so that looking for a skill,
# or in a small channel, never reads a large channel's messages.
shelves = Table(
    "recall_shelves",
    metadata,
    serial(),
    required("channel_id", Integer),
    required("kind", Text),
    required("newest", Integer, "0"),  # The last entry added.
    required("removals", Integer, "0"),  # Tells readers that entries have gone.
    required("model", Text, ""),  # What made its vectors.
    required("embedded", Integer, "0"),  # The last entry that the model has been given.
    UniqueConstraint("channel_id", "kind"),
    sqlite_autoincrement=True,
)

# One row for each indexed text. A row never changes and ids only grow, so a reader that has seen
# a shelf up to some id needs only what came after it.
entries = Table(
    "recall_entries",
    metadata,
    serial(),
    required("shelf_id", Integer),
    required("origin", Integer),  # A message's id, or minus a document's.
    required("traits", LargeBinary),
    Index("recall_entries_by_shelf", "shelf_id", "id"),
    Index("recall_entries_by_origin", "origin", unique=True),
    sqlite_autoincrement=True,
)

vectors = Table(
    "recall_vectors",
    metadata,
    Column("entry_id", Integer, primary_key=True),
    required("shelf_id", Integer),
    required("signs", LargeBinary),  # One bit a dimension, for the first pass.
    required("vector", LargeBinary),  # One byte a dimension.
    Index("recall_vectors_by_shelf", "shelf_id", "entry_id", "signs"),
)
