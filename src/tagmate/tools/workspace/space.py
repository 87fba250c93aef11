"""A channel's workspace, as one thread sees it. Every method blocks."""

import fcntl
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote

from tagmate.core.errors import ToolError
from tagmate.tools.workspace import tree
from tagmate.tools.workspace.limits import MB, Limits
from tagmate.tools.workspace.received import AREAS, Origin, Received

MOUNT = "/workspace"


def parts_of(path: str) -> tree.Parts:
    """A path as a model writes it, with or without the place where code sees the workspace."""
    pure = PurePosixPath(path)
    parts = (pure.relative_to(MOUNT) if pure.is_relative_to(MOUNT) else pure).parts
    if any(part == ".." or "/" in part or "\0" in part for part in parts):
        raise ToolError(f"{path} is outside the workspace. Use a relative path.")
    if len(parts) > tree.MAX_DEPTH:
        raise ToolError(f"Folders nest at most {tree.MAX_DEPTH} deep.")
    return parts


@contextmanager
def _using(path: str) -> Iterator[tree.Parts]:
    if not (parts := parts_of(path)):
        raise ToolError("Give a file's path.")
    try:
        yield parts
    except FileNotFoundError:
        raise ToolError(f"There is no file {path}. list_files shows what there is.") from None
    except OSError as error:
        raise ToolError(f"{path} can't be used: {error.strerror}.") from None


class Workspace:
    def __init__(self, channel_folder: Path, thread: str, limits: Limits) -> None:
        self.root, self.limits = channel_folder / "workspace", limits
        self.received = Received(channel_folder, thread)
        # Code can copy anything that it sees. So a mark is an empty file here, and holds for
        # all that changed after it was made: a change time is one thing that code can't set.
        self._marks = channel_folder / "received" / "marks"

    def prepare(self) -> None:
        for folder in (self.root, self.received.folder):
            for area in AREAS:
                (folder / area).mkdir(parents=True, exist_ok=True)

    def read(self, path: str, most: int) -> tuple[bytes, Origin]:
        with _using(path) as parts:
            if parts[0] in AREAS:
                return self.received.read(parts, most)
            content, info = tree.read(self.root, parts, most)
            return content, Origin(self.marks(info.st_ctime_ns))

    def write(self, path: str, content: bytes, marks: Collection[str]) -> None:
        with _using(path) as parts:
            if parts[0] in AREAS:
                raise ToolError(f"{parts[0]}/ is read-only. Write somewhere else.")
            self.prepare()
            others = [entry for entry in self.entries() if entry.parts != parts]
            if excess := self.excess(others, len(content), len(parts)):
                raise ToolError(f"Not written: {excess}. Delete something first.")
            with self.changing(marks):
                tree.write(self.root, parts, content)

    def entries(self) -> list[tree.Entry]:
        """What code can change; only enough of it to show that there is too much."""
        return list(islice(self._walk(), self.limits.files + 1))

    def excess(self, entries: Sequence[tree.Entry], size: int = 0, count: int = 0) -> str:
        """The cap that these entries break, with `size` more bytes in `count` more files."""
        if len(entries) + count > self.limits.files:
            return f"the workspace can hold at most {self.limits.files:,} files"
        if size + sum(tree.weight(entry.info) for entry in entries) > self.limits.disk_mb * MB:
            return f"the workspace can hold at most {self.limits.disk_mb:,} MB"
        if any(len(entry.parts) > tree.MAX_DEPTH for entry in entries):
            return f"folders nest at most {tree.MAX_DEPTH} deep"
        return ""

    def remove_new(self, before: Sequence[tree.Entry]) -> None:
        """Undo an overflow: remove what is new or has grown. A file that was only moved stays."""
        sizes = {entry.info.st_ino: tree.weight(entry.info) for entry in before}
        links = {entry.info.st_ino: entry.info.st_nlink for entry in before}
        paths = {entry.parts for entry in before}
        new, grown = [], []
        for entry in self._walk():
            info = entry.info
            moved = sizes.get(info.st_ino) == tree.weight(info)
            if entry.parts in paths:
                grown += [entry] * (tree.weight(info) > sizes.get(info.st_ino, -1))
            elif not (entry.is_file and moved and links[info.st_ino] == info.st_nlink):
                new.append(entry)
        for entry in reversed(new):
            tree.remove(self.root, entry)
        for entry in sorted(grown, key=lambda entry: -tree.weight(entry.info)):
            if self.excess(self.entries()):
                tree.remove(self.root, entry)

    def marks(self, changed_ns: int | None = None) -> set[str]:
        """Those of a file that changed at that time, or else of the whole workspace."""
        return {
            unquote(file.name)
            for file, since in self._marked_since()
            if changed_ns is None or changed_ns >= since
        }

    @contextmanager
    def changing(self, marks: Collection[str]) -> Iterator[None]:
        """Whatever changes meanwhile carries `marks`."""
        self._marks.mkdir(parents=True, exist_ok=True)
        lock = os.open(self._marks, os.O_RDONLY)
        try:
            self._drop_unused_marks(lock)
            fcntl.flock(lock, fcntl.LOCK_SH)
            for mark in marks:
                with suppress(FileExistsError):
                    (self._marks / quote(mark, safe="")).touch(exist_ok=False)
            yield
            self._drop_unused_marks(lock)
        finally:
            os.close(lock)

    def _drop_unused_marks(self, lock: int) -> None:
        with suppress(BlockingIOError):  # Someone else is at work, and may yet write.
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for file, since in self._marked_since():
                if all(entry.info.st_ctime_ns < since for entry in self._walk()):
                    file.unlink()

    def _marked_since(self) -> Iterator[tuple[Path, int]]:
        for file in self._marks.glob("*"):
            with suppress(FileNotFoundError):
                yield file, file.stat().st_mtime_ns

    def _walk(self) -> Iterator[tree.Entry]:
        return (entry for entry in tree.walk(self.root) if entry.path not in AREAS)
