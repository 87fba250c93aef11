"""Memory's tables."""

from sqlalchemy import Boolean, Column, Double, Index, Integer, Table, Text

from tagmate.store.schema import metadata, reference, required, serial

facts = Table(
    "facts",
    metadata,
    serial(),
    reference("channel_id", "channels"),  # Where it was first written.
    required("shelf", Text),  # Whose it is: a channel's or a workspace's.
    required("version", Integer),  # The current one.
    Column("amends", Integer),  # Of a proposal: the version of another fact that it would end.
    Index("facts_by_shelf", "shelf", "version"),
    sqlite_autoincrement=True,
)

versions = Table(
    "fact_versions",
    metadata,
    serial(),
    reference("fact_id", "facts"),
    required("state", Text),
    required("topic", Text),  # The headings above it in MEMORY.md.
    required("text", Text),  # Empty once erased.
    # It outlives the text, so that an old copy of MEMORY.md can't bring an erased line back.
    required("digest", Text),
    required("gist", Text),  # The same for texts that differ only in case and spacing.
    required("action", Text),
    required("via", Text),
    required("author_id", Text),
    required("author_name", Text),
    required("at", Double),
    required("change", Text),  # Versions that share it are undone together.
    required("heard", Integer),  # Messages up to this id are older news.
    required("undone", Boolean, "0"),
    Index("fact_versions_by_fact", "fact_id"),
    Index("fact_versions_by_gist", "gist"),
    sqlite_autoincrement=True,
)

sources = Table(
    "fact_sources",
    metadata,
    Column("message_id", Integer, primary_key=True),
    Column("version_id", Integer, primary_key=True),
    required("terms", Text),  # Hashes of the words that the fact took from the message.
    Index("fact_sources_by_version", "version_id"),
)

# Messages that curation has yet to read.
unread = Table(
    "memory_unread",
    metadata,
    Column("message_id", Integer, primary_key=True),
    required("channel_id", Integer),
    required("due", Double),
    required("tries", Integer, "0"),
    Column("run_id", Integer),
    Index("memory_unread_by_channel", "channel_id"),
)

files = Table(
    "memory_files",
    metadata,
    Column("channel_id", Integer, primary_key=True),
    required("token", Text),  # Tells this channel's MEMORY.md from a copy of another's.
    required("seen", Text),  # The digest of what was last read in.
)
