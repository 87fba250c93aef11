"""DiscordChatExporter's JSON: one file, or several parts, for each channel and each thread."""

import mimetypes
import re
from collections.abc import Iterator, Mapping
from functools import partial

from tagmate.core.chat import Channel, File, Message, Person, Place, Role
from tagmate.core.errors import TagmateError
from tagmate.importers.archive import Archive
from tagmate.importers.fields import (
    Unreadable,
    each_message,
    moment,
    number,
    raise_any,
    size,
)
from tagmate.importers.storing import Found
from tagmate.importers.stream import Damaged, JsonStream
from tagmate.platforms.discord.reading import embeds
from tagmate.platforms.shapes import Json, clean_name, first, quoted, record, records, string

# The exporter makes up a text for these. Other notices have none, and new kinds may be speech.
_NOTICE = re.compile(
    r"recipient(add|remove)|call|channel\w+|guildmemberjoin|threadcreated|pollresult", re.IGNORECASE
)
_HEAD = ("guild", "channel")
_OPEN_THREADS = ("guildpublicthread", "guildnewsthread")
_MENTION = re.compile(r"<@!?([0-9]+)>")


def read(archive: Archive, env: Mapping[str, str]) -> Iterator[Found]:
    # `--media` saves attachments in these folders, and one could pose as any channel.
    names = sorted(name for name in archive.members if "_files/" not in name.lower())
    if not names:
        raise TagmateError(f"{archive.path} has no .json file. Export with `--format Json`.")
    for name in names:
        yield from archive.read(name, _read_file)


def _read_file(stream: JsonStream) -> Iterator[Found]:
    head: Json = {}
    faults: list[str] = []
    place = None
    for key in stream.keys():  # noqa: SIM118
        if key in _HEAD:
            head[key] = stream.value()
        elif key == "messages":
            if len(head) < len(_HEAD):  # A tool may have changed the order of the keys.
                head |= stream.later(_HEAD)
            place = _place(record(head.get("guild")), record(head.get("channel")))
            yield place.channel
            parse = partial(_message, place, first(head["channel"], "name"))
            yield from each_message(stream.records(), parse, faults)
        else:
            stream.skip()
    if place is None:
        raise Damaged("not from DiscordChatExporter: it has no list of messages")
    raise_any(faults)


def _place(guild: Json, info: Json) -> Place:
    home, key, kind = number(guild.get("id")), number(info.get("id")), first(info, "type").lower()
    if not (home and key):
        raise Damaged("not from DiscordChatExporter: it has no guild and channel id")
    name, thread = first(info, "name"), ""
    # A private thread has fewer readers than its parent, so it stays a channel of its own.
    if kind in _OPEN_THREADS and (parent := number(info.get("categoryId"))):
        key, name, thread = parent, first(info, "category"), key
    # An export doesn't say who can see a channel.
    direct = kind == "directtextchat"
    parent = number(info.get("categoryId")) if kind == "guildprivatethread" else ""
    where = "discord", "" if home == "0" else home, key
    channel = Channel(*where, name, "dm" if direct else "private", parent=parent)
    return Place(channel, thread)


def _message(place: Place, title: str, raw: Json) -> Message | None:
    if _NOTICE.fullmatch(first(raw, "type")):
        return None
    if not (key := number(raw.get("id"))):
        raise Unreadable("id")
    if not (at := moment(raw.get("timestamp"))):
        raise Unreadable("timestamp (such as 2024-01-31T09:30:00+00:00)")
    author, forward = _person(record(raw.get("author"))), record(raw.get("forwardedMessage"))
    lines = [title if key == place.thread else "", _content(raw)]  # A forum post has a title.
    if forward:
        lines.append(quoted("Forwarded:", first(forward, "content"), *embeds(forward)))
    if author.role is Role.BOT:  # A person's embeds are previews of web pages.
        lines.append(quoted(*embeds(raw)))
    files = tuple(map(_file, records(raw.get("attachments")) + records(forward.get("attachments"))))
    if not (any(lines) or files):
        return None
    if not place.thread and place.channel.workspace:
        place = Place(place.channel, key)  # A thread that it starts has the same id.
    text, edited_at = "\n".join(filter(None, lines)), moment(raw.get("timestampEdited"))
    return Message(place, key, author, text, at, edited_at=edited_at, files=files)


def _person(user: Json) -> Person:
    key = number(user.get("id"))
    name = clean_name(first(user, "nickname", "name")) or key or "unknown"
    return Person(key, name, Role.BOT if user.get("isBot") is True else Role.MEMBER)


def _content(raw: Json) -> str:
    if "<@" not in (text := string(raw.get("content"))):
        return text
    names = {person.id: person.name for person in map(_person, records(raw.get("mentions")))}
    return _MENTION.sub(lambda m: f"<@{m[1]}|{names[m[1]]}>" if m[1] in names else m[0], text)


def _file(raw: Json) -> File:
    """Without its address, which is signed."""
    name = first(raw, "fileName")
    media_type = mimetypes.guess_type(f"file.{name.rpartition('.')[2]}")[0] or ""
    return File(number(raw.get("id")), name, media_type, size(raw.get("fileSizeBytes")))
