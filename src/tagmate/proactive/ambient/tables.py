"""Ambient mode's tables."""

from sqlalchemy import Boolean, Column, Double, Index, Integer, Table, Text

from tagmate.store.schema import metadata, required, serial

# Stages. The first two are also the names of a job and of a kind of run.
AMBIENT, HEARTBEAT, ACTIVITY = "ambient", "heartbeat", "activity"
TASK = "ambient_task"
KINDS = (AMBIENT, HEARTBEAT, TASK)

watched = Table(
    "ambient_watched",
    metadata,
    Column("message_id", Integer, primary_key=True),
    Column("stage", Text, primary_key=True),
    required("channel_id", Integer),
    required("matter", Text),
    required("zone", Text),  # Its author's.
    required("due", Double),
    Column("deadline", Double),
    Column("run_id", Integer),  # The run that is asking the model about it.
    Index("ambient_watched_by_channel", "channel_id", "stage", "due"),
)

decisions = Table(
    "ambient_decisions",
    metadata,
    serial(),
    required("channel_id", Integer),
    required("at", Double),
    Column("message_id", Integer),  # Null when it is about recent activity as a whole.
    required("stage", Text),
    required("matter", Text),
    required("action", Text),
    required("reason", Text),
    required("text", Text),  # What it said, or would have.
    required("dry", Boolean),
    # The row stays, emptied, so that deleting a message lifts no limit.
    required("erased", Boolean, "0"),
    Column("run_id", Integer),
    Column("task_id", Integer),
    Column("post", Text),  # Its key in the outbox.
    Index("ambient_decisions_by_channel", "channel_id", "at"),
    Index("ambient_decisions_by_message", "message_id"),
    Index("ambient_decisions_by_run", "run_id"),
    sqlite_autoincrement=True,
)

# The messages that the model read in a run, and so may repeat in a reason.
sources = Table(
    "ambient_sources",
    metadata,
    Column("message_id", Integer, primary_key=True),
    Column("run_id", Integer, primary_key=True),
    Index("ambient_sources_by_run", "run_id"),
)

reactions = Table(
    "ambient_reactions",
    metadata,
    Column("decision_id", Integer, primary_key=True),
    Column("person_id", Text, primary_key=True),
    Column("emoji", Text, primary_key=True),
)
