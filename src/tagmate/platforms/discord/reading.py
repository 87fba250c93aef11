"""The words and files of a Discord message."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime

from tagmate.core.chat import MENTION, File
from tagmate.platforms.discord.servers import Server
from tagmate.platforms.shapes import (
    Json,
    amount,
    clean_name,
    first,
    iso_time,
    quoted,
    record,
    records,
    whole,
)

MOST_DEPTH = 6

_EPOCH_MS = 1_420_070_400_000
_TAG = re.compile(
    r"<(?P<sign>@!?|@&|#)(?P<id>[0-9]{1,20})>"
    r"|<a?(?P<emoji>:\w{1,64}:)[0-9]{1,20}>"
    r"|<t:(?P<time>[0-9]{1,10})(?::[a-zA-Z])?>"
)


def time_of(snowflake: object) -> float:
    """Every id holds the time at which it was made."""
    return ((whole(snowflake) % 2**64 >> 22) + _EPOCH_MS) / 1000


def id_at(time: float) -> str:
    return str(max(0, int(time * 1000) - _EPOCH_MS) << 22)


def edited_at(raw: Json) -> float:
    return iso_time(first(raw, "edited_timestamp"))


def name_of(user: Json, member: Json) -> str:
    return clean_name(first(member, "nick") or first(user, "global_name", "username", "id"))


def own_words(raw: Json, server: Server | None, me: str) -> str:
    """The content, with Discord's tags as Tagmate's mentions or as a reader would see them."""
    text = first(raw, "content")
    if "<" not in text:
        return text
    mentioned = records(raw.get("mentions"))
    names = {first(user, "id"): name_of(user, record(user.get("member"))) for user in mentioned}

    def readable(tag: re.Match[str]) -> str:
        sign, id_ = tag["sign"], tag["id"]
        if not sign:
            return tag["emoji"] or _clock(int(tag["time"]))
        if sign == "#":
            room = server.rooms.get(id_) if server else None
            shown = server and room and server.channel(room).kind == "public"
            return f"#{room.name}" if room and shown else tag[0]
        if sign == "@&":
            name = clean_name(first(server.roles.get(id_, {}), "name")) if server else ""
            return f"<@{me}|{name}>" if server and server.is_my_role(id_) else f"@{name or 'role'}"
        return f"<@{id_}|{names[id_]}>" if id_ in names else f"<@{id_}>"

    return _TAG.sub(readable, text)


def extras(raw: Json, *, by_bot: bool) -> Iterator[str]:
    """What a message shows beside its content. A person's embeds are previews of web pages."""
    for forward in _forwards(raw):
        yield quoted("Forwarded:", first(forward, "content"), *embeds(forward), *_texts(forward))
    if by_bot:
        yield quoted(*embeds(raw), *_texts(raw))
    if poll := record(raw.get("poll")):
        answers = (record(answer.get("poll_media")) for answer in records(poll.get("answers")))
        question = first(record(poll.get("question")), "text")
        yield quoted(f"Poll: {question}", *(f"- {first(answer, 'text')}" for answer in answers))
    for sticker in records(raw.get("sticker_items")):
        yield f"[sticker: {clean_name(first(sticker, 'name'))}]"


def pointer(answered: Json) -> str:
    """Which message a reply means. A copy of its words would outlive its deletion."""
    name = name_of(record(answered.get("author")), {})
    return quoted(f"In reply to {name}'s message of {_clock(time_of(answered.get('id')))}")


def embeds(raw: Json) -> Iterator[str]:
    for embed in records(raw.get("embeds")):
        yield from (first(embed, name) for name in ("title", "url", "description"))
        for field in records(embed.get("fields")):
            yield f"{first(field, 'name')}: {first(field, 'value')}"
        yield first(record(embed.get("footer")), "text")


def attachments(raw: Json) -> list[Json]:
    return [item for part in (raw, *_forwards(raw)) for item in records(part.get("attachments"))]


def files_of(raw: Json) -> tuple[File, ...]:
    """An attachment's address is signed and expires, so a file is known by its message."""
    where = f"{first(raw, 'channel_id')}/{first(raw, 'id')}"
    return tuple(
        File(
            f"{where}/{first(item, 'id')}",
            first(item, "filename"),
            first(item, "content_type").partition(";")[0],
            int(amount(item.get("size"))),
        )
        for item in attachments(raw)
    )


def title_of(text: str) -> str:
    """A name for a thread. It outlasts its message, so nothing that could be a secret goes in."""
    words = (word.strip("*_~`|>#") for word in MENTION.sub(" ", text[:500]).split())
    plain = [
        word for word in words if re.fullmatch(r"(?:[^\W\d_]|['’，、-]){1,20}[.,?!:。？]?", word)
    ]
    return " ".join(plain[:8])[:100] or "Conversation"


def _forwards(raw: Json) -> list[Json]:
    return [record(snapshot.get("message")) for snapshot in records(raw.get("message_snapshots"))]


def _texts(parent: Json, depth: int = MOST_DEPTH) -> Iterator[str]:
    """Bots can build a whole message of components."""
    for component in records(parent.get("components")) if depth else ():
        yield first(component, "content")
        yield from _texts(component, depth - 1)


def _clock(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M} UTC"
