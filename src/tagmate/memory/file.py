"""Keeping MEMORY.md and the rows in step, while people and other processes write to both.

Editors take no locks. So the file is never overwritten: it is moved aside, the new one is linked
in only if nobody has saved meanwhile, and what was moved aside is read once more before it goes.
"""

import asyncio
import contextlib
import os
import re
import secrets
import time
from pathlib import Path
from typing import NamedTuple

import structlog
from filelock import AsyncFileLock
from sqlalchemy import select, update

from tagmate.config.settings import Settings
from tagmate.config.text import read_text
from tagmate.core.errors import ConfigError
from tagmate.memory import edits, markdown, rows
from tagmate.memory.tables import facts, files, versions
from tagmate.runtime.services import Services
from tagmate.store.channels import all_channels, load_channel
from tagmate.store.database import Row, Tx, upsert
from tagmate.store.timers import Timer, set_timer

log = structlog.get_logger()

NAME = "MEMORY.md"
JOB = "memory file"
_COPY = re.compile(r"memory\.md|\.memory\.md\.(new|was-.*)", re.IGNORECASE)
MAX_BYTES = 4 << 20
SETTLE = 1  # Seconds for which an editor may still be writing to a file that was moved aside.


class Stamp(NamedTuple):
    file: list[object]  # Differs once the channel's file was edited.
    rows: object  # Differs once any process has changed a fact.


def stamp(settings: Settings, folder: str) -> Stamp:
    own = [_stat(path) for path in _named(settings, folder)]
    return Stamp(own, _stat(f"{settings.data_dir}/memory.changed"))


def _stat(path: str) -> object:
    try:
        stat = os.stat(path)  # noqa: PTH116  (a Path costs more than the call)
    except OSError:
        return None
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def announce(settings: Settings) -> None:
    path, now = settings.data_dir / "memory.changed", time.time_ns()
    path.touch()
    os.utime(path, ns=(now, now))  # The kernel's own clock ticks too slowly.


def changed(tx: Tx, services: Services, channel_id: int) -> None:
    """Call this with every change: the file then follows even after a crash."""
    tx.then(announce, services.settings)
    _look_again(tx, channel_id)


def job(tx: Tx, services: Services, timer: Timer) -> None:
    tx.then(sync_soon, services, timer.channel_id)


def sync_soon(services: Services, channel_id: int) -> None:
    services.tasks.start(sync(services, channel_id), "memory file")


async def sync_all(services: Services) -> list[str]:
    """Read in every channel's file. Returns what is wrong with those that can't be."""
    known = await services.db.read(all_channels)
    present = [id_ for id_, c in known.items() if _named(services.settings, c.folder)]
    return list(filter(None, [await sync(services, id_) for id_ in present]))


async def sync(services: Services, channel_id: int) -> str:
    """Read in hand edits, then show the facts. A file that can't be used is left alone, and the
    reason is returned."""
    folder = (await services.db.read(load_channel, channel_id)).folder
    label = f"channels/{folder}/{NAME}"
    lock = services.settings.data_dir / "locks" / f"memory-{channel_id}"
    try:
        async with AsyncFileLock(lock, run_in_executor=False):
            path = locate(services.settings, folder)
            for _ in range(5):
                if await _sync_once(services, channel_id, path, label):
                    break
            else:
                await services.db.write(_look_again, channel_id)
    except (ConfigError, OSError) as error:
        problem = f"{label}: {error.strerror}." if isinstance(error, OSError) else str(error)
        log.warning("MEMORY.md is out of step", cause=problem)
        return problem
    return ""


def locate(settings: Settings, folder: str) -> Path:
    found = _named(settings, folder)
    if found[1:]:
        raise ConfigError(f"channels/{folder} has {NAME} twice. Keep one.")
    return Path(found[0] if found else settings.channels_dir / folder / NAME).resolve()


def copies(settings: Settings, folder: str) -> list[Path]:
    """The file, its draft and what was set aside. In the middle of a swap, one of them is there."""
    found = (settings.channels_dir / folder).glob("*")
    return [path for path in found if _COPY.fullmatch(path.name)]


def remove(settings: Settings, folder: str) -> None:
    for path in copies(settings, folder):
        path.unlink(missing_ok=True)


def _named(settings: Settings, folder: str) -> list[str]:
    place = f"{settings.data_dir}/channels/{folder}"
    try:
        names = os.listdir(place)  # noqa: PTH208
    except OSError:
        return []
    return [f"{place}/{name}" for name in names if name.lower() == NAME.lower()]


async def _sync_once(services: Services, channel_id: int, path: Path, label: str) -> bool:
    """False if someone saved meanwhile, so that it must be done again."""
    db = services.db
    state = await db.read(_state, channel_id) or await db.write(_open, channel_id)

    async def read_in(text: str) -> list[markdown.Block]:
        blocks = await asyncio.to_thread(lambda: markdown.parse(services.clean(text)))
        if markdown.digest(text) != state.seen:
            base = markdown.revision_of(text, state.token)
            await edits.read_in(db, channel_id, blocks, base, label)
            await db.write(_saw, channel_id, text)
            announce(services.settings)
        return blocks

    for aside in _set_aside(path):
        late = read_text(aside, f"{label}'s copy {aside.name}", MAX_BYTES)
        if aside != (settled := _aside(path, late, aside.suffix)):
            await read_in(late)
            aside.rename(settled)
        elif time.time() - aside.stat().st_ctime > SETTLE:
            aside.unlink()
    text = read_text(path, label, MAX_BYTES)
    wanted = text
    last = markdown.marker(state.token, await db.read(rows.revision, rows.own_shelf(channel_id)))
    if markdown.digest(text) != state.seen or not text.endswith(f"{last}\n"):
        wanted = await db.read(_render, channel_id, await read_in(text), state.token)
    if wanted in (text, ""):
        if _set_aside(path):
            await db.write(_look_again, channel_id)
        return True
    if await asyncio.to_thread(_swap, path, text, wanted):
        await db.write(_saw, channel_id, wanted)
        await db.write(_look_again, channel_id)
        return not any(_was_written_to(path, aside, label) for aside in _set_aside(path))
    return False


def _render(tx: Tx, channel_id: int, blocks: list[markdown.Block], token: str) -> str:
    shelf = rows.own_shelf(channel_id)
    if not (revision := rows.revision(tx, shelf)):
        return ""
    ever = select(versions.c.digest, facts.c.id).join_from(facts, versions)
    owners = dict(map(tuple, tx.all(ever.where(facts.c.shelf == shelf).order_by(versions.c.id))))
    text = markdown.render(blocks, {f.id: f for f in rows.in_state(tx, [shelf])}, owners)
    # The marker is last, so that a file which is cut short can't pass for lines deleted.
    return f"{text}\n\n{markdown.marker(token, revision)}\n"


def _swap(path: Path, old: str, new: str) -> bool:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.new")
    draft.unlink(missing_ok=True)
    try:
        with draft.open("xb") as out:
            out.write(new.encode())
            out.flush()
            os.fsync(out.fileno())
        with contextlib.suppress(FileNotFoundError):
            draft.chmod(path.stat().st_mode)
            path.rename(_aside(path, old, f".{secrets.token_hex(4)}"))
        try:
            path.hardlink_to(draft)
        except FileExistsError:
            return False
        except OSError:  # This file system has no links.
            draft.rename(path)
    finally:
        draft.unlink(missing_ok=True)
    return True


def _aside(path: Path, text: str, suffix: str) -> Path:
    """The name says what the file held when it was last read."""
    return path.with_name(f".{path.name}.was-{markdown.digest(text)}{suffix}")


def _set_aside(path: Path) -> list[Path]:
    return sorted(path.parent.glob(f".{path.name}.was-*"))


def _was_written_to(path: Path, aside: Path, label: str) -> bool:
    return aside != _aside(path, read_text(aside, label, MAX_BYTES), aside.suffix)


def _state(tx: Tx, channel_id: int) -> Row:
    return tx.one(select(files).where(files.c.channel_id == channel_id))


def _open(tx: Tx, channel_id: int) -> Row:
    values = {"channel_id": channel_id, "token": secrets.token_hex(4), "seen": markdown.digest("")}
    tx.run(upsert(files).on_conflict_do_nothing(), values)
    return _state(tx, channel_id)


def _saw(tx: Tx, channel_id: int, text: str) -> None:
    tx.run(update(files).where(files.c.channel_id == channel_id).values(seen=markdown.digest(text)))


def _look_again(tx: Tx, channel_id: int) -> None:
    set_timer(tx, Timer(JOB, channel_id, "", time.time() + SETTLE), replace=False)
