"""Lending a sign-in to a sandbox.

Its own folder has settings and hooks that run outside, so it can't be shown. An agent renews a
sign-in by replacing the file, so the file alone won't do either. It gets a folder with a copy, and
a renewed copy goes back at once, since renewing spends the old one.
"""

import asyncio
import hashlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import orjson
from filelock import FileLock

from tagmate.coding import keeping
from tagmate.coding.site import Mount
from tagmate.config.settings import Settings
from tagmate.config.text import MAX_FILE_BYTES, write_text
from tagmate.tools.workspace import tree

_EVERY = 1  # Seconds.


@dataclass(frozen=True, slots=True)
class Loan:
    original: Path
    folder: Path  # Ours. Runs at the same time share it, as they would share the original.

    @classmethod
    def of(cls, settings: Settings, agent: str, original: Path) -> "Loan":
        return cls(original, copies(settings, agent) / _digest(bytes(original))[:16])

    @property
    def mount(self) -> Mount:
        return Mount(self.folder / "lent", "/sandbox/sign-in", writable=True)

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        async def follow() -> None:
            while True:
                await asyncio.sleep(_EVERY)
                await asyncio.to_thread(self.settle)

        await asyncio.to_thread(self.settle)
        following = asyncio.create_task(follow())
        try:
            yield
        finally:
            following.cancel()
            await asyncio.shield(asyncio.to_thread(self.settle))

    def settle(self) -> None:
        """Whichever has changed replaces the other. If both have, the original stands."""
        lent, agreed = self.mount.source, self.folder / "agreed"
        lent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / "lock"), suppress(FileNotFoundError):
            original, copy = self.original.read_bytes(), self._copy()
            unchanged = agreed.exists() and agreed.read_text() == _digest(original)
            if unchanged and copy == original:
                return
            if unchanged and _is_like(copy, original):
                write_text(self.original, (original := copy).decode())
            else:
                (draft := self.folder / "draft").touch(mode=0o600)
                draft.write_bytes(original)
                if (lent / self.original.name).is_dir():
                    keeping.remove(lent / self.original.name)
                draft.replace(lent / self.original.name)
            write_text(agreed, _digest(original))

    def _copy(self) -> bytes:
        with suppress(OSError):
            return tree.read(self.mount.source, (self.original.name,), MAX_FILE_BYTES)[0]
        return b""


def copies(settings: Settings, agent: str) -> Path:
    return settings.data_dir / "cache" / "sign-ins" / agent


def _is_like(copy: bytes, original: bytes) -> bool:
    """So that a command which spoils the copy signs nobody out."""
    with suppress(ValueError, AttributeError):
        new, old = orjson.loads(copy), orjson.loads(original)
        return all(new.get(key) for key, value in old.items() if value and isinstance(value, dict))
    return False


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
