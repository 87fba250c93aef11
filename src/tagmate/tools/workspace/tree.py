"""Files in a folder that hostile code may be changing at this very moment.

Each step of a path is opened relative to the one before, and no link is ever followed.
"""

import errno
import os
import secrets
import stat
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

MAX_DEPTH = 24
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW

Parts = tuple[str, ...]


class Entry(NamedTuple):
    parts: Parts
    info: os.stat_result

    @property
    def path(self) -> str:
        return "/".join(self.parts)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.info.st_mode)


def weight(info: os.stat_result) -> int:
    return max(info.st_size, info.st_blocks * 512)


@contextmanager
def _folder(root: Path, parts: Sequence[str] = (), create: bool = False) -> Iterator[int]:
    if not os.access(root, os.R_OK | os.W_OK | os.X_OK):
        root.chmod(0o700)
    fd = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for part in parts:
            if create:
                with suppress(FileExistsError):
                    os.mkdir(part, dir_fd=fd)
            fd, parent = _enter(fd, part), fd
            os.close(parent)
        yield fd
    finally:
        os.close(fd)


def _enter(parent: int, name: str) -> int:
    if hasattr(os, "O_PATH") and not os.access(name, os.R_OK | os.W_OK | os.X_OK, dir_fd=parent):
        # Code could otherwise hide files from the disk cap by locking their folder.
        handle = os.open(name, _FOLDER | os.O_PATH, dir_fd=parent)
        try:
            Path(f"/proc/self/fd/{handle}").chmod(0o700)
        finally:
            os.close(handle)
    return os.open(name, _FOLDER, dir_fd=parent)


def read(root: Path, parts: Parts, most: int) -> tuple[bytes, os.stat_result]:
    with _folder(root, parts[:-1]) as folder:
        # Without O_NONBLOCK, opening a FIFO would wait for ever.
        fd = os.open(parts[-1], os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    try:
        info = os.fstat(fd)
        if not stat.S_ISREG(info.st_mode) or info.st_nlink > 1:
            raise OSError(errno.EINVAL, "It is a folder, a link or a special file")
        if info.st_size > most:
            raise OSError(errno.EFBIG, f"It is larger than the limit of {most >> 20} MB")
        with os.fdopen(fd, "rb", closefd=False) as file:
            return file.read(most), os.fstat(fd)
    finally:
        os.close(fd)


def write(root: Path, parts: Parts, content: bytes) -> None:
    """Replaces the name, so whatever it linked to is untouched."""
    draft = f".{secrets.token_hex(8)}"
    with _folder(root, parts[:-1], create=True) as folder:
        fd = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=folder)
        try:
            with os.fdopen(fd, "wb") as file:
                file.write(content)
            os.replace(draft, parts[-1], src_dir_fd=folder, dst_dir_fd=folder)
        except OSError:
            os.unlink(draft, dir_fd=folder)
            raise


def walk(root: Path) -> Iterator[Entry]:
    """Everything, down to one level past MAX_DEPTH. A folder comes before what it holds."""
    with _folder(root) as folder:
        yield from _walk(folder, ())


def _walk(folder: int, above: Parts) -> Iterator[Entry]:
    with os.scandir(folder) as found:
        for item in found:
            try:
                entry = Entry((*above, item.name), item.stat(follow_symlinks=False))
                yield entry
                if not stat.S_ISDIR(entry.info.st_mode) or len(entry.parts) > MAX_DEPTH:
                    continue
                inner = _enter(folder, item.name)
            except (FileNotFoundError, NotADirectoryError):
                continue  # It was removed or swapped meanwhile.
            try:
                yield from _walk(inner, entry.parts)
            finally:
                os.close(inner)


def remove(root: Path, entry: Entry) -> None:
    with suppress(OSError), _folder(root, entry.parts[:-1]) as folder:
        name = entry.parts[-1]
        if not stat.S_ISDIR(entry.info.st_mode):
            os.unlink(name, dir_fd=folder)
        elif len(entry.parts) <= MAX_DEPTH:
            os.rmdir(name, dir_fd=folder)
        else:  # `rmtree` recurses, so it fails on a deep enough tree.
            path = f"/proc/self/fd/{folder}/{name}"
            subprocess.run(["rm", "-rf", path], pass_fds=[folder], capture_output=True)
