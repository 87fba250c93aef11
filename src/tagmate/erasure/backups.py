"""Taking a backup, and restoring one without undoing what was erased since."""

import asyncio
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import update

from tagmate.config.settings import Settings, prepare_data_dir
from tagmate.core.chat import Person, Role
from tagmate.core.errors import TagmateError
from tagmate.erasure import carrying, changes
from tagmate.governance import audit
from tagmate.governance.access import require
from tagmate.runtime import endings
from tagmate.runtime.recovery import alone
from tagmate.runtime.services import Services
from tagmate.store import backup
from tagmate.store.backup import DATABASE, STAGING, Manifest
from tagmate.store.database import Tx
from tagmate.store.migrate import drop_copies
from tagmate.store.runs import find_runs
from tagmate.store.schema import cursors, outbox, runs

# Runs a Tagmate that serves nothing, on the DATA_DIR of the settings given.
Opener = Callable[[Settings], AbstractAsyncContextManager[Services]]


@dataclass(frozen=True, slots=True)
class Restored:
    manifest: Manifest
    erased: int  # Messages of the backup's that had been erased since.
    problems: list[str]


async def back_up(
    services: Services, by: Person, target: Path, *, secrets: bool = False
) -> tuple[Path, Manifest]:
    """Write a backup to a new file, or into a folder under a dated name."""
    require(by, Role.OPERATOR, "take a backup")
    _need_sqlite(services.settings)
    data_dir = services.settings.data_dir
    path = await asyncio.to_thread(_new_path, data_dir, target)
    await services.db.write(audit.record, "backup", by.id, None, path=str(path), secrets=secrets)
    return path, await asyncio.to_thread(backup.write_backup, data_dir, path, secrets=secrets)


def check(source: Path) -> Manifest:
    """Raises TagmateError unless the backup could be restored."""
    with tempfile.TemporaryDirectory(prefix="tagmate-") as folder:
        return backup.unpack(source, Path(folder))


async def restore(
    settings: Settings, by: Person, source: Path, opener: Opener, *, overwrite: bool = False
) -> Restored:
    """The backup is checked and put right in a folder of its own, before anything is replaced."""
    require(by, Role.OPERATOR, "restore a backup")
    _need_sqlite(settings)
    prepare_data_dir(settings)
    data_dir = settings.data_dir
    with alone(data_dir), _staging(data_dir) as staged:
        manifest = await asyncio.to_thread(backup.unpack, source, staged)
        names = {name.partition("/")[0] for name in manifest.files} | {"channels"}
        if not overwrite and (taken := sorted(n for n in names if _is_taken(data_dir / n))):
            raise TagmateError(
                f"The backup is sound, but {data_dir} already has {', '.join(taken)}. "
                "Add --overwrite to replace that, or restore into another DATA_DIR."
            )
        ledger = await asyncio.to_thread(carrying.read_ledger, settings.database)
        async with opener(settings.model_copy(update={"data_dir": staged})) as services:
            await services.db.write(_end_work, services)
            erased = await carrying.carry(services, by, ledger)
            await services.db.write(_note_restore, by, manifest, ledger.head)
            left = (await changes.finish(services, by, compact=True)).left
        await asyncio.to_thread(_swap, staged, data_dir, names)
    return Restored(manifest, erased, [*filter(None, [ledger.problem]), *left])


def _need_sqlite(settings: Settings) -> None:
    if settings.database_url:
        raise TagmateError(
            "With DATABASE_URL set, use pg_dump and pg_restore for the database, and copy "
            f"{settings.channels_dir} for the files."
        )


def _new_path(data_dir: Path, target: Path) -> Path:
    path = target.resolve()
    if path.is_dir():
        path /= time.strftime("tagmate-%Y-%m-%d-%H%M%S.zip")
    elif not path.suffix and not path.exists():  # A folder was meant, and may not be mounted.
        raise TagmateError(f"There is no folder {path}. Make it, or name a file that ends in .zip.")
    if path.is_relative_to(data_dir):
        raise TagmateError(f"A backup can't be kept in {data_dir}: no erasure would reach it.")
    if not path.parent.is_dir():
        raise TagmateError(f"There is no folder {path.parent}.")
    if path.exists():
        raise TagmateError(f"{path} already exists. Choose another name.")
    return path


@contextmanager
def _staging(data_dir: Path) -> Iterator[Path]:
    staged = data_dir / STAGING
    shutil.rmtree(staged, ignore_errors=True)
    staged.mkdir()
    try:
        yield staged
    finally:
        shutil.rmtree(staged, ignore_errors=True)


def _is_taken(path: Path) -> bool:
    return any(path.iterdir()) if path.is_dir() else path.exists()


def _end_work(tx: Tx, services: Services) -> None:
    """What was under way then has probably been done since, and must not be done twice."""
    endings.stop(tx, services, find_runs(tx, runs.c.state.in_(("queued", "running"))), None)
    tx.run(update(cursors).values(restored_at=time.time()))


def _note_restore(tx: Tx, by: Person, manifest: Manifest, replaced_head: str) -> None:
    # Withdrawing a stopped run's draft would now delete the answer that it became.
    tx.run(update(outbox).where(outbox.c.body.is_not(None)).values(body=None))
    detail = {"made_at": manifest.made_at, "replaced_head": replaced_head}
    audit.record(tx, "restore", by.id, None, **detail)


def _swap(staged: Path, data_dir: Path, names: set[str]) -> None:
    """The database goes last. Until then it has its tombstones, so a restore can be run again."""
    (replaced := staged / STAGING).mkdir()
    try:
        for name in sorted(names - {DATABASE}):
            if (data_dir / name).exists() or (data_dir / name).is_symlink():
                (data_dir / name).rename(replaced / name)
            (staged / name).rename(data_dir / name)
        for suffix in ("-wal", "-shm"):
            (data_dir / f"{DATABASE}{suffix}").unlink(missing_ok=True)
        (staged / DATABASE).replace(data_dir / DATABASE)
    except OSError as error:
        raise TagmateError(
            f"The restore stopped part way: {error}. Put that right, then run it again."
        ) from None
    drop_copies(data_dir / DATABASE)
