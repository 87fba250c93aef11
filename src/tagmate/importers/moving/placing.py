"""Adding settings and channel files. Whatever is there already stays as it is."""

import contextlib
import os
import re
import tempfile
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from tagmate.config.settings import load_settings
from tagmate.config.text import change_env_file, read_env_file
from tagmate.core.errors import ConfigError
from tagmate.core.report import Report
from tagmate.runtime.services import Services
from tagmate.store.channels import all_channels

_EXAMPLE = re.compile(r"your[_-].*|.*[_-]your[_-].*|.*\.\.\.", re.IGNORECASE)
_REROUTES = re.compile(r"LLM_MODEL|\w+_BASE_URL")


@contextlib.contextmanager
def reporting(report: Report, path: Path) -> Iterator[None]:
    """Name a file that can't be used, and go on."""
    try:
        yield
    except ConfigError as error:
        report.problems.append(str(error))
    except OSError as error:
        report.problems.append(f"{error.filename or path}: {error.strerror}.")


def read_settings(path: Path) -> dict[str, str]:
    """A `.env`, less the values that were left as its example had them."""
    values = read_env_file(path)
    return {name: value for name, value in values.items() if not _EXAMPLE.fullmatch(value)}


def renamed(
    old: Mapping[str, str], names: Mapping[str, str], report: Report, handled: Collection[str] = ()
) -> dict[str, str]:
    """The values under our names. Of two with the same new name, the first in `names` counts."""
    if rest := sorted(name for name in old if name not in names and name not in handled):
        report.note(f"Not carried over, having no counterpart: {', '.join(rest)}.")
    return {ours: old[theirs] for theirs, ours in reversed(list(names.items())) if theirs in old}


async def add_settings(services: Services, values: Mapping[str, str], report: Report) -> None:
    settings, path = services.settings, services.settings.env_file
    in_use = any(channel.joined for channel in (await services.db.read(all_channels)).values())
    saved, new = read_env_file(path), {}
    for name, value in sorted(values.items()):
        if settings.env.get(name, value) != value:
            report.note(f"Kept your {name}, which differs from the other tool's.")
        elif in_use and name not in settings.env and _REROUTES.fullmatch(name):
            report.note(
                f"Did not set {name}={value}: it would send the channels that you already "
                f"have somewhere new. To use it, add it to {path}."
            )
        elif name not in saved:
            with reporting(report, path):  # A bad value would keep Tagmate from starting.
                load_settings(environ={"DATA_DIR": str(settings.data_dir), name: value})
                new[name] = value
    if new:
        with reporting(report, path):
            change_env_file(path, new)
            report.note(f"Added to {path}, for the next start: {', '.join(new)}.")


def add_file(services: Services, name: str, content: bytes, report: Report) -> bool:
    """Write `channels/<name>` unless it exists, in any letter case. True if it has this content."""
    path = services.settings.channels_dir / name
    path.parent.mkdir(parents=True, exist_ok=True)
    for other in path.parent.iterdir():
        if other.name.lower() == path.name.lower():
            same = other.is_file() and other.read_bytes() == content
            if not same:
                report.note(f"Kept your channels/{name}, which differs from the other tool's.")
            return same
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".") as draft:
        draft.write(content)
        draft.flush()
        os.fsync(draft.fileno())
        path.hardlink_to(draft.name)  # Whole at once, and never over a file written meanwhile.
    report.files += 1
    return True
