"""Telegram Desktop's `result.json`: one chat, or a whole account."""

import re
from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import chain, islice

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
from tagmate.importers.rows import EXPORTED
from tagmate.importers.storing import Found
from tagmate.importers.stream import Damaged, JsonStream
from tagmate.platforms.shapes import Json, clean_name, first, quoted, record, records, string

MOST_DEPTH = 20

_HEAD = ("name", "type", "id")
_SENDER = re.compile(r"(user|chat|channel)([0-9]{1,18})")
_LARGE = ("public_supergroup", "private_supergroup", "public_channel", "private_channel")
_INLINE = ("text", "title", "caption", "summary")
_STACKED = ("blocks", "items", "rows", "cells")


def read(archive: Archive, env: Mapping[str, str]) -> Iterator[Found]:
    results = [n for n in archive.members if n.rpartition("/")[2].lower() == "result.json"]
    folders = {name[: -len("result.json")] for name in results}
    # One that lies below another is a file that someone sent, and could pose as any chat.
    names = [n for n in results if sum(map(n.startswith, folders)) == 1]
    if not names and len(archive.members) != 1:
        raise TagmateError(
            f"{archive.path} has no result.json. "
            "In Telegram Desktop, export in the format Machine-readable JSON."
        )
    bot = env.get("TELEGRAM_BOT_TOKEN", "").strip().partition(":")[0]
    for name in sorted(names or archive.members):
        yield from archive.read(name, partial(_read_file, bot))


def _read_file(bot: str, stream: JsonStream) -> Iterator[Found]:
    faults: list[str] = []
    empty = True
    for found in _read_chats(stream, bot, faults, top=True):
        empty = False
        yield found
    if empty and not faults:
        raise Damaged("not from Telegram Desktop, or it holds no chat")
    raise_any(faults)


def _read_chats(stream: JsonStream, bot: str, faults: list[str], top: bool) -> Iterator[Found]:
    head: Json = {}
    for key in stream.keys():  # noqa: SIM118
        if key == "messages" and len(head) < len(_HEAD):  # A tool may have sorted the keys.
            with suppress(Damaged):  # It is reported when it is reached.
                head |= stream.later(_HEAD)
        if key in _HEAD:
            head[key] = stream.value()
        elif key == "messages" and number(head.get("id")) and first(head, "type"):
            entries = stream.records()
            opening = list(islice(entries, 50 if number(head["id"]) == bot else 0))
            chat = _Chat(_channel(head, opening), numbered=head["type"].lower() in _LARGE)
            yield chat.channel
            yield from each_message(chain(opening, entries), chat.message, faults)
        elif key in ("chats", "left_chats") and top:
            for inner in stream.keys():  # noqa: SIM118
                if inner != "list":
                    stream.skip()
                    continue
                for _ in stream.positions():
                    yield from _read_chats(stream, bot, faults, top=False)
        else:
            if key == "messages":
                faults.append("a list of messages comes without its chat's type and id")
            stream.skip()


def _bot_api_id(kind: str, bare: int) -> str:
    if bare < 0 or kind == "user":
        return str(bare)
    return str(-bare if kind == "chat" else -(10**12) - bare)


def _channel(head: Json, opening: list[Json]) -> Channel:
    """`opening` is how a chat with the teammate's own bot begins."""
    kind, bare, name = head["type"].lower(), int(number(head["id"])), first(head, "name")
    if kind in _LARGE:
        key, public = _bot_api_id("channel", bare), kind.startswith("public")
        return Channel("telegram", "", key, name, "public" if public else "private")
    if kind == "private_group":
        return Channel("telegram", "", _bot_api_id("chat", bare), name)
    for person in map(_person, opening):
        if person.id not in ("", str(bare)):
            return Channel("telegram", "", person.id, person.name, "dm")
    # The id is the other person's, which to the bot means its own chat with them.
    return Channel("telegram", "", f"{EXPORTED}{bare}", name, "dm")


class _Chat:
    def __init__(self, channel: Channel, numbered: bool) -> None:
        self.channel = channel
        self._numbered = numbered  # Every member sees the same message ids.
        self._ids, self._topics = array("q"), array("q")  # Of the messages in topics, in order.
        self._second = 0.0
        self._in_second: Counter[str] = Counter()

    def message(self, raw: Json) -> Message | None:
        if not (digits := number(raw.get("id"))) or len(digits) > 18:
            raise Unreadable("id")
        topic = self._topic(int(digits), raw)
        if raw.get("type") == "service":
            return None
        if not (at := moment(raw.get("date_unixtime"))):
            raise Unreadable("date_unixtime. Export it again with a current Telegram Desktop")
        author, text, files = _person(raw), _text(raw), _files(raw)
        # Negative ids are from before a group became a supergroup.
        key = digits if self._numbered and int(digits) > 0 else self._own_key(at, author)
        if not (text or files):
            return None
        place = Place(self.channel, str(topic) if topic else "")
        edited_at = moment(raw.get("edited_unixtime"))
        return Message(place, key, author, text, at, edited_at=edited_at, files=files)

    def _own_key(self, at: float, author: Person) -> str:
        """In small groups each account counts messages for itself, the bot too."""
        if at != self._second:
            self._second = at
            self._in_second.clear()
        self._in_second[author.id] += 1
        return f"{EXPORTED}{at:.0f}-{author.id}-{self._in_second[author.id]}"

    def _topic(self, key: int, raw: Json) -> int:
        """A message in a topic replies to the topic's creation, or to another message in it."""
        topic = key if raw.get("action") == "topic_created" else 0
        if not topic and self._ids and "reply_to_peer_id" not in raw:
            parent = int(number(raw.get("reply_to_message_id")) or 0)
            at = bisect_left(self._ids, parent)
            topic = self._topics[at] if at < len(self._ids) and self._ids[at] == parent else 0
        if topic and not (self._ids and self._ids[-1] >= key):
            self._ids.append(key)
            self._topics.append(topic)
        return topic


def _person(raw: Json) -> Person:
    sender = _SENDER.fullmatch(first(raw, "from_id"))
    key = _bot_api_id(sender[1], int(sender[2])) if sender else ""
    return Person(key, clean_name(first(raw, "from")) or "Deleted account", Role.MEMBER)


def _text(raw: Json) -> str:
    text = _words(raw.get("text")) or _words(raw.get("rich_message"))
    if poll := record(raw.get("poll")):
        options = (f"- {_words(answer)}" for answer in records(poll.get("answers")))
        text = "\n".join((f"Poll: {_words(poll.get('question'))}", *options))
    if "forwarded_from" in raw and text:
        return quoted(f"Forwarded from {first(raw, 'forwarded_from') or 'another chat'}:", text)
    return text or first(raw, "sticker_emoji")


def _words(node: object, depth: int = 0) -> str:
    """Text, a list of pieces of it, or a tree of blocks, as Markdown."""
    if depth > MOST_DEPTH or not isinstance(node, list | dict):
        return string(node)
    if isinstance(node, list):
        return "".join(_words(piece, depth + 1) for piece in node)
    parts = [node.get(name) for name in _INLINE]
    for name in _STACKED:
        parts += inner if isinstance(inner := node.get(name), list) else []
    text = "\n".join(filter(None, (_words(part, depth + 1) for part in parts)))
    match node.get("type"):
        case "text_link" if url := first(node, "href"):
            return f"[{text}]({url})"
        case "mention_name" if user := number(node.get("user_id")):
            return f"<@{user}|{clean_name(text)}>"
        case "code":
            return f"`{text}`"
        case "pre":
            return f"\n```\n{text}\n```\n"
        case "strikethrough":
            return f"~~{text}~~"
    return text


def _files(raw: Json) -> tuple[File, ...]:
    """Only their names: an export has no id by which the bot could fetch them."""
    if "photo" in raw:
        return (File("", "photo.jpg", "image/jpeg", size(raw.get("photo_file_size"))),)
    if "file" not in raw or raw.get("media_type") == "sticker":
        return ()
    saved = "" if (path := first(raw, "file")).startswith("(") else path.rpartition("/")[2]
    name = first(raw, "file_name") or saved or first(raw, "media_type") or "file"
    return (File("", name, first(raw, "mime_type"), size(raw.get("file_size"))),)
