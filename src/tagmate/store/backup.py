"""A backup is one zip file: the database, DATA_DIR's files, and a list of their checksums.

Every function blocks.
"""

import hashlib
import io
import os
import re
import sqlite3
import stat
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path, PurePosixPath
from shutil import disk_usage
from typing import IO, Literal

from pydantic import BaseModel, Field, ValidationError

from tagmate.store.database import StoreError
from tagmate.store.migrate import COPIES, copy_database, revisions, stored_revision

DATABASE, MANIFEST, STAGING = "tagmate.db", "tagmate-backup.json", ".restoring"
_SECRETS = (".env", "connectors", "sign-ins")
# What belongs to a running process, or is fetched or built again.
_PASSING = (
    *(COPIES, STAGING, MANIFEST, "locks", "models", "cache", "sources", "connectors/work"),
    *("server.json", "server.lock", "memory.changed", "tagmate.migrating", "channels/.lock"),
    *(f"{DATABASE}-wal", f"{DATABASE}-shm", "hub-doors", "hub-locks"),
)
_MAX_MANIFEST, _MAX_IN_STEP, _CHUNK = 256 << 20, 4 << 20, 1 << 20


class Item(BaseModel):
    size: int = Field(default=0, ge=0)
    sha256: str = ""
    executable: bool = False
    modified_ns: int = Field(default=0, ge=0, lt=2**63)
    link: str | None = None  # A symbolic link is kept as such, and never followed.


class Manifest(BaseModel):
    format: Literal[1] = 1
    made_at: float = Field(ge=0, lt=1e11)
    revision: str
    secrets: bool
    files: dict[str, Item]


def is_passing(name: str) -> bool:
    return any(name == other or name.startswith(f"{other}/") for other in _PASSING)


def write_backup(data_dir: Path, target: Path, *, secrets: bool) -> Manifest:
    """The target appears whole or not at all, and only its owner can read it."""
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".tagmate-") as folder:
            copy, draft = Path(folder, DATABASE), Path(folder, "backup.zip")
            draft.touch(mode=0o600)
            with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                manifest = _fill(archive, data_dir, copy, secrets)
            with draft.open("rb") as written:
                os.fsync(written.fileno())
            draft.replace(target)
    except (OSError, sqlite3.Error) as error:
        raise StoreError(f"{target} could not be written: {_cause(error)}.") from None
    return manifest


def unpack(source: Path, folder: Path) -> Manifest:
    """Extract into an empty folder, checking every file and then the database."""
    try:
        with zipfile.ZipFile(source) as archive:
            manifest = _manifest(archive, source)
            if (size := sum(f.size for f in manifest.files.values())) > disk_usage(folder).free:
                raise StoreError(f"{source} needs {size / 1e6:,.0f} MB, which the disk lacks.")
            for name, item in manifest.files.items():
                _extract(archive, name, item, folder)
        if (verdict := integrity_of(folder / DATABASE)) != "ok":
            raise zipfile.BadZipFile(f"its database is damaged ({verdict})")
    except OSError as error:
        raise StoreError(f"{source} could not be unpacked: {_cause(error)}.") from None
    except (zipfile.BadZipFile, zlib.error, sqlite3.Error, EOFError, RuntimeError, ValueError) as e:
        raise StoreError(f"{source} is damaged, or is not a backup: {e}.") from None
    return manifest


def integrity_of(database: Path) -> str:
    """SQLite's word on the file: "ok", or the first fault."""
    with closing(sqlite3.connect(database, timeout=30)) as db:
        return str(db.execute("PRAGMA integrity_check(1)").fetchone()[0])


def _fill(archive: zipfile.ZipFile, data_dir: Path, copy: Path, secrets: bool) -> Manifest:
    # Listed first, so that no attachment is kept whose message the database lacks.
    names = [name for name in _names(data_dir, "") if secrets or not _is_secret(name)]
    made_at, in_step = time.time(), _snapshot(data_dir, copy)
    with copy.open("rb") as database:
        files = {DATABASE: _add(archive, DATABASE, database, os.fstat(database.fileno()))}
    for name, (content, info) in in_step.items():
        files[name] = _add(archive, name, io.BytesIO(content), info)
    for name in (name for name in names if name not in files):
        with suppress(FileNotFoundError), _opened(data_dir, name) as (file, info):
            if isinstance(file, str):
                files[name] = Item(link=file)
            elif file:
                files[name] = _add(archive, name, file, info)
    revision = stored_revision(copy) or ""
    manifest = Manifest(made_at=made_at, revision=revision, secrets=secrets, files=files)
    archive.writestr(MANIFEST, manifest.model_dump_json())
    return manifest


def _snapshot(data_dir: Path, copy: Path) -> dict[str, tuple[bytes, os.stat_result]]:
    """Copy the database, and read the files that must be no newer than its rows.

    Writers wait only while those few are read: the copy is made from a reader's snapshot.
    """
    in_step = {}
    with ExitStack() as stack:
        writer, reader = (
            stack.enter_context(closing(sqlite3.connect(data_dir / DATABASE, timeout=30)))
            for _ in range(2)
        )
        writer.execute("BEGIN IMMEDIATE")
        reader.execute("BEGIN")
        reader.execute("SELECT 1 FROM sqlite_master").fetchall()
        for pattern in ("*/*.md", "*/skills/*.md", "*/skills/*/*.md"):
            for path in (data_dir / "channels").glob(pattern):
                name = path.relative_to(data_dir).as_posix()
                with suppress(OSError), _opened(data_dir, name) as (file, info):
                    if file and not isinstance(file, str) and info.st_size <= _MAX_IN_STEP:
                        in_step[name] = file.read(), info
        writer.rollback()
        copy_database(reader, copy)
    return in_step


def _names(data_dir: Path, folder: str) -> Iterator[str]:
    with suppress(FileNotFoundError), os.scandir(data_dir / folder) as found:
        for entry in found:
            if is_passing(name := f"{folder}{entry.name}"):
                continue
            # The operator may keep all channels, or one, elsewhere. Deeper links may be anyone's.
            if entry.is_dir(follow_symlinks=_is_operators(name)):
                yield from _names(data_dir, f"{name}/")
            elif not re.search("[\ud800-\udfff]", name):  # A zip's names are UTF-8.
                yield name


def _is_operators(name: str) -> bool:
    return name.partition("/")[0] == "channels" and name.count("/") <= 1


def _is_secret(name: str) -> bool:
    return name.partition("/")[0] in _SECRETS


@contextmanager
def _opened(data_dir: Path, name: str) -> Iterator[tuple[IO[bytes] | str | None, os.stat_result]]:
    """A plain file, a link's target, or None. Code in a workspace can swap a folder for a link at
    any moment, so each step of the path is opened by itself."""
    *folders, last = parts = name.split("/")
    with ExitStack() as stack:
        stack.callback(os.close, fd := os.open(data_dir, os.O_RDONLY))
        for depth, folder in enumerate(folders, 1):
            follow = 0 if _is_operators("/".join(parts[:depth])) else os.O_NOFOLLOW
            stack.callback(os.close, fd := os.open(folder, os.O_DIRECTORY | follow, dir_fd=fd))
        info = os.stat(last, dir_fd=fd, follow_symlinks=False)
        if stat.S_ISLNK(info.st_mode):
            yield os.readlink(last, dir_fd=fd), info
        elif stat.S_ISREG(info.st_mode):
            fd = os.open(last, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=fd)
            yield stack.enter_context(os.fdopen(fd, "rb")), info
        else:
            yield None, info


def _add(archive: zipfile.ZipFile, name: str, file: IO[bytes], info: os.stat_result) -> Item:
    with archive.open(name, "w", force_zip64=True) as member:
        size, digest = _pour(file, member)
    executable, modified = bool(info.st_mode & 0o100), max(info.st_mtime_ns, 0)
    return Item(size=size, sha256=digest, executable=executable, modified_ns=modified)


def _pour(source: IO[bytes], target: IO[bytes]) -> tuple[int, str]:
    size, digest = 0, hashlib.sha256()
    while chunk := source.read(_CHUNK):
        size += target.write(chunk)
        digest.update(chunk)
    return size, digest.hexdigest()


def _manifest(archive: zipfile.ZipFile, source: Path) -> Manifest:
    try:
        with archive.open(MANIFEST) as file:
            manifest = Manifest.model_validate_json(file.read(_MAX_MANIFEST))
    except (KeyError, ValidationError):
        raise zipfile.BadZipFile(f"it has no {MANIFEST} that this Tagmate can read") from None
    if manifest.revision not in revisions():
        raise StoreError(f"{source} was made by a newer Tagmate. Upgrade to restore it.")
    files = manifest.files
    if DATABASE not in files or files[DATABASE].link:
        raise zipfile.BadZipFile("it has no database")
    for name in files:
        outside = {"", ".", ".."}.intersection(name.split("/")) or is_passing(name)
        under_file = any(str(parent) in files for parent in PurePosixPath(name).parents)
        if outside or under_file:
            raise zipfile.BadZipFile(f"it names the path {name[:200]!r}")
    return manifest


def _extract(archive: zipfile.ZipFile, name: str, item: Item, folder: Path) -> None:
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if item.link:
        return path.symlink_to(item.link)
    try:
        size = archive.getinfo(name).file_size
    except KeyError:
        raise zipfile.BadZipFile(f"{name} is missing") from None
    path.touch(mode=0o700 if item.executable else 0o600, exist_ok=False)
    with archive.open(name) as member, path.open("wb") as file:
        if size != item.size or _pour(member, file) != (item.size, item.sha256):
            raise zipfile.BadZipFile(f"{name} does not match its checksum")
        file.flush()
        os.fsync(file.fileno())
    return os.utime(path, ns=(item.modified_ns, item.modified_ns))


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror} ({error.filename})" if error.filename else error.strerror
    return str(error)
