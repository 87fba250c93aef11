"""The hub's tables. What is said is in `messages`. An empty project means global."""

from sqlalchemy import (
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    Table,
    Text,
    UniqueConstraint,
)

from tagmate.store.schema import metadata, required, serial


def _key(name: str, target: str) -> Column[int]:
    return Column(name, Integer, ForeignKey(target, ondelete="CASCADE"), primary_key=True)


projects = Table(
    "hub_projects",
    metadata,
    Column("id", Text, primary_key=True),
    required("name", Text),
    required("path", Text),
    UniqueConstraint("name"),
)

# The source's agents can reach the target. A link both ways is two rows.
links = Table(
    "hub_links",
    metadata,
    Column("source", Text, primary_key=True),
    Column("target", Text, primary_key=True),
)

agents = Table(
    "hub_agents",
    metadata,
    serial(),
    required("project", Text),
    required("name", Text),
    required("handle", Text),  # name@project, or name@global.
    required("profile", Text),
    required("file", Text),  # Empty if it has none.
    required("problem", Text),  # What is wrong with the file.
    required("retired", Boolean),  # The file is gone.
    UniqueConstraint("project", "name"),
)

# What the hub knows of a row of `channels`: a channel, a DM or one agent's notes.
rooms = Table(
    "hub_rooms",
    metadata,
    _key("channel_id", "channels.id"),
    required("kind", Text),
    required("project", Text),
    required("peer", Text),  # A DM's other project; otherwise the same as `project`.
    required("name", Text),  # Of a DM, both handles joined by "+"; of notes, their owner's.
    required("label", Text),  # The project's name, or "global".
    required("description", Text),
    required("is_default", Boolean),
    required("archived", Boolean),
    UniqueConstraint("kind", "project", "name", "peer"),
)

members = Table(
    "hub_members",
    metadata,
    _key("agent_id", "hub_agents.id"),
    _key("channel_id", "hub_rooms.channel_id"),
    required("read_to", Integer),  # A message's id.
    required("told_to", Integer),  # The last message that a hook has mentioned.
    Index("hub_members_by_channel", "channel_id"),
)

# Only for messages that have any.
details = Table(
    "hub_details",
    metadata,
    _key("message_id", "messages.id"),
    required("metadata", Text),
    required("tags", Text),  # Such as ",api,bug,".
    required("session", Text),
)

tokens = Table(
    "hub_tokens",
    metadata,
    serial(),
    required("digest", Text),
    required("project", Text),
    required("agent", Text),  # Empty if it is for any of the project's agents.
    required("created_at", Double),
    UniqueConstraint("digest"),
    sqlite_autoincrement=True,
)

# A hub channel, and the chat channel where people take part in it.
bridges = Table(
    "hub_bridges",
    metadata,
    _key("channel_id", "hub_rooms.channel_id"),
    Column("chat_id", Integer, ForeignKey("channels.id"), nullable=False),
    required("everything", Boolean),  # Not only replies, and messages that name an agent.
    required("since", Double),
    UniqueConstraint("chat_id"),
)

# Hub messages that are yet to be shown in chat or, once erased, to be taken down there.
outgoing = Table(
    "hub_outgoing",
    metadata,
    _key("message_id", "messages.id"),
    Column("chat_id", Integer, ForeignKey("channels.id"), nullable=False),
    required("question", Boolean),  # An agent waits for the answer, so it goes first.
)

# The same words on both sides of a bridge. A long hub message is several in chat.
twins = Table(
    "hub_twins",
    metadata,
    _key("chat_message_id", "messages.id"),
    _key("message_id", "messages.id"),
    required("inbound", Boolean),  # The one in chat is the original.
    Index("hub_twins_by_message", "message_id"),
)

# By the channel where a project's learnings are announced.
digests = Table(
    "hub_digests",
    metadata,
    _key("channel_id", "hub_rooms.channel_id"),
    required("hours", Double),  # Between two digests; 0 if it has no schedule.
    required("read_to", Integer),  # A note's id.
)

# The notes that a learning, or its announcement, was drawn from.
sources = Table(
    "hub_sources",
    metadata,
    _key("message_id", "messages.id"),
    _key("source_id", "messages.id"),
    Index("hub_sources_by_source", "source_id"),
)
