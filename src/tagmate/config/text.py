"""Reading and replacing the small text files that people edit."""

import io
import os
import re
import tempfile
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path

from dotenv.parser import parse_stream

from tagmate.core.errors import ConfigError

MAX_FILE_BYTES = 256 * 1024

Found = Mapping[str, os.DirEntry[str]]


def read_text(path: Path, label: str, most: int = MAX_FILE_BYTES) -> str:
    """The file's text, or "" if there is none. Errors call the file `label`."""
    try:
        if path.stat().st_size > most:
            raise ConfigError(f"{label} is larger than {most // 1024} KB. Shorten it.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{label}, line {line}: not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        if isinstance(error, FileNotFoundError) and not path.is_symlink():
            return ""
        raise ConfigError(f"{label} can't be read: {error.strerror}.") from None


def find_files(folder: str | Path, where: str, names: Mapping[str, str]) -> Found:
    """A folder's files, in any letter case: a `budget.md` must not lapse unnoticed.

    `names` gives each one's proper name by its name in lower case. Errors call the folder `where`.
    """
    found: dict[str, os.DirEntry[str]] = {}
    misnamed = {}  # Notepad and TextEdit add an ending, which file managers then hide.
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                name = names.get(entry.name.lower())
                if name and found.setdefault(name, entry) is not entry:
                    raise ConfigError(f"{where} has {name} twice. Keep one.")
                if not name and (meant := names.get(entry.name.lower().removesuffix(".txt"))):
                    misnamed[meant] = entry.name
    except FileNotFoundError:
        pass
    except OSError as error:
        raise ConfigError(f"{where} can't be read: {error.strerror}.") from None
    for name in misnamed.keys() - found.keys():
        raise ConfigError(f"{where}/{misnamed[name]} is not read. Rename it to {name}.")
    return found


def read_found(found: Found, where: str, name: str) -> tuple[str, str]:
    """A file's text, or "" if there is none, and what errors should call it."""
    entry = found.get(name)
    label = f"{where}/{entry.name if entry else name}"
    return read_text(Path(entry.path), label) if entry else "", label


def stamp(entry: os.DirEntry[str]) -> tuple[object, ...]:
    """It differs once the file has changed."""
    try:
        stat = entry.stat()
    except OSError:  # Reading it will say why.
        return (entry.name,)
    return entry.name, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def version_of(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:16]


def write_text(path: Path, text: str) -> None:
    """Replace the file in one step, so that no reader or crash sees half of it."""
    path = path.resolve()  # A file linked in from a git checkout stays linked.
    path.parent.mkdir(parents=True, exist_ok=True)
    handle, name = tempfile.mkstemp(dir=path.parent, prefix=".")
    try:
        with os.fdopen(handle, "wb") as draft:
            draft.write(text.encode())
            draft.flush()
            os.fsync(handle)
        Path(name).replace(path)
    except BaseException:  # On a full disk, each try would leave part of a copy.
        Path(name).unlink()
        raise


def change_env_file(path: Path, changes: Mapping[str, str]) -> None:
    """Set variables where they stand, or remove those given as "". Only its owner can read it."""
    lines, written = [], set()
    for line in parse_stream(io.StringIO(read_text(path, str(path)))):
        name, text = (line.key or "").upper(), line.original.string
        if name in changes:
            blank = text[: len(text) - len(text.lstrip())]
            text = blank + ("" if name in written else _assignment(name, changes[name]))
            written.add(name)
        lines.append(text)
    kept = re.sub(r"(?<=[^\n])\Z", "\n", "".join(lines))
    added = (_assignment(name, value) for name, value in changes.items() if name not in written)
    try:
        write_text(path, kept + "".join(added))
    except OSError as error:
        raise ConfigError(f"{path} can't be written: {error.strerror}.") from None


def _assignment(name: str, value: str) -> str:
    if not re.fullmatch(r"[\w@%+=:,./~-]*", value):
        value = "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
    return f"{name}={value}\n" if value else ""


def read_env_file(path: Path) -> dict[str, str]:
    """A `.env` file's values. A line that can't be read is an error: it may be an allow-list."""
    values = {}
    for line in parse_stream(io.StringIO(read_text(path, str(path)))):
        if line.error or (line.key and line.value is None):
            text = line.original.string
            number = line.original.line + text[: len(text) - len(text.lstrip())].count("\n")
            raise ConfigError(f"{path}, line {number}: expected NAME=value.")
        if line.key and line.value:
            values[line.key.upper()] = line.value
    return values
