"""Setting up a coding client for the hub, and undoing that. All is planned before it is done."""

import contextlib
import difflib
import sys
from dataclasses import dataclass
from pathlib import Path

from tagmate.core.errors import ConfigError
from tagmate.hub.front_matter import read_exactly, replace_file

MAX_BYTES = 64 * 2**20  # Claude Code's own file grows with its history.
# The project's PYTHONPATH and its own modules must not shadow ours.
PYTHON = (sys.executable, "-E", "-P", "-m")


@dataclass(frozen=True, slots=True)
class Setup:
    root: Path
    everywhere: bool  # For all of the user's projects.
    # These two are written into the client's settings, so that no shell can change them.
    data_dir: Path
    env_file: Path | None = None

    @property
    def server(self) -> list[str]:
        named = ["--env-file", str(self.env_file)] if self.env_file else []
        return [*PYTHON, "tagmate", "agents", "mcp", "--data-dir", str(self.data_dir), *named]


@dataclass(frozen=True, slots=True)
class Change:
    path: Path
    before: str
    after: str  # Empty if the file is to go.
    shown: str  # The lines that differ. None of the others: they may hold secrets.


def current(path: Path) -> str:
    return read_exactly(path, MAX_BYTES) if path.exists() else ""


def change(path: Path, before: str, after: str, alike: str | None = None) -> list[Change]:
    """`alike` is `before` laid out as `after` is, if that differs."""
    old, new = (before if alike is None else alike).splitlines(), after.splitlines()
    bare_old, bare_new = ([line.rstrip(",") for line in lines] for lines in (old, new))
    shown: list[str] = []
    for kind, a, b, c, d in difflib.SequenceMatcher(None, bare_old, bare_new).get_opcodes():
        if kind != "equal":
            shown += [*(f"- {line}" for line in old[a:b]), *(f"+ {line}" for line in new[c:d])]
    return [Change(path, before, after, "\n".join(shown))] if after != before else []


def apply(changes: list[Change]) -> None:
    for planned in changes:
        if current(planned.path) != planned.before:
            raise ConfigError(f"{planned.path} has just been changed by something else. Try again.")
        if planned.after or planned.path.is_symlink():
            replace_file(planned.path, planned.after or "{}\n" * (planned.path.suffix == ".json"))
            continue
        try:
            planned.path.unlink()
        except OSError as error:
            raise ConfigError(f"{planned.path} can't be removed: {error.strerror}.") from None
        if planned.path.parent.name in (".claude", ".codex"):
            with contextlib.suppress(OSError):  # It has other files.
                planned.path.parent.rmdir()
