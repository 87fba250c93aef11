"""A source's files, as far as a channel may see them, while others may be changing them.

Each step of a path is opened relative to the one before, and no link is ever followed. Indexing,
listing, reading and checking a hit all pass through `_admits`.
"""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from tagmate.config.settings import Settings
from tagmate.tools.decoding import decode
from tagmate.tools.sources.definitions import SourceError
from tagmate.tools.sources.hiding import Rule, is_hidden, is_ignored, parse_rules, without_secrets

MAX_FILE_BYTES = 2 << 20
MAX_DEPTH = 40

# The same for every cause, so that it tells nothing about what is hidden.
NOT_THERE = "There is no such path in this source. Secrets, links and ignored files are left out."


class Entry(NamedTuple):
    path: str  # A folder's ends with a slash.
    size: int
    stamp: str  # Changes whenever the file does.


class Content(NamedTuple):
    text: str | None  # None if it is not text.
    stamp: str


class _Folder(NamedTuple):
    fd: int
    path: str  # From the top of the checkout, which may be above the root.
    rules: tuple[Rule, ...]


class Tree:
    def __init__(
        self,
        root: Path,
        ignore: tuple[str, ...],
        settings: Settings,
        clean: Callable[[str], str],
        *,
        clone: bool = False,
    ) -> None:
        self._root, self._clean, self._clone = Path(os.path.realpath(root)), clean, clone
        self._own_rules = parse_rules(ignore, "")
        self._barred = _identities(settings.data_dir, settings.channels_dir, settings.env_file)
        self._above, self._outer_rules = ("", ()) if clone else _from_above(self._root)

    def walk(self) -> Iterator[Entry]:
        """Every file."""
        with self._open([]) as root:
            yield from self._walk(root)

    def listing(self, path: str) -> list[Entry]:
        with self._open(_parts(path)) as folder:
            return list(self._entries(folder))

    def stamp(self, path: str) -> str:
        with self._file(path, exact=True) as fd:
            return _stamp(os.fstat(fd))

    def read(self, path: str, *, exact: bool = True) -> Content:
        """Only a path that `walk` gave may do without `exact`."""
        with self._file(path, exact) as fd:
            info = os.fstat(fd)
            if info.st_size > MAX_FILE_BYTES:
                raise SourceError(f"That file is over the limit of {MAX_FILE_BYTES >> 20} MB.")
            content = os.read(fd, info.st_size)
        text = decode(content)
        if text is None or "\0" in text:  # A NUL far in is still a sign of a binary file.
            return Content(None, _stamp(info))
        return Content(without_secrets(text, self._clean), _stamp(info))

    def _walk(self, folder: _Folder) -> Iterator[Entry]:
        for entry in self._entries(folder):
            if not entry.path.endswith("/"):
                yield entry
            elif entry.path.count("/") <= MAX_DEPTH:
                with suppress(OSError), ExitStack() as stack:  # Unreadable, or just removed.
                    name = entry.path.split("/")[-2]
                    yield from self._walk(self._enter(stack, folder, name, exact=False))

    def _entries(self, folder: _Folder) -> Iterator[Entry]:
        for name in sorted(os.listdir(folder.fd)):  # noqa: PTH208
            with suppress(FileNotFoundError):
                info = os.stat(name, dir_fd=folder.fd, follow_symlinks=False)
                if self._admits(folder, name, info):
                    path = folder.path[len(self._above) :] + name
                    yield Entry(path + "/" * stat.S_ISDIR(info.st_mode), info.st_size, _stamp(info))

    def _admits(self, folder: _Folder, name: str, info: os.stat_result) -> bool:
        is_folder, path = stat.S_ISDIR(info.st_mode), folder.path + name
        return (
            (is_folder or stat.S_ISREG(info.st_mode))
            and (info.st_dev, info.st_ino) not in self._barred
            and not is_hidden(name)
            and not is_ignored(folder.rules, path, is_folder)
            and not is_ignored(self._own_rules, path[len(self._above) :], is_folder)
        )

    @contextmanager
    def _file(self, path: str, exact: bool) -> Iterator[int]:
        *above, name = _parts(path) or [""]
        with self._open(above, exact) as folder, ExitStack() as stack:
            fd = self._child(stack, folder, name, exact) if name else folder.fd
            if stat.S_ISDIR(os.fstat(fd).st_mode):
                raise SourceError("That is a folder. List it instead.")
            yield fd

    @contextmanager
    def _open(self, parts: list[str], exact: bool = True) -> Iterator[_Folder]:
        if not self._clone and self._barred & _identities(self._root, *self._root.parents):
            raise SourceError("A source can't be inside DATA_DIR.")
        with ExitStack() as stack:
            try:
                fd = os.open(self._root, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
                stack.callback(os.close, fd)
                folder = _Folder(fd, self._above, self._outer_rules + _rules(fd, self._above))
            except OSError as error:
                if self._clone:
                    raise SourceError("The repository has not been fetched yet.") from None
                raise SourceError(f"The folder can't be read: {error.strerror}.") from None
            try:
                for name in parts:
                    folder = self._enter(stack, folder, name, exact)
                yield folder
            except OSError:
                raise SourceError(NOT_THERE) from None

    def _enter(self, stack: ExitStack, parent: _Folder, name: str, exact: bool) -> _Folder:
        fd, path = self._child(stack, parent, name, exact), f"{parent.path}{name}/"
        if not stat.S_ISDIR(os.fstat(fd).st_mode):
            raise NotADirectoryError
        return _Folder(fd, path, parent.rules + _rules(fd, path))

    def _child(self, stack: ExitStack, folder: _Folder, name: str, exact: bool) -> int:
        # Where letter case doesn't count, another spelling would get past the rules.
        if exact and name not in os.listdir(folder.fd):  # noqa: PTH208
            raise FileNotFoundError
        # Without O_NONBLOCK, opening a FIFO would wait for ever.
        fd = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder.fd)
        stack.callback(os.close, fd)
        if not self._admits(folder, name, os.fstat(fd)):
            raise FileNotFoundError
        return fd


def _parts(path: str) -> list[str]:
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if ".." in parts or len(parts) > MAX_DEPTH + 1:
        raise SourceError(NOT_THERE)
    return parts


def _stamp(info: os.stat_result) -> str:
    return f"{info.st_ino:x}.{info.st_size:x}.{info.st_mtime_ns:x}.{info.st_ctime_ns:x}"


def _identities(*paths: Path) -> set[tuple[int, int]]:
    found = set()
    for path in paths:
        with suppress(OSError):
            info = path.stat()
            found.add((info.st_dev, info.st_ino))
    return found


def _rules(fd: int, folder: str) -> tuple[Rule, ...]:
    """Raises OSError if an ignore file can't be read, which hides its whole folder."""
    lines = []
    for name in (".git/info/exclude", ".gitignore"):
        try:
            file = os.open(name, os.O_RDONLY | os.O_NONBLOCK, dir_fd=fd)
        except (FileNotFoundError, NotADirectoryError):
            continue
        try:
            info = os.fstat(file)
            if info.st_size > 256 << 10:
                raise OSError(0, f"{name} is larger than 256 KB")
            if stat.S_ISREG(info.st_mode):
                if (text := decode(os.read(file, info.st_size))) is None:
                    raise OSError(0, f"{name} is not text")
                lines += text.split("\n")
        finally:
            os.close(file)
    return parse_rules(lines, folder) if lines else ()


def _from_above(root: Path) -> tuple[str, tuple[Rule, ...]]:
    """For a folder inside a checkout: its path in there, and the rules that reach down to it."""
    top = next((p for p in (root, *root.parents) if os.path.lexists(p / ".git")), root)
    path = ""
    rules: tuple[Rule, ...] = ()
    for name in root.relative_to(top).parts:
        try:
            with ExitStack() as stack:
                stack.callback(os.close, fd := os.open(top / path, os.O_RDONLY))
                rules += _rules(fd, path)
        except OSError as error:
            raise SourceError(f"The checkout can't be read: {error.strerror}.") from None
        if is_ignored(rules, path + name, True):
            return "", ()  # It is no part of that checkout, and the operator asked for it.
        path += f"{name}/"
    return path, rules
