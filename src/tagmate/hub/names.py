"""One spelling for each name, and errors that show a call that would work."""

import json
import re
import unicodedata

from tagmate.core.chat import Channel
from tagmate.core.errors import TagmateError

GLOBAL = ""  # The project of what belongs to none.


def plain(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().lower()


def slug(name: str) -> str:
    """For names that were not chosen for the hub, such as a folder's or `plugin:Code Reviewer`."""
    return re.sub(r"[^\w.-]+", "-", plain(name)).strip("-._")[:64]


def storable(text: str) -> str:
    """Without NUL or half a character, which file names and JSON can hold but no database can."""
    return text.encode(errors="replace").decode().replace("\0", "")


def channel_name(written: str) -> str:
    name = plain(written).removeprefix("#")
    if not re.fullmatch(r"[^\W_][\w-]{0,59}", name):
        raise TagmateError(
            f"{written[:80]!r} can't name a channel. Use up to 60 letters, digits, - and _, "
            f"such as {slug(name).replace('.', '-')[:60] or 'dev'!r}."
        )
    return name


def is_hub(channel: Channel) -> bool:
    return channel.platform == "local" and channel.workspace.startswith("hub.")


def is_hub_dm(channel: Channel) -> bool:
    return is_hub(channel) and channel.id.startswith(f"{channel.workspace}.dm.")


def call(tool: str, **arguments: object) -> str:
    shown = (f"{name}={json.dumps(v, ensure_ascii=False)}" for name, v in arguments.items())
    return f"{tool}({', '.join(shown)})"
