"""The JSON files of an export: a zip, a folder or one file. Nothing is ever unpacked to disk."""

import contextlib
import io
import os
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple, TypeVar

from tagmate.core.errors import TagmateError
from tagmate.core.report import Report
from tagmate.importers.stream import Damaged, JsonStream

T = TypeVar("T")

MOST_FILES = 2_000_000
MOST_RATIO = 200  # Exports unpack to 10 or 20 times their size.
ANY_RATIO_BYTES = 50_000_000

# Some packers add a lone "/" for the top folder.
_OUTSIDE = re.compile(r"^/.|^[A-Za-z]:/|(^|/)\.\.(/|$)")

_BROKEN = (OSError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error)


class Member(NamedTuple):
    size: int
    source: zipfile.ZipInfo | str


class Archive:
    def __init__(self, path: Path, report: Report) -> None:
        self.path, self.report = path, report
        self.done = 0  # About how many bytes have been read.
        self._zip: zipfile.ZipFile | None = None
        self.members: dict[str, Member] = {}
        try:
            for name, member in self._list():
                # macOS adds hidden companions, and spells accents apart from their letters.
                base = name.rpartition("/")[2]
                if base.lower().endswith(".json") and not base.startswith("."):
                    self.members[unicodedata.normalize("NFC", name)] = member
                if len(self.members) > MOST_FILES:
                    raise TagmateError(f"{path} has over {MOST_FILES:,} files. Import it in parts.")
        except OSError as error:
            raise TagmateError(f"{path} can't be read: {error.strerror}.") from None
        except (zipfile.BadZipFile, UnicodeDecodeError, NotImplementedError):
            raise TagmateError(
                f"{path} is not a whole zip file, a folder or a .json file. "
                "Download it again, or unpack it and give the folder."
            ) from None
        self.total = sum(member.size for member in self.members.values())

    def close(self) -> None:
        if self._zip:
            self._zip.close()

    def read(self, name: str, parse: Callable[[JsonStream], Iterator[T]]) -> Iterator[T]:
        """What `parse` finds in a file, up to any damage, which is reported."""
        member, before = self.members[name], self.done
        try:
            with contextlib.ExitStack() as files:

                def opened() -> IO[str]:
                    text = io.TextIOWrapper(self._open(member), "utf-8-sig", newline="")
                    return files.enter_context(text)

                stream = JsonStream(partial(self._counted, opened()), lambda: opened().read)
                yield from parse(stream)
                stream.end()
        except UnicodeDecodeError:
            self.report.problems.append(f"{name}: not UTF-8 text. Save it as UTF-8.")
        except (Damaged, *_BROKEN) as error:
            self.report.problems.append(f"{name}: {getattr(error, 'strerror', None) or error}.")
        self.done = before + member.size

    def _counted(self, text: IO[str], size: int) -> str:
        chunk = text.read(size)
        self.done += len(chunk)
        return chunk

    def _open(self, member: Member) -> IO[bytes]:
        source = member.source
        if isinstance(source, str):
            return Path(source).open("rb")
        if source.flag_bits & 1:
            raise Damaged("it has a password. Unpack the zip and give the folder")
        # The other methods are unpacked without a bound on memory.
        if source.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Damaged("it is packed in an unusual way. Unpack the zip and give the folder")
        assert self._zip
        return self._zip.open(source)

    def _list(self) -> Iterator[tuple[str, Member]]:
        path, size = self.path, self.path.stat().st_size
        if path.is_dir():
            yield from self._walk()
        elif path.suffix.lower() == ".json":
            yield path.name, Member(size, str(path))
        else:
            # Slack writes names in UTF-8 without saying so.
            self._zip = zipfile.ZipFile(path, metadata_encoding="utf-8")
            entries = self._zip.infolist()
            unpacked = sum(entry.file_size for entry in entries)
            if unpacked > max(ANY_RATIO_BYTES, size * MOST_RATIO):
                raise TagmateError(
                    f"{path} would unpack to over {MOST_RATIO} times its size, as no export does. "
                    "If you trust it, unpack it and give the folder."
                )
            for entry in entries:
                name = entry.filename.replace("\\", "/")
                if _OUTSIDE.search(name):
                    raise TagmateError(
                        f"{path} holds {name[:200]!r}, which points outside it, as no export does. "
                        "Nothing was imported."
                    )
                yield name, Member(entry.file_size, entry)

    def _walk(self) -> Iterator[tuple[str, Member]]:
        waiting = [""]
        while waiting:
            folder = waiting.pop()
            with self._reporting(folder), os.scandir(self.path / folder) as entries:
                for entry in entries:
                    name = folder + entry.name
                    if entry.is_symlink():
                        if entry.is_dir() or name.lower().endswith(".json"):
                            self.report.problems.append(f"{name}: a link, which is not followed.")
                    elif entry.is_dir():
                        waiting.append(f"{name}/")
                    elif entry.is_file():
                        yield name, Member(entry.stat().st_size, entry.path)

    @contextlib.contextmanager
    def _reporting(self, folder: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.report.problems.append(f"{folder or self.path}: {error.strerror}.")
