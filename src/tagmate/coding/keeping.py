"""Agents' own copies of conversations. They only save work, so any doubt removes one.

cache/agents/<channel>/<conversation>/state.json  what the agent knows; without it, the rest goes
cache/agents/<channel>/<conversation>/home        the agent's, and so never to be trusted
"""

import asyncio
import fcntl
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import orjson
from sqlalchemy import select

from tagmate.config.settings import Settings
from tagmate.runtime.echo import Echo
from tagmate.runtime.erasing import Erasure
from tagmate.runtime.services import Services
from tagmate.store.database import Tx
from tagmate.store.schema import entries, entry_sources
from tagmate.store.timers import Timer, set_timer
from tagmate.tools.workspace import tree

TIDY = "agent_conversation"
_MOST_SEARCHED = 16 << 20


@dataclass(slots=True)
class State:
    agent: str = ""
    thread: str = ""
    epoch: int = 0
    # A journal entry that it was given. It is not there after a backup was restored.
    anchor: int = 0
    anchor_at: float = 0
    conversation: str = ""  # The agent's own id.
    told: int = 0  # It is sure to have kept the journal up to this entry.
    window: list[int] = field(default_factory=list)  # Messages from elsewhere that it was shown.


class Kept:
    """Every method blocks."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._note = folder, folder / "state.json"

    @classmethod
    def of(cls, settings: Settings, channel_id: int, conversation_id: int | str) -> "Kept":
        return cls(_root(settings, channel_id) / str(conversation_id))

    @contextmanager
    def in_use(self) -> Iterator[None]:
        while True:
            self.folder.mkdir(parents=True, exist_ok=True)
            with self._locked(0):
                if self.folder.exists():  # Else it was removed while we waited for it.
                    yield
                    return

    def load(self) -> State | None:
        try:
            return State(**orjson.loads(self._note.read_bytes()))
        except (OSError, ValueError, TypeError):
            return None

    def begin(self, state: State) -> None:
        """Start a new conversation in an empty home."""
        remove(*self.folder.iterdir())
        (self.folder / "home").mkdir()
        self._note.write_bytes(orjson.dumps(state))

    def save(self, state: State) -> None:
        """Unless it was given up meanwhile."""
        with suppress(FileNotFoundError), self._note.open("r+b") as file:
            file.write(orjson.dumps(state))
            file.truncate()

    def give_up(self) -> None:
        self._note.unlink(missing_ok=True)

    def tidy(self, unused_since: float = 0) -> None:
        """Remove it if it was given up or is that old. Whoever is using it does so afterwards."""
        with suppress(FileNotFoundError, BlockingIOError), self._locked(fcntl.LOCK_NB):
            if not self._note.exists() or self._note.stat().st_mtime <= unused_since:
                remove(self.folder)

    def repeats(self, echo: Echo) -> bool:
        home = self.folder / "home"
        try:
            for entry in tree.walk(home):
                if entry.path.endswith(".jsonl") and entry.info.st_ctime >= echo.since - 1:
                    text = tree.read(home, entry.parts, _MOST_SEARCHED)[0].decode(errors="replace")
                    text = text.replace("\\n", " ")
                    if echo.blot(text, sparing=True) != text:
                        return True
        except OSError:
            return True
        return False

    @contextmanager
    def _locked(self, how: int) -> Iterator[None]:
        handle = os.open(self.folder, os.O_RDONLY)
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | how)
            yield
        finally:
            os.close(handle)


def erase(tx: Tx, services: Services, gone: Erasure) -> None:
    """Give up those that read any of it. The sweep that follows removes their files."""
    if not (stored := _all(services.settings, gone.channel_id)):
        return
    cited = entries.c.id == entry_sources.c.entry_id, entry_sources.c.message_id.in_(gone.ids)
    readers = {row[0] for row in tx.all(select(entries.c.conversation_id).where(*cited))}
    names = {str(id_) for id_ in (*readers, *(run.conversation_id for run in gone.runs))}
    threads, ids = {message.thread for message in gone.messages}, set(gone.ids)
    for kept in stored:
        state = kept.load()
        read = not state or state.thread in threads or ids.intersection(state.window)
        # Any of them may hold a fact that was learned from it. Edits are too common for that.
        if read or kept.folder.name in names or gone.cause in ("deletion", "forget"):
            kept.give_up()


async def sweep(services: Services, channel_id: int, echo: Echo) -> None:
    def look(kept: Kept) -> None:
        if echo and kept.load() and kept.repeats(echo):
            kept.give_up()
        kept.tidy()

    for kept in _all(services.settings, channel_id):
        await asyncio.to_thread(look, kept)


def tidy_later(tx: Tx, services: Services, channel_id: int, conversation_id: int | str) -> None:
    at = time.time() + services.settings.tagmate_thread_idle_hours * 3600
    set_timer(tx, Timer(TIDY, channel_id, str(conversation_id), at))


def tidy_idle(tx: Tx, services: Services, timer: Timer) -> None:
    """Past the idle limit it would not be resumed. The timer rings until the folder is gone."""
    kept = Kept.of(services.settings, timer.channel_id, timer.key)
    if kept.folder.exists():
        tidy_later(tx, services, timer.channel_id, timer.key)
        idle_since = time.time() - services.settings.tagmate_thread_idle_hours * 3600
        tx.then(lambda: services.tasks.start(asyncio.to_thread(kept.tidy, idle_since), TIDY))


def _root(settings: Settings, channel_id: int) -> Path:
    return settings.data_dir / "cache" / "agents" / str(channel_id)


def _all(settings: Settings, channel_id: int) -> list[Kept]:
    return [Kept(folder) for folder in _root(settings, channel_id).glob("*")]


def remove(*paths: Path) -> None:
    """`rmtree` fails on a deep tree, and on the read-only folders that package caches have."""
    if paths and subprocess.run(["rm", "-rf", "--", *paths], capture_output=True).returncode:
        subprocess.run(["chmod", "-R", "u+rwx", "--", *paths], capture_output=True)
        subprocess.run(["rm", "-rf", "--", *paths], check=True, capture_output=True)
