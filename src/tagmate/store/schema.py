"""The tables that every feature shares. Times are Unix seconds; JSON is stored as text."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    true,
)

metadata = MetaData()


def required(name: str, kind: Any, default: str | None = None) -> Column[Any]:
    return Column(name, kind, nullable=False, server_default=default)


def serial() -> Column[int]:
    return Column("id", Integer, primary_key=True)


def reference(name: str, table: str, *, nullable: bool = False) -> Column[int]:
    return Column(name, Integer, ForeignKey(f"{table}.id"), nullable=nullable)


channels = Table(
    "channels",
    metadata,
    serial(),
    required("platform", Text),
    required("workspace", Text),
    required("key", Text),  # The platform's id.
    required("name", Text),
    required("kind", Text),
    required("shared", Boolean),
    Column("apart", Boolean),  # Overrides `shared`: the last run found guests, or was let inherit.
    Column("told_apart", Boolean),
    required("joined", Boolean),
    required("heard_since", Double),  # What was said before this, we may never have heard.
    required("parent", Text, ""),  # The key of the channel that a private thread is in,
    Column("paid_by", Integer),  # and that channel's id.
    UniqueConstraint("platform", "workspace", "key"),
)

messages = Table(
    "messages",
    metadata,
    serial(),
    reference("channel_id", "channels"),
    required("key", Text),  # The platform's id.
    required("thread", Text),
    required("author_id", Text),
    required("author_name", Text),
    required("author_role", Integer),
    required("text", Text),
    Column("files", Text),
    required("at", Double),
    required("edited_at", Double, "0"),
    required("addressed", Boolean, "0"),
    # It was read from history, so intake has yet to decide whether it starts a run.
    required("unjudged", Boolean, "0"),
    # The row stays, emptied, so that a late redelivery can't bring the message back.
    required("deleted", Boolean, "0"),
    Column("run_id", Integer),  # Of the teammate's own replies.
    UniqueConstraint("channel_id", "key"),
    Index("messages_by_time", "channel_id", "at"),
    Index("messages_by_thread", "channel_id", "thread", "at"),
    Index("messages_by_arrival", "channel_id", "id"),
    sqlite_autoincrement=True,
)
Index("messages_by_run", messages.c.run_id, sqlite_where=messages.c.run_id.is_not(None))
Index(
    "messages_deleted",
    messages.c.channel_id,
    messages.c.at,
    sqlite_where=messages.c.deleted == true(),
)

conversations = Table(
    "conversations",
    metadata,
    serial(),
    reference("channel_id", "channels"),
    required("thread", Text),
    required("lane", Text),  # Empty for the thread's talk; other work runs beside it.
    required("muted", Boolean, "0"),
    required("replied_at", Double, "0"),
    required("epoch", Integer, "0"),  # Entries up to this id belong to an earlier start.
    required("floor", Double, "0"),  # Messages before this time are not shown.
    UniqueConstraint("channel_id", "thread", "lane"),
)

runs = Table(
    "runs",
    metadata,
    serial(),
    required("key", Text),  # Random, so that it can mark posts and buttons.
    reference("channel_id", "channels"),
    reference("conversation_id", "conversations"),
    required("kind", Text),
    required("state", Text),
    required("requester_id", Text),
    required("requester_name", Text),
    required("requester_role", Integer),
    required("timezone", Text),
    Column("message_id", Integer),
    required("instruction", Text),
    Column("parent_id", Integer),
    required("marks", Text),
    Column("owner", Text),  # The process that works on it.
    required("asked_at", Double),
    Column("wake_at", Double),
    Column("ended_at", Double),
    required("worked", Double, "0"),
    required("restarts", Integer, "0"),
    required("replies", Integer, "0"),  # Messages it has closed; an approval request is one.
    Column("result", Text),  # A sub-task's report, why the run failed, or why it sleeps.
    required("followed", Boolean, "0"),  # Its report was read, or its Retry was used.
    required("erased", Boolean, "0"),  # Nothing that it read or wrote is kept.
    UniqueConstraint("key"),
    Index("runs_by_conversation", "conversation_id", "state"),
    Index("runs_by_state", "state"),
    Index("runs_by_parent", "parent_id"),
    Index("runs_by_message", "message_id"),
    Index("runs_by_channel", "channel_id", "ended_at"),
    Index("runs_by_arrival", "channel_id", "id"),
    Index("runs_by_requester", "requester_id", "requester_name"),
    sqlite_autoincrement=True,
)

entries = Table(
    "entries",
    metadata,
    serial(),
    reference("conversation_id", "conversations"),
    reference("run_id", "runs"),
    required("kind", Text),
    required("body", Text),
    required("at", Double),
    Index("entries_by_conversation", "conversation_id", "id"),
    sqlite_autoincrement=True,
)

entry_sources = Table(
    "entry_sources",
    metadata,
    Column("message_id", Integer, primary_key=True),
    Column("entry_id", Integer, primary_key=True),
)

approvals = Table(
    "approvals",
    metadata,
    serial(),
    required("key", Text),
    reference("run_id", "runs"),
    required("slot", Text),  # Which call of which response.
    required("tool", Text),
    required("arguments", Text),
    required("reason", Text),
    required("notice", Text),  # The outbox key of its message in the thread.
    required("state", Text),
    required("expires_at", Double),
    Column("decided_by", Text),
    UniqueConstraint("key"),
    UniqueConstraint("run_id", "slot"),
)

outbox = Table(
    "outbox",
    metadata,
    Column("key", Text, primary_key=True),
    reference("channel_id", "channels"),
    required("thread", Text),
    Column("run_id", Integer),
    Column("body", Text),  # What should stand there; null once it does.
    required("version", Integer),
    required("sent", Text, "[]"),  # The platform's id of each part.
    required("created_at", Double),
    Column("error", Text),
)
Index("outbox_pending", outbox.c.created_at, sqlite_where=outbox.c.body.is_not(None))

usage = Table(
    "usage",
    metadata,
    serial(),
    reference("channel_id", "channels"),
    reference("run_id", "runs", nullable=True),  # Embeddings belong to no run.
    required("requester_id", Text),
    required("purpose", Text),
    required("model", Text),
    required("at", Double),
    Column("held", Integer),  # The reservation; null once settled.
    required("input", Integer),
    required("output", Integer, "0"),
    required("cache_read", Integer, "0"),
    required("cache_write", Integer, "0"),
    Column("cost", Double),
    required("estimated", Boolean, "1"),
    Column("thinking", Text),
    Column("claim", Text),  # While held: all that is needed to settle it after a crash.
    Index("usage_by_run", "run_id"),
    Index("usage_by_channel", "channel_id", "at"),
)
Index("usage_open", usage.c.id, sqlite_where=usage.c.held.is_not(None))

spend = Table(
    "spend",
    metadata,
    Column("account", Text, primary_key=True),  # Such as "2027-01-02:channel:7".
    required("used", BigInteger),
    required("held", BigInteger),
    required("granted", BigInteger, "0"),
    required("warned", BigInteger, "0"),  # The limit that the last warning was about.
    # The same for money, in billionths of a dollar.
    *(required(f"cost_{name}", BigInteger, "0") for name in ("used", "held", "granted", "warned")),
    sqlite_with_rowid=False,
)

# Settled usage, added up as it comes, so that reports never read `usage`.
usage_days = Table(
    "usage_days",
    metadata,
    Column("day", Text, primary_key=True),
    Column("channel_id", Integer, primary_key=True),
    Column("requester_id", Text, primary_key=True),
    Column("model", Text, primary_key=True),
    Column("purpose", Text, primary_key=True),
    *(required(name, BigInteger) for name in ("input", "output", "cache_read", "cache_write")),
    required("cost", BigInteger),  # In billionths of a dollar.
    *(required(name, Integer) for name in ("requests", "unpriced", "estimated")),
    Column("run_id", Integer),  # The latest, which knows the requester's name.
    sqlite_with_rowid=False,
)

# Runs that have stopped at a cap.
cap_waits = Table(
    "cap_waits",
    metadata,
    Column("run_id", Integer, ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
    required("cap", Text),
    required("words", Text),  # Such as "$5.00 a day".
    required("notice", Text),  # The outbox key of its message in the thread.
    required("needed", BigInteger),
    required("offer", BigInteger),  # What its button grants.
    required("until", Double),
)

run_summaries = Table(
    "run_summaries",
    metadata,
    Column("run_id", Integer, ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
    Column("text", Text),  # Null while it is wanted, and empty if none could be written.
)

audit = Table(
    "audit",
    metadata,
    serial(),
    required("at", Double),
    Column("channel_id", Integer),
    Column("run_id", Integer),
    required("actor", Text),
    required("action", Text),
    Column("detail", Text),  # This and its salt are null once erased.
    Column("salt", LargeBinary),
    required("digest", LargeBinary),
    required("hash", LargeBinary),
    # Each holds the other filters too, so that a search reads only the rows that it returns.
    Index("audit_by_channel", "channel_id", "id", "actor", "action"),
    Index("audit_by_actor", "actor", "id", "action", "channel_id"),
    Index("audit_by_action", "action", "id", "channel_id", "actor"),
    Index("audit_by_run", "run_id"),
    Index("audit_by_time", "at"),
)

# Files as the audit record last saw them, to tell what an edit changed.
seen_files = Table(
    "seen_files",
    metadata,
    Column("folder", Text, primary_key=True),  # Empty for the installation's own.
    Column("name", Text, primary_key=True),
    required("digest", Text),
    required("text", Text),
)

timers = Table(
    "timers",
    metadata,
    Column("job", Text, primary_key=True),
    Column("channel_id", Integer, ForeignKey("channels.id"), primary_key=True),
    Column("key", Text, primary_key=True),
    required("at", Double),
    Index("timers_by_time", "at"),
)

cursors = Table(
    "cursors",
    metadata,
    Column("platform", Text, primary_key=True),
    required("first_start", Double),
    required("heard_until", Double),
    required("restored_at", Double, "0"),  # What was asked before may have been answered already.
)

# What must not be stored again, whether or not we ever had it.
tombstones = Table(
    "tombstones",
    metadata,
    serial(),
    required("cause", Text),
    reference("channel_id", "channels", nullable=True),  # Null for every channel.
    required("platform", Text),  # This and the person's id are empty for everyone.
    required("person", Text),
    required("since", Double),
    required("until", Double),
    required("owed", Boolean),  # Some of what it covers may be stored still.
    Index("tombstones_by_person", "person", "channel_id"),
)

# Erasures whose echoes and bytes are yet to be swept away.
traces = Table(
    "erasure_traces",
    metadata,
    serial(),
    required("channel_id", Integer),
    required("at", Double),
    required("said_at", Double),  # Of the oldest thing erased.
    Column("words", LargeBinary),  # Their hashes, in order, until their echoes are gone.
    sqlite_autoincrement=True,
)

pairings = Table(
    "pairings",
    metadata,
    Column("platform", Text, primary_key=True),
    Column("unit", Text, primary_key=True),  # A workspace's id, or a channel's.
    required("name", Text),
    Column("code", Text),  # Null once it is paired.
    required("at", Double),  # When the code was made, or else when it was paired.
)

# Who can take part in local channels.
local_people = Table(
    "local_people",
    metadata,
    Column("id", Text, primary_key=True),
    required("name", Text),
    required("timezone", Text),
    required("origin", Text),  # "shell", "invited" or "oidc".
    required("role", Integer),
    required("seen_at", Double),  # When they last signed in, or 0.
)

# What a chat platform would keep of our posts beside their text: buttons, a footer, a file.
# Also each person's last private note in a thread.
local_posts = Table(
    "local_posts",
    metadata,
    Column("key", Text, primary_key=True),
    reference("channel_id", "channels"),
    required("thread", Text),
    required("body", Text),
    required("at", Double),
    Index("local_posts_by_thread", "channel_id", "thread", "at"),
)

console_sessions = Table(
    "console_sessions",
    metadata,
    Column("digest", Text, primary_key=True),  # Of its secret, which is not kept.
    required("kind", Text),  # A one-time "link", or the "session" that it became.
    *(required(name, Text) for name in ("platform", "workspace", "person_id", "name")),
    required("expires_at", Double),
)

api_tokens = Table(
    "api_tokens",
    metadata,
    serial(),
    required("digest", Text),  # Of its secret, which is not kept.
    required("label", Text),
    required("permissions", Text),
    *(required(name, Text) for name in ("platform", "workspace", "person_id", "name")),
    Column("channels", Text),  # Their ids. Null is all that its owner has.
    required("expires_at", Double),
    required("used_at", Double),
    UniqueConstraint("digest"),
    sqlite_autoincrement=True,
)
