"""Local channels, and the person at the terminal."""

import getpass
import os
import re
import zoneinfo

from tagmate.core.chat import Channel, Person, Role
from tagmate.core.errors import TagmateError


def local_channel(name: str) -> Channel:
    """The name becomes part of a folder's, so it has one spelling and no path in it."""
    key = name.strip().lower().removeprefix("#").removeprefix("local-")
    if not re.fullmatch(r"[^\W_][\w-]{0,59}", key):
        raise TagmateError(
            f"{name[:80]!r} can't name a local channel. Use up to 60 letters, digits, - and _, "
            "starting with a letter or digit."
        )
    return Channel("local", "", key, key)


def is_notebook(channel: Channel) -> bool:
    """An agent's notes in the hub, which never expire."""
    return channel.platform == "local" and bool(re.match(r"hub\.\w+\.notes\.", channel.id))


def shell_user() -> Person:
    """Whoever can read DATA_DIR runs this Tagmate."""
    try:
        name = getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        name = "operator"
    name = re.sub(r"[^\w.-]", "_", name)[:60]
    return Person(name, name, Role.OPERATOR, _timezone())


def _timezone() -> str:
    name = os.environ.get("TZ") or os.path.realpath("/etc/localtime")
    try:
        return zoneinfo.ZoneInfo(name.lstrip(":").rpartition("zoneinfo/")[2]).key
    except (ValueError, OSError, zoneinfo.ZoneInfoNotFoundError):
        return "UTC"
