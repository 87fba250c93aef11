"""A button's action and value, in the few bytes that a platform hands back with a click."""

import hashlib

from tagmate.core.platform import Button
from tagmate.platforms.recent import Recent


class ButtonCodes:
    """Built-in buttons fit 64 bytes. A plugin's longer ones last until a restart."""

    def __init__(self, most_bytes: int) -> None:
        self._most = most_bytes
        self._held: Recent[str, str] = Recent()

    def of(self, button: Button) -> str:
        whole = f"{button.action} {button.value}"
        if len(whole.encode()) <= self._most:
            return whole
        code = hashlib.sha256(whole.encode()).hexdigest()
        self._held[code] = whole
        return code

    def read(self, code: str) -> tuple[str, str] | None:
        """A click's action and value."""
        action, space, value = self._held.get(code, code).partition(" ")
        return (action, value) if space else None
