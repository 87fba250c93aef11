"""What must outlive the process: where each chat is reached, and files on their way."""

import asyncio
import hashlib
import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import orjson
import structlog
from yarl import URL

from tagmate.core.chat import Channel
from tagmate.core.errors import PlatformError
from tagmate.platforms.teams.settings import Settings

log = structlog.get_logger()


class Shelf:
    """A folder of files by key, each replaced in one step and synced."""

    def __init__(self, folder: Path, keep_seconds: float = 0) -> None:
        self._folder, self._keep = folder, keep_seconds
        self._writing = asyncio.Lock()

    def path(self, key: str) -> Path:
        return self._folder / hashlib.sha256(key.encode()).hexdigest()[:32]

    def paths(self) -> list[Path]:
        return sorted(self._folder.glob("[!.]*"))

    async def get(self, key: str) -> bytes | None:
        try:
            return await asyncio.to_thread(self.path(key).read_bytes)
        except FileNotFoundError:
            return None

    async def put(self, key: str, content: bytes) -> None:
        async with self._writing:
            await asyncio.to_thread(self._write, self.path(key), content)

    def remove(self, key: str) -> None:
        self.path(key).unlink(missing_ok=True)

    def expire(self) -> None:
        for path in self.paths():
            with suppress(FileNotFoundError):
                if path.stat().st_mtime < time.time() - self._keep:
                    path.unlink()

    def _write(self, path: Path, content: bytes) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        draft = self._folder / ".draft"
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


@dataclass(frozen=True, slots=True)
class Reference:
    """A channel or chat. Until Teams has said otherwise, it counts as private and shared."""

    id: str
    service_url: str  # From a verified activity.
    type: str  # "channel", "groupChat" or "personal".
    team: str = ""  # The connector's id of a channel's team.
    group: str = ""  # Graph's id of that team.
    user: str = ""  # The person in a personal chat.
    name: str = ""
    membership: str = ""  # A channel's: "standard", "private" or "shared".
    public: bool = False
    shared: bool = True
    joined: bool = True

    def channel(self, settings: Settings) -> Channel:
        if self.type == "personal":
            return Channel("teams", settings.tenant, self.id, self.name, "dm", False, self.joined)
        where = "teams", settings.tenant, self.id, self.name
        return Channel(*where, "public" if self.public else "private", self.shared, self.joined)

    def connector(self, *path: str) -> URL:
        return URL(self.service_url).joinpath("v3", *path)

    def conversation(self, thread: str, *path: str) -> URL:
        """The conversation's id, not `replyToId`, chooses a channel's thread."""
        return self.connector(
            "conversations", f"{self.id};messageid={thread}" if thread else self.id, *path
        )

    def graph(self, settings: Settings, *path: str) -> URL:
        if self.type == "channel":
            return settings.graph_url.joinpath("teams", self.group, "channels", self.id, *path)
        personal = f"19:{self.user}_{settings.app_id}@unq.gbl.spaces"
        chat = personal if self.type == "personal" else self.id
        return settings.graph_url.joinpath("chats", chat, *path)

    @property
    def in_graph(self) -> bool:
        """Whether enough is known to name it there."""
        return bool({"channel": self.group, "personal": self.user}.get(self.type, True))


class References:
    """Only the process that listens writes them. Any other reads each afresh when it needs it."""

    def __init__(self, folder: Path) -> None:
        self._shelf = Shelf(folder)
        self.known: dict[str, Reference] = {}
        self._saved: dict[str, Reference] = {}
        self._writes = False

    def take_over(self) -> None:
        if not self._writes:
            self._writes = True
            for path in self._shelf.paths():
                self._load(path)

    def _load(self, path: Path) -> None:
        try:
            reference = Reference(**orjson.loads(path.read_bytes()))
        except FileNotFoundError:
            pass
        except (ValueError, TypeError):
            log.warning("teams.reference_unreadable", path=str(path))
        else:
            self.known[reference.id] = self._saved[reference.id] = reference

    def find(self, channel: Channel) -> Reference | None:
        if not self._writes:
            self._load(self._shelf.path(channel.id))
        return self.known.get(channel.id)

    def of(self, channel: Channel) -> Reference:
        if reference := self.find(channel):
            return reference
        raise PlatformError("Teams has not told me where that chat is. Mention me there once.")

    async def save(self, reference: Reference) -> Reference:
        """Returns once it is on disk."""
        self.known[reference.id] = reference
        if self._saved.get(reference.id) != reference:
            await self._shelf.put(reference.id, orjson.dumps(reference))
            self._saved[reference.id] = reference
        return reference
