"""Telegram's ids, as the store has them."""

from tagmate.core.chat import Channel
from tagmate.platforms.shapes import Json, clean_name, first, string

_FIRST_SUPERGROUP = -(10**12)


def digits(number: int) -> str:
    """Raises at anything but a whole number, so that an update with such an id is skipped."""
    return f"{number:d}"


def is_small_group(chat: int) -> bool:
    return _FIRST_SUPERGROUP < chat < 0


def key_of(chat: int, number: int) -> str:
    """A group that becomes a supergroup counts from 1 again, so its earlier keys must differ."""
    return "g" * is_small_group(chat) + digits(number)


def number_of(chat: int, key: str) -> int | None:
    """None if the key means nothing in this chat: it was imported, or precedes a migration."""
    bare = key.removeprefix("g")
    return int(bare) if bare.isdecimal() and key == key_of(chat, int(bare)) else None


def name_of(who: Json) -> str:
    """Of a user or a chat."""
    name = first(who, "title") or f"{first(who, 'first_name')} {first(who, 'last_name')}"
    return clean_name(name) or first(who, "username") or string(str(who.get("id", "")))


def channel_of(chat: Json) -> Channel:
    key, name = digits(chat["id"]), name_of(chat)
    if chat.get("type") == "private":
        return Channel("telegram", "", key, name, "dm")
    public = bool(chat.get("username"))  # Anyone on Telegram can find it and read along.
    return Channel("telegram", "", key, name, "public" if public else "private", shared=public)
