"""Clearing worktrees away. One goes only once all its work is in the mirror."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack
from pathlib import Path

from tagmate.coding.confining import Confinement
from tagmate.coding.repositories import TIDY, root_of
from tagmate.coding.repositories.worktree import Worktree
from tagmate.governance import audit
from tagmate.runtime.services import Services
from tagmate.store.database import Tx
from tagmate.store.timers import Timer, set_timer
from tagmate.tools.sources.definitions import SourceError


def look_later(tx: Tx, services: Services, channel_id: int, folder: Path) -> None:
    at = time.time() + services.settings.tagmate_thread_idle_hours * 3600
    set_timer(tx, Timer(TIDY, channel_id, f"{folder.parent.name}/{folder.name}", at))


def worktrees(services: Services, confinement: Confinement) -> Iterator[tuple[int, Worktree]]:
    """With their channels. Those that were cleared away are among them."""
    for note in sorted(root_of(services.settings).glob("*/*/*/state.json")):
        worktree = Worktree(services.registry, confinement, note.parent)
        if note.parents[2].name.isdigit() and worktree.load():
            yield int(note.parents[2].name), worktree


async def tidy(services: Services, channel_id: int, worktree: Worktree, *, now: bool) -> str:
    """Says why it stays, if it does. One with changes stays until it is due, unless it is `now`."""
    async with AsyncExitStack() as stack:
        try:
            async with asyncio.timeout(0.05):
                await stack.enter_async_context(worktree.in_use())
        except TimeoutError:
            return "it is in use"
        if not worktree.load() or not worktree.tree.exists():
            return ""
        state = worktree.state
        try:
            state.kept_because = await worktree.save()
            changed = await worktree.mirror.fork_point(state.base, state.saved) != state.saved
        except SourceError as error:
            state.kept_because, changed = f"saving it failed. {error}", True
        await asyncio.to_thread(worktree.note)
        if state.kept_because:
            return state.kept_because
        if changed and not now and time.time() < state.keep_until:
            return "it was used lately"
        await worktree.remove()
    what = {"repository": state.name, "branch": state.branch, "saved": state.saved}
    await services.db.write(audit.record, "worktree_removed", "tagmate", channel_id, None, **what)
    return ""
