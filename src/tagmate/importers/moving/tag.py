"""Tag: its settings."""

import json
from collections.abc import Callable
from pathlib import Path

from tagmate.config.text import read_text
from tagmate.core.errors import ConfigError, TagmateError
from tagmate.core.report import Report
from tagmate.importers.moving import placing
from tagmate.runtime.services import Services

_SAME = (
    "SLACK_BOT_TOKEN SLACK_APP_TOKEN SLACK_ALLOWED_USER_IDS SLACK_CHANNEL_IDS "
    "MFS_URL MFS_ALLOWED_SCOPES MFS_TOKEN"
)
_SETTINGS = {name: name for name in _SAME.split()} | {
    "SLACK_CHANNEL_ID": "SLACK_CHANNEL_IDS",
    "OPENTAG_DEFAULT_MODEL": "LLM_MODEL",
    "OPENTAG_BACKEND": "LLM_MODEL",
    "OPENTAG_DEFAULT_EFFORT": "LLM_THINKING",
    "OPENTAG_THREAD_MAX_CONTEXT_TOKENS": "TAGMATE_THREAD_TOKENS",
    "OPENTAG_THREAD_IDLE_HOURS": "TAGMATE_THREAD_IDLE_HOURS",
    "OPENTAG_TIMEOUT_SECONDS": "TAGMATE_IDLE_SECONDS",
    "OPENTAG_MAX_TIMEOUT_SECONDS": "TAGMATE_RUN_SECONDS",
    "OPENTAG_BACKEND_ATTEMPTS": "TAGMATE_MODEL_ATTEMPTS",
    "MFS_SLACK_HISTORY_DAYS": "TAGMATE_BACKFILL_DAYS",
}
_VALUES = {
    "LLM_THINKING": {"none": "off", "max": "xhigh", "ultra": "xhigh"},
    # To Tag, 0 means that a conversation always starts afresh.
    "TAGMATE_THREAD_TOKENS": {"0": "1"},
    "TAGMATE_THREAD_IDLE_HOURS": {"0": "0.0001"},
}
_BACKENDS = {"claude": "claude-code", "codex": "codex"}


async def move(
    services: Services, path: Path, report: Report, progress: Callable[[int, int], object]
) -> None:
    places = (path, path / "config/settings.json", path / "settings.json", path / ".env")
    file = next(filter(Path.is_file, places), None)
    old = _read(file) if file else {}
    if not old.keys() & _SETTINGS.keys():
        raise TagmateError(f"{path} has none of Tag's settings. Give its config/settings.json.")
    new = placing.renamed(old, _SETTINGS, report)
    for name in new.keys() & _VALUES.keys():
        new[name] = _VALUES[name].get(new[name].lower(), new[name])
    if model := new.pop("LLM_MODEL", ""):
        backend, _, variant = model.partition(":")
        if ours := _BACKENDS.get(backend.lower()):
            new["LLM_MODEL"] = f"{ours}/{variant}" if variant else ours
        else:
            report.problems.append(f"{file}: the model {model!r} is neither codex nor claude.")
    await placing.add_settings(services, new, report)
    if "MFS_URL" in new:
        report.note("To search MFS, a channel needs a [[source]] with `mfs = true` in tools.toml.")


def _read(path: Path) -> dict[str, str]:
    if path.suffix.lower() != ".json":
        return placing.read_settings(path)
    try:
        found = json.loads(read_text(path, str(path)))
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid JSON: {error}.") from None
    if not isinstance(found, dict):
        raise ConfigError(f'{path}: expected {{"NAME": "value", …}}.')
    for name, value in found.items():
        if type(value) not in (str, int):  # Passing over it could drop an allow-list.
            raise ConfigError(f"{path}: expected text or a whole number for {name[:80]}.")
    return {name.upper(): text for name, value in found.items() if (text := str(value).strip())}
