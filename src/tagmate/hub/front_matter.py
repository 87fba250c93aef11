"""Front matter, read and changed one entry at a time.

Agent files are often not valid YAML as a whole: a description may hold colons and examples. Taking
each entry alone reads them all the same, and lets an edit leave every other byte as it is.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from tagmate.config.text import MAX_FILE_BYTES, write_text
from tagmate.core.errors import ConfigError
from tagmate.hub.names import storable

_BLOCK = re.compile(
    r"\A(\ufeff?\s*---[ \t]*\r?\n)(.*?)(^---[ \t]*\r?$.*)", re.DOTALL | re.MULTILINE
)
_KEY = re.compile(r"""( *)["']?([A-Za-z_][\w-]*)["']?[ \t]*:""")
_COMMENT = re.compile(r"(?<![ \t])[ \t]+#[^\r\n]*")
_REMARK = re.compile(r"(?<![ \t])[ \t]+#[ \t][^\r\n]*")  # A comment that can't be a #channel.
_DASH = re.compile(r"[ \t]*-[ \t]+")
_MOST = 20_000  # Characters of an entry that is parsed.


@dataclass(frozen=True, slots=True)
class Entry:
    start: int
    end: int
    indent: str
    written: str  # Its key.


def read_exactly(path: Path, most: int = MAX_FILE_BYTES) -> str:
    """With its byte order mark and line endings, so that it can be written back."""
    try:
        if not path.is_file() or path.stat().st_size > most:
            raise ConfigError(f"{path} is not a file of at most {most // 1024} KB.")
        return path.read_bytes().decode()
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise ConfigError(f"{path} can't be read: {error.strerror}.") from None


def replace_file(path: Path, text: str) -> None:
    try:
        mode = path.stat().st_mode if path.exists() else None
        write_text(path, text)
        if mode is not None:
            path.chmod(mode)
    except OSError as error:
        raise ConfigError(f"{path} can't be written: {error.strerror}.") from None


def normal(key: object) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", str(key)).lower()


class _Loader(yaml.BaseLoader):
    def construct_scalar(self, node: Any) -> str:
        """Programs that write JSON escape an emoji as two halves."""
        text = str(super().construct_scalar(node)).encode("utf-16", "surrogatepass")
        return storable(text.decode("utf-16", "replace"))


class FrontMatter:
    def __init__(self, text: str) -> None:
        """Raises ValueError if the text has none."""
        if not (found := _BLOCK.match(text)):
            raise ValueError("there is no front matter between two lines of ---")
        self._head, block, self._tail = found.groups()
        self._lines: list[str] = []
        self._splice(0, 0, re.findall(r"[^\n]*\n", block))
        self._newline = "\r\n" if self._head.endswith("\r\n") else "\n"

    def __str__(self) -> str:
        return "".join((self._head, *self._lines, self._tail))

    def keys(self) -> list[str]:
        return list(self._top)

    def loose_lines(self) -> Iterator[tuple[int, str]]:
        """Those that start no entry, each with its number in the file."""
        starts = {entry.start for _, entry in self._entries(0, len(self._lines))}
        first = self._head.count("\n") + 1
        return ((first + n, line) for n, line in enumerate(self._lines) if n not in starts)

    def line_of(self, key: str) -> int:
        entry = self._top.get(key)
        return self._head.count("\n") + 1 + (entry.start if entry else 0)

    def raw(self, key: str) -> str:
        """All that follows the key's colon."""
        entry = self._top.get(key)
        return "".join(self._lines[entry.start : entry.end]).partition(":")[2] if entry else ""

    def get(self, key: str) -> Any:
        """Every scalar is text, so a channel may be called `no` or `2024`. Raises ValueError."""
        if self._times[key] > 1:
            raise ValueError("it is there twice")
        if len(raw := self.raw(key)) > _MOST:
            raise ValueError("it is too long")
        if not raw:
            return None
        # `#dev` in a list is a channel to its writer, but a comment to YAML.
        raw = re.sub(r"(^[ \t]*-[ \t]+|[\[,][ \t]*)#(?=\w)", r"\1", raw, flags=re.MULTILINE)
        try:
            return yaml.load(f"value: {raw}", _Loader)["value"] or None
        except (yaml.YAMLError, RecursionError, OverflowError):
            raise ValueError("it is not valid YAML") from None

    def is_block(self, key: str) -> bool:
        """Whether its value is all on the lines below the key."""
        first, _, rest = self.raw(key).partition("\n")
        return bool(rest.strip()) and not _COMMENT.sub("", first).strip()

    def set(self, key: str, value: Any) -> None:
        self._put(self._top.get(key), key, value, len(self._lines), "")

    def set_line(self, key: str, text: str) -> None:
        """Give an entry of one line this text after its colon."""
        if entry := self._top.get(key):
            self._lines[entry.start] = f"{self._lines[entry.start].partition(':')[0]}:{text}"

    def set_list(self, key: str, items: list[str], parent: str = "") -> None:
        """A list with an item on each line keeps the lines that stay, and their comments."""
        outer = self._top.get(parent)
        inside = dict(self._entries(outer.start + 1, outer.end)) if outer else {}
        entry = inside.get(key) if outer else self._top.get(key)
        lines = self._lines[entry.start + 1 : entry.end] if entry else []
        found = [_DASH.match(line) for line in lines]
        if not (entry and items and any(found)):
            indent = next(iter(inside.values())).indent if inside else ""
            self._put(entry, key, items, outer.end if outer else len(self._lines), indent)
            return
        wanted = {name.lower() for name in items}
        named = [(line, f and _item(line[f.end() :])) for line, f in zip(lines, found, strict=True)]
        kept = [line for line, name in named if name is None or name in wanted]
        had, dash = {name for _, name in named}, next(f[0] for f in found if f)
        new = [
            dash + _flow([name])[1:-1] + self._newline for name in items if name.lower() not in had
        ]
        self._splice(entry.start + 1, entry.end, kept + new)

    def _put(self, entry: Entry | None, key: str, value: Any, end: int, indent: str) -> None:
        start, end = (entry.start, entry.end) if entry else (end, end)
        label = f"{indent}{entry.written if entry else key}:"
        if isinstance(value, dict):
            lines = [label, *(f"{indent}  {name}: {_flow(inner)}" for name, inner in value.items())]
        else:
            lines = [f"{label} {_flow(value)}"]
        if entry and (comment := _REMARK.search(self._lines[start])):
            lines[0] += comment[0]
        self._splice(start, end, [line + self._newline for line in lines])

    def _splice(self, start: int, end: int, lines: list[str]) -> None:
        self._lines[start:end] = lines
        entries = self._entries(0, len(self._lines))
        self._top, self._times = dict(entries), Counter(key for key, _ in entries)

    def _entries(self, start: int, end: int) -> list[tuple[str, Entry]]:
        """The keys that are indented as the first is. Comments after a value are no part of it."""
        keyed = [(n, found) for n in range(start, end) if (found := _KEY.match(self._lines[n]))]
        keyed = [(n, found) for n, found in keyed if len(found[1]) <= len(keyed[0][1][1])]
        entries = []
        for (first, found), last in zip(keyed, [*(n for n, _ in keyed[1:]), end], strict=False):
            while not self._lines[last - 1].partition("#")[0].strip():
                last -= 1
            entries.append((normal(found[2]), Entry(first, last, found[1], found[2])))
        return entries


def _item(written: str) -> str:
    return _COMMENT.sub("", written).strip().strip("\"'").removeprefix("#").lower()


def _flow(value: Any) -> str:
    written = yaml.safe_dump([value], default_flow_style=True, width=10**6, allow_unicode=True)
    return written.strip()[1:-1]
