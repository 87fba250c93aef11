"""A Slack export: lists of people and conversations, and a folder of days for each."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Literal

from tagmate.core.chat import Channel, Deletion, Message, Person, Place, Role
from tagmate.core.errors import TagmateError
from tagmate.importers.archive import Archive
from tagmate.importers.storing import Found
from tagmate.importers.stream import Damaged, JsonStream
from tagmate.platforms.shapes import Json, first, record, seconds, string
from tagmate.platforms.slack import parts, reading

CHANNEL_ID = re.compile(r"[A-Z0-9][A-Za-z0-9_-]{0,79}")

_LISTS: dict[str, Literal["public", "private", "dm"]] = {
    "channels.json": "public",
    "groups.json": "private",
    "mpims.json": "private",
    "dms.json": "dm",
}
_DAY = re.compile(r"\d{4}-\d\d-\d\d.*")
_SPOKEN = (*parts.SPOKEN, "reply_broadcast", "file_comment")  # Older exports have these too.


def read(archive: Archive, env: Mapping[str, str]) -> Iterator[Found]:
    export = _Export(archive)
    days: dict[str, list[str]] = defaultdict(list)
    folders: dict[str, dict[str, Channel]] = defaultdict(dict)
    listed = False
    for name in sorted(archive.members):
        base = name.rpartition("/")[2]
        root = name.removesuffix(base)
        if "__uploads/" in root:  # Files that people shared, which could pose as anything.
            continue
        if base.lower() in ("users.json", "org_users.json"):
            export.read_people(name)
        elif kind := _LISTS.get(base.lower()):
            listed = True
            for channel in export.read_channels(name, kind):
                yield channel
                for folder in filter(None, (channel.name, channel.id)):
                    folders[f"{root}{folder}/".lower()][channel.id] = channel
        elif _DAY.fullmatch(base):
            days[root].append(name)
    if not listed:
        raise TagmateError(f"{archive.path} is not a Slack export: it has no channels.json.")
    for folder, names in days.items():
        # Guessing whose messages these are could put private ones in a public channel.
        if len(owners := folders[folder.lower()]) == 1:
            (channel,) = owners.values()
            for name in names:
                yield from archive.read(name, partial(export.read_day, channel))
        elif folder.rstrip("/").rpartition("/")[2].startswith(("FC:", "FC_")):
            archive.report.note(f"Left out {folder}: comments on a canvas or list.")
        else:
            count = "several conversations" if owners else "no conversation"
            archive.report.problems.append(f"{folder}: the export lists {count} of this name.")


class _Export:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._people: dict[str, Person] = {}
        self._names: dict[str, str] = {}  # Of people, and of channels that anyone may know of.

    def read_people(self, name: str) -> None:
        for user in self._archive.read(name, JsonStream.records):
            if key := string(user.get("id")):
                self._names[key] = parts.name_of(user) or key
                self._people[key] = Person(key, self._names[key], _role(user))

    def read_channels(
        self, name: str, kind: Literal["public", "private", "dm"]
    ) -> Iterator[Channel]:
        for number, info in enumerate(self._archive.read(name, JsonStream.records), 1):
            if not CHANNEL_ID.fullmatch(key := string(info.get("id"))):
                self._archive.report.problems.append(f"{name}: entry {number} has no usable id.")
                continue
            title = unicodedata.normalize("NFC", string(info.get("name")))
            hidden = kind == "public" and any(map(info.get, ("is_private", "is_mpim", "is_im")))
            if kind == "public" and not hidden:
                self._names[key] = title
            shared = bool(info.get("is_ext_shared"))
            # An export doesn't say for sure whose it is. The first connection will.
            yield Channel("slack", "", key, title, "private" if hidden else kind, shared)

    def read_day(self, channel: Channel, stream: JsonStream) -> Iterator[Found]:
        undated = 0
        for raw in stream.records():
            if (subtype := string(raw.get("subtype"))) not in _SPOKEN:
                if seconds(ts := _deleted(raw, subtype)):
                    yield Deletion(channel, ts)
            elif at := seconds(raw.get("ts")):
                yield self._message(channel, raw, at)
            else:
                undated += 1
        if undated:
            raise Damaged(f"{undated:,} of its messages have no readable ts")

    def _message(self, channel: Channel, raw: Json, at: float) -> Message:
        if "file" in raw:
            raw = {"files": [raw["file"]], "user": record(raw.get("comment")).get("user")} | raw
        text = reading.markup(raw)
        if "<" in text or "&" in text:
            text = reading.readable(text, self._names)
        files = parts.shared_files(raw) if "files" in raw or "attachments" in raw else ()
        thread = parts.conversation(channel, raw["ts"], string(raw.get("thread_ts")), agents=False)
        return Message(
            Place(channel, thread),
            raw["ts"],
            parts.app_author(raw) or self._person(raw),
            text,
            at,
            edited_at=parts.edited_at(raw) if "edited" in raw else 0,
            files=tuple(map(parts.file_from, files)),
        )

    def _person(self, raw: Json) -> Person:
        key = first(raw, "user")
        if person := self._people.get(key):
            return person
        name = parts.name_of({"profile": raw.get("user_profile")}) or key or "unknown"
        return Person(key, name, Role.BOT if key == "USLACKBOT" else Role.OUTSIDER)


def _deleted(raw: Json, subtype: str) -> str:
    """The message that this entry says is gone, if any."""
    if subtype == "message_deleted":
        return first(raw, "deleted_ts", "original_ts") or first(record(raw.get("original")), "ts")
    return first(raw, "ts") if subtype == "tombstone" else ""


def _role(user: Json) -> Role:
    if user.get("is_bot") or user.get("is_workflow_bot") or user["id"] == "USLACKBOT":
        return Role.BOT
    if user.get("is_stranger"):
        return Role.OUTSIDER
    guest = user.get("is_restricted") or user.get("is_ultra_restricted")
    return Role.GUEST if guest else Role.MEMBER
