"""What happened to skills. What they say is in their files."""

from sqlalchemy import Boolean, Column, Double, Index, Integer, Table, Text, UniqueConstraint

from tagmate.store.schema import metadata, reference, required, serial

# A skill of `channels/default/` has a row in each channel that uses it.
skills = Table(
    "skills",
    metadata,
    serial(),
    reference("channel_id", "channels"),
    required("name", Text),
    required("uses", Integer, "0"),
    required("worked", Integer, "0"),
    required("failed", Integer, "0"),
    required("streak", Integer, "0"),  # Failures in a row.
    required("used_at", Double, "0"),
    required("changed_at", Double, "0"),
    required("curated", Text, ""),  # The digest of the text that the curator last saw.
    Column("proposal", Text),  # An improvement that waits for approval.
    UniqueConstraint("channel_id", "name"),
)

versions = Table(
    "skill_versions",
    metadata,
    serial(),
    reference("skill_id", "skills"),
    required("change", Text),  # Shared by the files of one merge, which are undone together.
    required("action", Text),
    required("actor", Text),
    required("path", Text),  # Within the channel's `skills/`.
    required("at", Double),
    Column("before", Text),  # Null where there was no file.
    Column("after", Text),
    required("undoable", Boolean),
    Index("skill_versions_by_skill", "skill_id"),
    sqlite_autoincrement=True,
)

sources = Table(
    "skill_sources",
    metadata,
    Column("message_id", Integer, primary_key=True),
    Column("skill_id", Integer, primary_key=True),
    Column("proposed", Boolean, primary_key=True),  # Only the waiting improvement draws on it.
    Index("skill_sources_by_skill", "skill_id"),
)

# A row stays while its run goes on and, if that failed, until the curator has looked at it.
uses = Table(
    "skill_uses",
    metadata,
    Column("run_id", Integer, primary_key=True),
    Column("skill_id", Integer, primary_key=True),
    required("failed", Boolean, "0"),
)
