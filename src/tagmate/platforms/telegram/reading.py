"""What a Telegram message says, as Markdown and files."""

import mimetypes

from tagmate.core.chat import File
from tagmate.platforms.shapes import Json, amount, array, clean_name, first, record, records, string
from tagmate.platforms.telegram.api import Identity
from tagmate.platforms.telegram.ids import name_of

MOST_DEPTH = 20

_MEDIA = {
    "document": "",
    "audio": "audio/mpeg",
    "video": "video/mp4",
    "video_note": "video/mp4",
    "voice": "audio/ogg",
    "photo": "image/jpeg",
}
_MARKS = {"code": "`", "strikethrough": "~~"}


def written(raw: Json, me: Identity) -> tuple[str, bool]:
    """Its text or caption, and whether that mentions the bot."""
    text = first(raw, "text", "caption")
    entities = records(raw.get("entities") or raw.get("caption_entities"))
    if not entities:
        return text, False
    wide, pieces, at, mentioned = text.encode("utf-16-le"), [], 0, False
    quotes = [_span(entity) for entity in entities if "blockquote" in first(entity, "type")]
    for entity in sorted(entities, key=_span):
        start, end = _span(entity)
        words = wide[start:end].decode("utf-16-le", "replace")
        if start >= at and (marked := _marked(entity, words, me)) is not None:
            pieces += [wide[at:start].decode("utf-16-le", "replace"), marked]
            at = end
            quoting = any(low <= start < high for low, high in quotes)
            mentioned |= marked.startswith(f"<@{me.id}|") and not quoting
    return "".join(pieces) + wide[at:].decode("utf-16-le", "replace"), mentioned


def _span(entity: Json) -> tuple[int, int]:
    """In bytes of UTF-16."""
    return entity["offset"] * 2, (entity["offset"] + entity["length"]) * 2


def _marked(entity: Json, words: str, me: Identity) -> str | None:
    match kind := first(entity, "type"):
        case "mention" if words[1:].lower() == me.username.lower():
            return f"<@{me.id}|{me.username}>"
        case "text_mention":
            return f"<@{entity['user']['id']:d}|{clean_name(words)}>"
        case "text_link":
            return f"[{words}]({first(entity, 'url')})"
        case "pre":
            return f"\n```{first(entity, 'language')}\n{words}\n```\n"
    return f"{_MARKS[kind]}{words}{_MARKS[kind]}" if kind in _MARKS else None


def described(raw: Json) -> str:
    """Words for a message that has no text."""
    if poll := record(raw.get("poll")):
        options = (f"- {first(option, 'text')}" for option in records(poll.get("options")))
        return "\n".join((f"Poll: {first(poll, 'question')}", *options))
    if checklist := record(raw.get("checklist")):
        tasks = (f"- {first(task, 'text')}" for task in records(checklist.get("tasks")))
        return "\n".join((f"Checklist: {first(checklist, 'title')}", *tasks))
    if venue := record(raw.get("venue")):
        return f"Place: {first(venue, 'title')}, {first(venue, 'address')}"
    if spot := record(raw.get("location")):
        return string(f"Location: {spot.get('latitude')}, {spot.get('longitude')}")
    if contact := record(raw.get("contact")):
        return f"Contact: {name_of(contact)}, {first(contact, 'phone_number')}"
    return _rich(raw.get("rich_message"), 0) or first(record(raw.get("sticker")), "emoji")


def _rich(node: object, depth: int) -> str:
    if depth > MOST_DEPTH or not isinstance(node, list | dict):
        return string(node)
    if isinstance(node, list):
        return "".join(_rich(piece, depth + 1) for piece in node)
    parts = [node.get(name) for name in ("summary", "text", "expression", "caption")]
    lines = [_rich(p, depth + 1) for p in (*parts, *array(node.get("blocks") or node.get("items")))]
    for row in array(node.get("cells")):
        lines.append(" | ".join(_rich(cell, depth + 1) for cell in array(row)))
    text = "\n".join(filter(None, lines))
    return f"[{text}]({url})" if (url := first(node, "url")) else text


def origin(raw: Json) -> str:
    """Whom a forward is from."""
    source = record(raw.get("forward_origin"))
    who = record(source.get("sender_user") or source.get("sender_chat") or source.get("chat"))
    return name_of(who) or clean_name(first(source, "sender_user_name")) or "another chat"


def files_of(raw: Json) -> list[File]:
    """A file is known by its `file_id`. Its address would hold the token."""
    found = []
    for kind, usual in _MEDIA.items():
        value = raw.get(kind)
        # A photo comes in several sizes, the largest last.
        file = record(value[-1] if isinstance(value, list) and value else value)
        if key := first(file, "file_id"):
            media_type = first(file, "mime_type") or usual
            suffix = mimetypes.guess_extension(media_type) or ""
            name = first(file, "file_name") or f"{kind}-{raw['message_id']:d}{suffix}"
            found.append(File(key, name, media_type, int(amount(file.get("file_size")))))
    return found
