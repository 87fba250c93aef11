"""Picking up where an ended process left off.

One server and any number of terminals can share a DATA_DIR. Each holds a file lock for as long
as it lives and marks its runs with that lock's name, so the kernel says whose runs are orphans.
"""

import contextlib
import secrets
import time
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout
from sqlalchemy import select, update

from tagmate.core.errors import TagmateError
from tagmate.governance import ledger
from tagmate.runtime.services import Services
from tagmate.store.database import Tx
from tagmate.store.runs import UNFINISHED, find_runs
from tagmate.store.schema import runs

CLUSTER = "cluster"  # The name of all its processes: Temporal says which of them works on a run.


@contextlib.contextmanager
def ownership(data_dir: Path, *, serving: bool) -> Iterator[str]:
    """Gives this process's name. Only one process at a time can be the server."""
    name = secrets.token_hex(8)
    with contextlib.ExitStack() as stack:
        if serving:
            try:
                stack.enter_context(FileLock(data_dir / "server.lock", blocking=False))
            except Timeout:
                raise TagmateError(
                    f"Another Tagmate is already serving {data_dir}. Stop it first, or give "
                    "this one its own DATA_DIR and its own chat app."
                ) from None
        path = data_dir / "locks" / name
        path.parent.mkdir(exist_ok=True)
        stack.callback(path.unlink, missing_ok=True)
        stack.enter_context(FileLock(path))
        yield name


@contextlib.contextmanager
def alone(data_dir: Path) -> Iterator[None]:
    """Other processes take the migration lock as they start, so none can begin meanwhile."""
    locks = [data_dir / "server.lock", data_dir / "tagmate.migrating"]
    with contextlib.ExitStack() as stack:
        try:
            for path in locks:
                stack.enter_context(FileLock(path, blocking=False))
            for path in (*data_dir.glob("locks/*"), *data_dir.glob("hub-locks/*")):
                with FileLock(path, blocking=False):
                    pass
        except Timeout:
            fix = "Stop it first, and any coding session that uses the agent hub."
            raise TagmateError(f"Tagmate is running on {data_dir}. {fix}") from None
        yield


def recover(tx: Tx, services: Services) -> None:
    """A server resumes all it can reach; a terminal only background work of local channels."""
    owners = {row.owner for row in tx.all(select(runs.c.owner).where(UNFINISHED).distinct())}
    owners |= ledger.holders(tx)
    folder = services.settings.data_dir / "locks"
    if services.settings.temporal_address:
        owners.discard(CLUSTER)
    gone = [name for name in owners - {None, services.owner} if not _alive(folder / name)]
    # No request outlasts its run, so an older one is one whose settling could not be written.
    ledger.settle_abandoned(tx, gone, time.time() - services.settings.tagmate_run_seconds - 600)
    tx.run(update(runs).where(UNFINISHED, runs.c.owner.in_(gone)).values(owner=None))
    for run in find_runs(tx, UNFINISHED, runs.c.owner.is_(None)):
        platform = run.place.channel.platform
        background = platform == "local" and not run.message_id and not run.parent_id
        if run.state == "waiting" and run.wake_at is None:
            continue  # Whatever it waits for will wake it.
        if platform in services.registry.platforms and (services.serving or background):
            tx.then(services.wake, run)


def has_company(services: Services) -> bool:
    """Whether another process may be using this DATA_DIR. It disturbs no lock."""
    names = (path.name for path in services.settings.data_dir.glob("locks/*"))
    # A name with a hyphen is a feature's lock, whose file outlasts its holder.
    return any(name != services.owner and "-" not in name for name in names)


def _alive(path: Path) -> bool:
    try:
        with FileLock(path, blocking=False):
            path.unlink(missing_ok=True)
    except Timeout:
        return True
    return False
