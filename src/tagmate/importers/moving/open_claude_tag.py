"""open-claude-tag: its settings and channel folders are ours too. Its history is in SQLite."""

import contextlib
import re
import sqlite3
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

from tagmate.config.text import MAX_FILE_BYTES
from tagmate.core.chat import Channel, Message, Person, Place, Role
from tagmate.core.errors import ConfigError, TagmateError
from tagmate.core.report import Report
from tagmate.importers.moving import placing
from tagmate.importers.rows import EXPORTED
from tagmate.importers.storing import open_channel, store_all
from tagmate.platforms.shapes import clean_name, seconds, string
from tagmate.platforms.slack import parts, reading
from tagmate.runtime.services import Services

_SAME = (
    "SLACK_BOT_TOKEN SLACK_APP_TOKEN LLM_MODEL ANTHROPIC_API_KEY OPENAI_API_KEY GEMINI_API_KEY "
    "GROQ_API_KEY CONTEXT_WINDOW_MESSAGES ALLOWED_WORKSPACE_IDS OPENAI_BASE_URL ANTHROPIC_BASE_URL"
)
_SETTINGS = {name: name for name in _SAME.split()} | {
    f"{provider}_API_BASE": f"{provider}_BASE_URL" for provider in ("OPENAI", "ANTHROPIC", "OLLAMA")
}
_SLACK_ID = re.compile(r"[CDG][A-Z0-9]{2,30}")
_FILES = ("channel.md", "memory.md", "tools.toml", "budget.md")
_HISTORY = (
    "SELECT channel_id, CAST(ts AS TEXT), CAST(thread_ts AS TEXT), role, user_id, display_name,"
    " content FROM messages ORDER BY channel_id, id"
)


async def move(
    services: Services, path: Path, report: Report, progress: Callable[[int, int], object]
) -> None:
    old = placing.read_settings(path / ".env")
    data = _data_dir(path, old.get("DATA_DIR", "data"))
    await placing.add_settings(
        services, placing.renamed(old, _SETTINGS, report, ["DATA_DIR"]), report
    )
    for folder in sorted(data.glob("channels/*/")):
        if not _SLACK_ID.fullmatch(folder.name):
            report.note(f"Left out {folder}: its name is not a Slack channel's id.")
        else:
            await open_channel(services, _channel(folder.name), report)
            _copy(services, folder, report)
    databases = sorted(data.glob("workspaces/*/messages.db"))
    for done, database in enumerate(databases):
        found = _history(database, report)
        await store_all(services, found, report, partial(progress, done, len(databases)))


def _data_dir(path: Path, written: str) -> Path:
    for folder in (path / Path(written).expanduser(), path / "data", path):
        if (folder / "channels").is_dir() or (folder / "workspaces").is_dir():
            return folder
    raise TagmateError(
        f"{path} has no channels or workspaces folder. Give open-claude-tag's own folder, "
        "or its DATA_DIR."
    )


def _channel(key: str) -> Channel:
    return Channel("slack", "", key, kind="dm" if key.startswith("D") else "private")


def _copy(services: Services, folder: Path, report: Report) -> None:
    for path in sorted(folder.rglob("*")):
        inside = path.relative_to(folder)
        if any(part.startswith(".") for part in inside.parts) or (
            path.is_dir() and not path.is_symlink()
        ):
            continue
        if inside.parts[0].lower() not in (*_FILES, "skills"):
            report.note(f"Left out {path}: Tagmate would not read it.")
            continue
        with placing.reporting(report, path):
            if path.is_symlink() or not path.is_file():
                raise ConfigError(f"{path}: a link, which is not followed. Copy it yourself.")
            if path.stat().st_size > 40 * MAX_FILE_BYTES:
                raise ConfigError(f"{path}: larger than 10 MB.")
            placing.add_file(services, f"{folder.name}/{inside}", path.read_bytes(), report)
    # A broken rule is copied too: the channel then refuses to work, rather than work without it.
    with placing.reporting(report, folder):
        services.files.layer(folder.name)


def _history(path: Path, report: Report) -> Iterator[Message]:
    channel_of, skipped = cache(_channel), 0
    try:
        address = f"{path.resolve().as_uri()}?mode=ro"
        with contextlib.closing(sqlite3.connect(address, uri=True)) as db:
            db.text_factory = partial(bytes.decode, errors="replace")
            for row in db.execute(_HISTORY):
                key, *fields = map(string, row)
                if _SLACK_ID.fullmatch(key) and seconds(fields[0]):
                    yield _message(channel_of(key), *fields)
                else:
                    skipped += 1
    except sqlite3.Error as error:
        report.problems.append(f"{path}: {error}.")
    if skipped:
        report.problems.append(f"{path}: {skipped:,} of its rows have no readable channel or ts.")


def _message(
    channel: Channel, ts: str, thread_ts: str, role: str, user: str, name: str, text: str
) -> Message:
    ours = role == "assistant"
    # It notes its replies under its own clock's time, which is not their id in Slack.
    key = EXPORTED + ts if ours else ts
    author = Person(user, clean_name(name) or user, Role.SELF if ours else Role.MEMBER)
    place = Place(channel, parts.conversation(channel, key, thread_ts, agents=False))
    return Message(place, key, author, text if ours else reading.readable(text, {}), seconds(ts))
