"""`.claude/agents/*.md`: what an agent's front matter says, and the two edits that we make."""

import difflib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

from tagmate.core.errors import ConfigError, TagmateError
from tagmate.hub.agents import Profile, Wishes
from tagmate.hub.folders import SERVER
from tagmate.hub.front_matter import FrontMatter, normal, read_exactly
from tagmate.hub.names import channel_name, plain, slug

T = TypeVar("T")

MAX_FILES, MAX_LISTED = 500, 200
SHUT = Profile(visibility="private", dm_policy="closed")  # For a file that can't be understood.
_CHOICES = {
    "visibility": ("public", "project", "private"),
    "dm_policy": ("open", "restricted", "closed"),
}
_LISTS = {"global": "everywhere", "project": "project", "exclude": "exclude"}
# A privacy setting that YAML would take for a part of the entry before it.
_MISPLACED = re.compile(
    r"[^\w#]*+(visibility|dm[ _-]?policy)[\s\"'*]*+[:=\uff1a]\W*+"
    rf"(?:{'|'.join(chain(*_CHOICES.values()))})[^\w#]*+(?:#.*)?",
    re.IGNORECASE | re.DOTALL,
)
# What follows the last tool on a line: of plain or quoted text, and of a list in brackets.
_ENDS = (
    re.compile(r"(?<![, \t])[, \t]*+[\"']?\]?[ \t]*+(?:(?<=[ \t])#.*)?\r?\n"),
    re.compile(r"(?<![, \t])[, \t]*+\].*\n"),
    re.compile(r"[\"'][ \t]*+\r?\n"),
)
_PREFIX = f"mcp__{SERVER}"


@dataclass(frozen=True, slots=True)
class AgentFile:
    path: Path
    name: str
    profile: Profile
    problem: str = ""


def list_files(folder: Path) -> list[str]:
    found = (
        f"{parent}{os.sep}{name}"
        for parent, _, names in os.walk(folder)
        for name in names
        if name.lower().endswith(".md") and not name.startswith(".")
    )
    return sorted(islice(found, MAX_FILES))


def read_agent(path: Path) -> AgentFile | None:
    """None for a file that is no agent's, such as a README."""
    name = slug(path.stem)
    try:
        text = read_exactly(path)
        if not text.lstrip("\ufeff \t\r\n").startswith("---"):
            return None
        matter = FrontMatter(text)
        name = slug(_text(matter, "name").partition("\n")[0]) or name
        return AgentFile(path, name, profile_in(matter, path)) if name else None
    except (ConfigError, ValueError) as error:
        problem = str(error) if isinstance(error, ConfigError) else f"{path}: {error}."
        return AgentFile(path, name, SHUT, problem) if name else None


def profile_in(matter: FrontMatter, path: Path) -> Profile:
    def read(key: str, convert: Callable[[Any], T]) -> T:
        try:
            return convert(matter.get(key))
        except (ValueError, ConfigError) as error:
            where = f"{path}, line {matter.line_of(key)}"
            raise ConfigError(f"{where}: {key}: {str(error).rstrip('.')}.") from None

    private = (*_CHOICES, "dm_whitelist")
    for key in set(matter.keys()).difference(private):
        if guess := difflib.get_close_matches(key, private, 1, 0.8):
            raise ConfigError(f"{path}, line {matter.line_of(key)}: {key} should be {guess[0]}.")
    for number, line in matter.loose_lines():
        if found := _MISPLACED.fullmatch(line):
            key = "visibility" if found[1].lower() == "visibility" else "dm_policy"
            raise ConfigError(f"{path}, line {number}: start the line with `{key}:`, unindented.")
    return Profile(
        " ".join(_text(matter, "description").split())[:1000],
        read("visibility", lambda value: _choice(matter, "visibility", value)),
        read("dm_policy", lambda value: _choice(matter, "dm_policy", value)),
        read("dm_whitelist", _list),
        read("channels", _wishes),
    )


def with_wishes(text: str, path: Path, change: Callable[[Profile], Wishes]) -> tuple[str, Profile]:
    """The file with other `channels`, and what it then says."""
    try:
        matter = FrontMatter(text)
    except ValueError as error:
        raise ConfigError(f"{path}: {error}.") from None
    before = profile_in(matter, path)
    wishes, written = change(before), matter.get("channels")
    changed = [k for k, n in _LISTS.items() if getattr(wishes, n) != getattr(before.channels, n)]
    if isinstance(written, dict) and matter.is_block("channels"):
        for key in changed:
            matter.set_list(key, getattr(wishes, _LISTS[key]), "channels")
    elif isinstance(written, list) and changed == ["global"]:
        matter.set_list("channels", wishes.everywhere)
    if not _says(matter, wishes):  # It has no `channels`, or in a form that can't hold this.
        matter = FrontMatter(text)
        whole = {key: getattr(wishes, name) for key, name in _LISTS.items()}
        whole["never_default"] = wishes.never_default
        matter.set("channels", {key: value for key, value in whole.items() if value})
    if (after := profile_in(matter, path)) != replace(before, channels=wishes):
        raise ConfigError(f"{path}: its channels can't be changed as it is laid out. Edit it.")
    return str(matter), after


def with_tools(text: str, names: Sequence[str]) -> str:
    """The file with these tools of the hub, if it lists its tools and has none of them."""
    return _change_tools(text, lambda had: had if _ours(had) else had + _full(names))


def without_tools(text: str, names: Sequence[str]) -> str:
    """Undoes `with_tools`. A choice of the hub's tools that a person made stays."""
    added = (_full(names), _full(["*"]))
    return _change_tools(
        text, lambda had: [t for t in had if t not in _ours(had)] if _ours(had) in added else had
    )


def _change_tools(text: str, change: Callable[[list[str]], list[str]]) -> str:
    had = _tools_in(text)
    if not had or {"all", "*"} & set(map(str.lower, had)) or (wanted := change(had)) in (had, []):
        return text
    return next((new for new in _edits(text, had, wanted) if _tools_in(new) == wanted), text)


def _edits(text: str, had: list[str], wanted: list[str]) -> Iterator[str]:
    """Ways to write the wanted tools, with those that change the least first."""
    matter, differing = (
        FrontMatter(text),
        ", " + ", ".join(wanted[len(had) :] or had[len(wanted) :]),
    )
    raw = matter.raw("tools")
    for end in filter(None, (pattern.search(raw) for pattern in _ENDS if raw.count("\n") == 1)):
        start = raw[: end.start()]
        start = start + differing if len(wanted) > len(had) else start.removesuffix(differing)
        matter.set_line("tools", start + end[0])
        yield str(matter)
    if isinstance((matter := FrontMatter(text)).get("tools"), list):
        matter.set_list("tools", wanted)
    else:
        matter.set("tools", ", ".join(wanted))
    yield str(matter)


def _tools_in(text: str) -> list[str]:
    """Empty unless it has a plain list of them. A bare * is not YAML, and means all in any case."""
    try:
        written = FrontMatter(text).get("tools")
    except ValueError:
        return []
    listed = written.split(",") if isinstance(written, str) else written
    if not isinstance(listed, list) or not all(isinstance(tool, str) for tool in listed):
        return []
    return list(filter(None, map(str.strip, listed)))


def _full(names: Sequence[str]) -> list[str]:
    return [f"{_PREFIX}__{name}" for name in names]


def _ours(tools: list[str]) -> list[str]:
    return [tool for tool in tools if tool == _PREFIX or tool.startswith(f"{_PREFIX}__")]


def _says(matter: FrontMatter, wishes: Wishes) -> bool:
    try:
        return _wishes(matter.get("channels")) == wishes
    except ValueError:
        return False


def _text(matter: FrontMatter, key: str) -> str:
    try:
        value = matter.get(key)
    except ValueError:
        value = None
    return value if isinstance(value, str) else matter.raw(key).strip()


def _choice(matter: FrontMatter, key: str, value: Any) -> str:
    choices = _CHOICES[key]
    if key not in matter.keys():  # noqa: SIM118
        return choices[0]
    if not isinstance(value, str) or plain(value) not in choices:
        raise ValueError(f"it must be {', '.join(choices[:-1])} or {choices[-1]}")
    return plain(value)


def _list(value: Any) -> list[str]:
    items = value.split(",") if isinstance(value, str) else value or []
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        raise ValueError("expected a list of names")
    if len(items) > MAX_LISTED:
        raise ValueError(f"it lists more than {MAX_LISTED} names")
    return [name for name in dict.fromkeys(map(plain, items)) if name not in ("", "null", "~")]


def _channels(value: Any) -> list[str]:
    found = (entry.removeprefix("#").rpartition(":") for entry in _list(value))
    try:
        return list(dict.fromkeys(where + colon + channel_name(n) for where, colon, n in found))
    except TagmateError as error:
        raise ValueError(str(error)) from None


def _wishes(value: Any) -> Wishes:
    if not isinstance(value, dict):
        return Wishes(_channels(value))
    given = {normal(key): inner for key, inner in value.items()}
    if unknown := given.keys() - {*_LISTS, "never_default"}:
        raise ValueError(f"{min(unknown)} is not one of {', '.join(_LISTS)} and never_default")
    never = given.get("never_default") or "false"
    never = plain(never) if isinstance(never, str) else ""
    if never not in ("true", "yes", "on", "false", "no", "off"):
        raise ValueError("never_default must be true or false")
    everywhere, project, exclude = (_channels(given.get(key)) for key in _LISTS)
    return Wishes(everywhere, project, exclude, never in ("true", "yes", "on"))
