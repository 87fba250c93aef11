"""`tagmate import claude-slack`: its configuration, and then its database."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from tagmate.core.errors import TagmateError
from tagmate.core.report import Report
from tagmate.hub.moving import config, history
from tagmate.hub.moving.old import Old
from tagmate.hub.moving.roster import Roster
from tagmate.hub.rules import load_rules
from tagmate.runtime.services import Services
from tagmate.store.database import Tx

_DATABASE, _CONFIG = "claude-slack.db", "claude-slack.config.yaml"


async def move(
    services: Services, path: Path, report: Report, progress: Callable[[int, int], object]
) -> None:
    database, settings = _locate(path)
    with closing(Old(database)) as old:
        links = config.move(settings, services.settings.data_dir, report) if settings else []
        rules, tables = load_rules(services.settings.data_dir), old.directory()

        def enrol(tx: Tx) -> Roster:
            roster = Roster(tables, services.clean)
            roster.save(tx, rules, links)
            return roster

        roster = await services.db.write(enrol)
        for note in roster.notes:
            report.note(note)
        report.problems += roster.problems
        report.channels |= roster.channel_ids
        await history.move(services, old, roster, rules, report, progress)
    report.note(
        "Agents' own files decide their channels and privacy from their next session on. Remove "
        "claude-slack from Claude Code, and run `tagmate agents install --global`."
    )


def _locate(path: Path) -> tuple[Path, Path | None]:
    """Its database, and its configuration if there is one. Versions keep them in other places."""
    if path.is_file() and path.suffix.lower() not in (".yaml", ".yml"):
        return path, _find(_CONFIG, "config", *path.parents[:3])
    start = path.parents[:3] if path.is_file() else (path, path.parent)
    homes = *start, *(start[0] / n for n in ("claude-slack", ".claude/claude-slack", ".claude"))
    if not (database := _find(_DATABASE, "data", *homes)):
        raise TagmateError(
            f"{path} has no {_DATABASE}. Give that file, or claude-slack's folder, which is "
            "usually ~/.claude/claude-slack."
        )
    return database, path if path.is_file() else _find(_CONFIG, "config", *homes)


def _find(name: str, folder: str, *homes: Path) -> Path | None:
    places = (place for home in homes for place in (home / folder / name, home / name))
    return next(filter(Path.is_file, places), None)
