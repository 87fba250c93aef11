"""The record of who did what, where and when."""

import time

from sqlalchemy import insert

from tagmate.store.database import Tx, dumps
from tagmate.store.runs import Run
from tagmate.store.schema import audit

_ADD = insert(audit)


def record(
    tx: Tx,
    action: str,
    actor: str,
    channel_id: int | None,
    run_id: int | None = None,
    /,
    **detail: object,
) -> None:
    """Call this in the transaction that makes the change, so that neither stands alone."""
    where = {"at": time.time(), "channel_id": channel_id, "run_id": run_id}
    tx.run(_ADD, where | {"actor": actor, "action": action, "detail": dumps(detail)})


def record_for(tx: Tx, run: Run, action: str, /, **detail: object) -> None:
    record(tx, action, run.requester.id, run.channel_id, run.id, **detail)
