"""The skills that a channel's folder and `channels/default/` hold right now."""

import os
import stat
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tagmate.config.channels import DEFAULT
from tagmate.config.text import read_text
from tagmate.core.errors import ConfigError, TagmateError
from tagmate.core.secrets import Redactor, cleaned
from tagmate.runtime.services import Services
from tagmate.skills.text import Content, parse, slug

MAX_SKILLS = 1000  # In one folder.
MAX_BUNDLED = 100  # Files that are listed; any other can still be read.
UNUSED = "unused for 90 days"


class Found(NamedTuple):
    """A file, and enough about it to tell when it changes."""

    root: str
    folder: str
    path: str  # Within `skills/`.
    stamp: tuple[int, ...] = ()
    problem: str = ""

    @property
    def name(self) -> str:
        return slug(self.path.partition("/")[0] if "/" in self.path else self.path[:-3])

    @property
    def label(self) -> str:
        return f"channels/{self.folder}/skills/{self.path}"

    @property
    def file(self) -> Path:
        return Path(self.root, self.folder, "skills", self.path)


@dataclass(frozen=True, slots=True)
class Skill:
    """Its text is free of secrets, whatever its file holds."""

    name: str
    found: Found
    text: str
    fields: Mapping[str, str]
    content: Content
    # Tagmate wrote this very text. Any other is a person's, and only they change it.
    learned: bool

    @property
    def status(self) -> str:
        return self.fields["status"]

    @property
    def reason(self) -> str:
        return self.fields.get("reason", "")

    @property
    def shared(self) -> bool:
        return self.found.folder == DEFAULT

    @property
    def live(self) -> bool:
        return self.status in ("active", "stale")

    @property
    def usable(self) -> bool:
        """What only time has put away, use brings back."""
        return self.live or (self.status == "archived" and self.reason == UNUSED)

    @property
    def ages(self) -> bool:
        """Another agent's skills have no digest, so nobody can tell if a person edited them."""
        inherited = "tool_calls_in_session" in self.fields and "digest" not in self.fields
        return not self.shared and (self.learned or inherited)

    def time(self, field: str) -> float:
        """Zero unless the field is an ISO date."""
        try:
            when = datetime.fromisoformat(self.fields.get(field, ""))
        except ValueError:
            return 0
        return when.replace(tzinfo=when.tzinfo or UTC).timestamp()


@dataclass(frozen=True, slots=True)
class Shelf:
    skills: Mapping[str, Skill]
    problems: Mapping[str, str]  # Why each broken file can't be used, by its skill's name.

    def get(self, name: str) -> Skill:
        wanted = name_of(name)
        if skill := self.skills.get(wanted):
            return skill
        raise TagmateError(self.problems.get(wanted) or f"No skill here is called `{wanted}`.")


def name_of(typed: str) -> str:
    """A name as a person or a model may spell it."""
    return slug(typed).removesuffix("-md") if ".md" in typed.lower() else slug(typed)


def scan(root: Path, folder: str) -> tuple[Found, ...]:
    """Cheap enough for every step of a run: no file is opened."""
    folders = dict.fromkeys((DEFAULT, folder))
    return tuple(found for where in folders for found in _scan(str(root), where))


def read(files: tuple[Found, ...], redact: Redactor) -> Shelf:
    """A channel's own file, even a broken one, hides the default's of that name."""
    chosen: dict[str, Found] = {}
    for found in files:
        other = chosen.get(name := found.name or found.label)
        if other and other.folder == found.folder:
            found = found._replace(problem=f"has the same name as {other.path}. Keep one")
        chosen[name] = found
    loaded = {name: _load(found, redact) for name, found in sorted(chosen.items())}
    return Shelf(
        {name: skill for name, skill in loaded.items() if isinstance(skill, Skill)},
        {name: problem for name, problem in loaded.items() if isinstance(problem, str)},
    )


def shelf_of(services: Services, folder: str) -> Shelf:
    return read(scan(services.settings.channels_dir, folder), services.registry.redact)


def bundled(skill: Skill) -> list[str]:
    """The other files of a skill that is a folder."""
    if "/" not in skill.found.path:
        return []
    home = skill.found.file.parent

    def walk() -> Iterator[str]:
        for folder, below, names in os.walk(home):
            below[:] = sorted(name for name in below if not name.startswith("."))
            for path in (Path(folder, name) for name in sorted(names)):
                if path != skill.found.file and _is_bundled(home, path):
                    yield path.relative_to(home).as_posix()

    return list(islice(walk(), MAX_BUNDLED))


def read_bundled(skill: Skill, name: str) -> str:
    home = skill.found.file.parent
    if "/" not in skill.found.path or not _is_bundled(home, home / name):
        raise TagmateError(f"The skill {skill.name} has no file {name!r}.")
    return read_text(home / name, name)


def _is_bundled(home: Path, path: Path) -> bool:
    """Links are followed first. Hidden files, such as `.env`, are no part of a skill."""
    try:
        parts = path.resolve().relative_to(home.resolve()).parts
        return not any(part.startswith(".") for part in parts) and path.is_file()
    except (ValueError, OSError, RuntimeError):
        return False


def _scan(root: str, folder: str) -> Iterator[Found]:
    base = f"{root}/{folder}/skills"
    try:
        names = sorted(name for name in os.listdir(base) if not name.startswith("."))  # noqa: PTH208
    except FileNotFoundError:
        return
    except OSError as error:
        yield Found(root, folder, "", problem=f"can't be read: {error.strerror}")
        return
    if len(names) > MAX_SKILLS:
        yield Found(root, folder, "", problem=f"has over {MAX_SKILLS} entries; the rest are unread")
    for name in names[:MAX_SKILLS]:
        try:
            if path := _skill_file(base, name):
                info = os.stat(f"{base}/{path}")  # noqa: PTH116
                stamp = info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns
                yield Found(root, folder, path, stamp, "is no file" * (not stat.S_ISREG(info[0])))
        except NotADirectoryError:
            continue
        except OSError as error:
            path = name if name.lower().endswith(".md") else f"{name}/"
            yield Found(root, folder, path, problem=f"can't be read: {error.strerror}")


def _skill_file(base: str, name: str) -> str | None:
    if name.lower().endswith(".md"):
        return None if name.lower() == "readme.md" else name
    inside = os.listdir(f"{base}/{name}")  # noqa: PTH208
    return next((f"{name}/{file}" for file in inside if file.lower() == "skill.md"), None)


@lru_cache(maxsize=4096)
def _load(found: Found, redact: Redactor) -> Skill | str:
    """The skill, or why there is none."""
    if found.problem or not found.name:
        problem = found.problem or "needs a letter or digit in its name"
        return cleaned(redact, f"{found.label} {problem}.")
    try:
        text = redact(read_text(found.file, found.label))
        fields, content = parse(text, found.label)
    except ConfigError as error:
        return cleaned(redact, str(error))
    content = Content(cleaned(redact, content.description), content.body)  # YAML has escapes.
    learned = found.folder != DEFAULT and fields.get("digest") == content.digest
    return Skill(found.name, found, text, fields, content, learned)
