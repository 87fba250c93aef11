"""What a Slack message says of itself, with no look-up: the same in events and in exports."""

from tagmate.core.chat import Channel, File, Person, Role
from tagmate.platforms.shapes import (
    Json,
    amount,
    clean_name,
    first,
    record,
    records,
    seconds,
    string,
)
from tagmate.platforms.slack import reading

MOST_FILES = 50
SPOKEN = ("", "file_share", "thread_broadcast", "me_message", "bot_message")


def conversation(channel: Channel, ts: str, thread_ts: str, agents: bool) -> str:
    """The thread that a message belongs to. Without Agents, a DM is one flowing chat."""
    if thread_ts and thread_ts != ts:
        return thread_ts
    return "" if channel.kind == "dm" and not agents else ts


def edited_at(message: Json) -> float:
    return seconds(record(message.get("edited")).get("ts"))


def shared_files(message: Json) -> list[Json]:
    found = {
        file["id"]: file
        for holder in (message, *reading.attachments(message))
        for file in records(holder.get("files"))
        if string(file.get("id")) and file.get("mode") != "tombstone"
    }
    return list(found.values())[:MOST_FILES]


def file_from(file: Json) -> File:
    name, size = first(file, "name", "title", "id"), int(amount(file.get("size")))
    return File(first(file, "id"), name, first(file, "mimetype"), size)


def name_of(user: Json) -> str:
    profile = record(user.get("profile"))
    name = first(profile, "display_name", "real_name") or first(user, "real_name", "name")
    return clean_name(name)


def app_author(message: Json) -> Person | None:
    """The author, if an app wrote the message."""
    if not (message.get("bot_id") or message.get("subtype") == "bot_message"):
        return None
    author = first(message, "user", "bot_id")
    name = first(message, "username") or first(record(message.get("bot_profile")), "name")
    return Person(author, clean_name(name) or author, Role.BOT)
