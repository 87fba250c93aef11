"""Attachments and long tool results. The model can read them, but only we write them.

received/threads/<thread>/<area>/<name>          the file
received/threads/<thread>/origins/<area>/<name>  where it came from
received/cited/<message id>                      the files that go when that message does
"""

import hashlib
import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import orjson

from tagmate.tools.workspace import tree
from tagmate.tools.workspace.limits import MB

ATTACHMENTS, RESULTS = AREAS = ("attachments", "results")
MAX_BYTES, MAX_FILES = 1024 * MB, 2000  # In a channel. The oldest make room.


class Origin(NamedTuple):
    marks: Collection[str] = ()
    sources: Collection[int] = ()
    file_id: str = ""  # The platform's, for an attachment.


class Received:
    def __init__(self, channel_folder: Path, thread: str = "") -> None:
        self._root = channel_folder / "received"
        self._threads = self._root / "threads"
        self.folder = self._threads / hashlib.sha256(thread.encode()).hexdigest()[:16]

    def origins(self) -> dict[str, Origin]:
        """This thread's files, by path."""
        found = {}
        for note in self.folder.glob("origins/*/[!.]*"):
            path = f"{note.parent.name}/{note.name}"
            with suppress(FileNotFoundError):
                if (self.folder / path).exists():
                    found[path] = Origin(*orjson.loads(note.read_bytes()))
        return found

    def read(self, parts: tree.Parts, most: int) -> tuple[bytes, Origin]:
        folder = self.folder
        if parts[0] == RESULTS and not folder.joinpath(*parts).exists():
            # Their names are unique in the channel, so another thread's can be found.
            others = (other for other in self._threads.iterdir() if other.joinpath(*parts).exists())
            folder = next(others, folder)
        content, _ = tree.read(folder, parts, most)
        return content, Origin(*orjson.loads(folder.joinpath("origins", *parts).read_bytes()))

    def keep(self, path: str, content: bytes, origin: Origin) -> None:
        """The origin is written first, so a crash leaves no file without one."""
        self._make_room(len(content))
        for folder in (self._root / "cited", self.folder):
            folder.mkdir(parents=True, exist_ok=True)
        for message_id in origin.sources:
            with (self._root / "cited" / str(message_id)).open("a", encoding="utf-8") as cited:
                cited.write(f"{self.folder.name}/{path}\n")
        note = orjson.dumps([sorted(origin.marks), sorted(origin.sources), origin.file_id])
        tree.write(self.folder, ("origins", *path.split("/")), note)
        tree.write(self.folder, tuple(path.split("/")), content)

    def cited(self, message_ids: Collection[int]) -> list[int]:
        """Those of the messages that some file came from."""
        folder = self._root / "cited"
        return (
            [n for n in message_ids if os.access(f"{folder}/{n}", os.F_OK)]
            if folder.exists()
            else []
        )

    def results(self) -> list[Path]:
        """Each thread's folder of long results."""
        return list(self._threads.glob(f"*/{RESULTS}"))

    def erase_between(self, since: float, until: float) -> None:
        for file in self._threads.glob(f"*/{RESULTS}/*"):
            with suppress(FileNotFoundError):
                if since <= file.stat().st_mtime < until:
                    _remove(file)

    def erase(self, message_id: int, still_attached: Collection[str]) -> None:
        cited = self._root / "cited" / str(message_id)
        for line in cited.read_text(encoding="utf-8").splitlines():
            with suppress(FileNotFoundError):
                file = self._threads / line
                origin = Origin(*orjson.loads(_note(file).read_bytes()))
                if message_id in origin.sources and origin.file_id not in still_attached:
                    _remove(file)
        if not still_attached:
            cited.unlink()

    def _make_room(self, needed: int) -> None:
        files = []
        for file in (file for area in AREAS for file in self._threads.glob(f"*/{area}/*")):
            with suppress(FileNotFoundError):
                info = file.stat()
                files.append((info.st_mtime, info.st_size, file))
        files.sort(reverse=True)
        for count, (_, size, file) in enumerate(files, 2):
            needed += size
            if needed > MAX_BYTES or count > MAX_FILES:
                _remove(file)


def _note(file: Path) -> Path:
    return file.parents[1] / "origins" / file.parent.name / file.name


def _remove(file: Path) -> None:
    file.unlink(missing_ok=True)
    _note(file).unlink(missing_ok=True)
