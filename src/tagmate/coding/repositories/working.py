"""A run in its thread's worktrees: they are set up before it, and their diffs posted after."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from tagmate.coding.confining import Confinement
from tagmate.coding.definitions import Repository, granted
from tagmate.coding.repositories import upkeep
from tagmate.coding.repositories.mirror import Changes, Origin, folder_of
from tagmate.coding.repositories.worktree import Worktree
from tagmate.coding.site import Site
from tagmate.core.errors import TagmateError, ToolError
from tagmate.governance import audit
from tagmate.runtime.context import Context
from tagmate.runtime.tool import PRIVATE, Arguments, Output, Tool, from_function
from tagmate.tools.sources.definitions import SourceError

_FRESH = 60  # Seconds for which a fetch will do, once a thread has its worktree.
_INLINE = 2500  # Characters of a diff that are shown without a click.
_NOTE = (
    "{path} is this thread's own checkout of the repository {name}, on the branch {branch}, which "
    "started from origin/{base}. Stay on that branch. The diff of your changes is posted for you, "
    "so don't repeat it. `git fetch` works, but `git push` does not"
)
_PUSH = ": when you are asked to push, commit and then call push_branch."


@dataclass(frozen=True, slots=True)
class _Open:
    repository: Repository
    origin: Origin
    worktree: Worktree


@asynccontextmanager
async def furnished(ctx: Context, site: Site, confinement: Confinement) -> AsyncIterator[None]:
    repositories, opened = granted(Repository, ctx.config, ctx.channel), {}
    async with AsyncExitStack() as stack:
        for name in sorted(repositories):  # In one order, since each is a lock.
            try:
                opened[name] = await _open(ctx, site, confinement, repositories[name], stack)
            except SourceError as error:
                raise TagmateError(f"The repository {name} can't be used. {error}") from None
        site.folder = opened[next(iter(repositories))].worktree.mounts[0]
        site.marks.add(PRIVATE)
        if pushable := {name: each for name, each in opened.items() if each.repository.push}:
            site.tools.append(_pushing(pushable))
        yield
        for each in opened.values():
            await _report(ctx, each.worktree)


async def _open(
    ctx: Context, site: Site, confinement: Confinement, repo: Repository, stack: AsyncExitStack
) -> _Open:
    registry = ctx.services.registry
    key, origin = Worktree.key(ctx.channel.folder, ctx.place.thread), Origin(registry, repo)
    worktree = Worktree(registry, confinement, folder_of(registry, ctx.channel_id, repo) / key)
    await stack.enter_async_context(worktree.in_use())
    known = worktree.load()
    ready = known and worktree.tree.exists()
    try:
        base = await origin.fetch(worktree.mirror, _FRESH if ready else 0)
    except SourceError:
        if not known:
            raise
        base = worktree.state.base  # What the thread has done so far doesn't need the original.
        site.notes.append(f"{repo.name} could not be fetched just now, so origin may be behind.")
    if not known:
        worktree.begin(repo.name, base)
    state = worktree.state
    state.base, state.confined, state.kept_because = base, site.confined, ""
    state.keep_until = time.time() + repo.keep_days * 86400
    await (asyncio.to_thread(worktree.note) if ready else worktree.check_out())
    await ctx.db.write(upkeep.look_later, ctx.services, ctx.channel_id, worktree.folder)
    site.mounts += worktree.mounts
    where = {"path": site.seen(worktree.mounts[0]), "name": repo.name, "branch": state.branch}
    site.notes.append(_NOTE.format(base=base, **where) + (_PUSH if repo.push else "."))
    return _Open(repo, origin, worktree)


async def _report(ctx: Context, worktree: Worktree) -> None:
    """The answer stands, whatever becomes of its diff."""
    try:
        await worktree.save()
        await _show(ctx, worktree, worktree.state.saved)
    except SourceError as error:
        name = worktree.state.name
        await ctx.post(f"⚠️ There is no diff for `{name}`, but its worktree is kept. {error}")


async def _show(ctx: Context, worktree: Worktree, commit: str) -> Changes:
    """Post the branch's whole diff, unless the thread has seen just these files."""
    state, mirror = worktree.state, worktree.mirror
    start = await mirror.fork_point(state.base, commit)
    changes = Changes(0, 0, 0) if start == commit else await mirror.changes(start, commit)
    files = await mirror.git("rev-parse", f"{commit}^{{tree}}") if changes.files else ""
    if files == state.shown:
        return changes
    text = f"`{state.name}`, branch `{state.branch}`: "
    if not files:
        await ctx.post(f"{text}it no longer differs from `{state.base}`.")
    elif patch := await mirror.patch(start, commit, changes):
        shown = ctx.services.clean(readable := patch.decode(errors="replace"))
        inline = len(shown) <= _INLINE and "```" not in shown
        await ctx.post(f"{text}{changes}." + f"\n```diff\n{shown}```" * inline)
        # Other encodings stay as they are, unless there is a secret to take out.
        await ctx.share_file(f"{state.name}.diff", patch if shown == readable else shown.encode())
    else:
        await ctx.post(f"{text}{changes}. That is too much to post as a diff.")
    state.shown = files
    await asyncio.to_thread(worktree.note)
    return changes


def _pushing(opened: dict[str, _Open]) -> Tool:
    """The call names a commit, so what is approved is what is pushed, whatever changes later."""

    async def find(ctx: Context, repository: str, commit: str) -> tuple[_Open, str]:
        name = repository.strip().lower()
        now = granted(Repository, ctx.config, ctx.channel).get(name)
        if name not in opened or now != opened[name].repository:
            raise ToolError(f"That is not a repository to push to. Known: {', '.join(opened)}.")
        try:
            full = await opened[name].worktree.export(commit)
        except SourceError as error:
            raise ToolError(str(error)) from None
        if not full:
            raise ToolError(f"{name} has no commit {commit}.")
        return opened[name], full

    async def push_branch(
        ctx: Context, repository: str, commit: Annotated[str, Field(pattern="^[0-9a-f]{40}$")]
    ) -> Output:
        """Push this thread's branch, once a person approves. `commit` is its full id, as given by
        `git rev-parse HEAD`."""
        each, full = await find(ctx, repository, commit)
        worktree, state = each.worktree, each.worktree.state
        await each.origin.push(worktree.mirror, full, state.branch, state.pushed)
        state.pushed = full
        await asyncio.to_thread(worktree.note)
        what = {"repository": state.name, "branch": state.branch, "commit": full}
        await ctx.db.write(audit.record_for, ctx.run, "branch_pushed", **what)
        told = f"Pushed {full[:10]} to {state.branch} in {state.name}."
        return Output(told, receipt=told)

    async def guard(ctx: Context, arguments: Arguments) -> str:
        each, full = await find(ctx, **arguments)
        state, changes = each.worktree.state, await _show(ctx, each.worktree, full)
        return f"It pushes the branch `{state.branch}` to {state.name}: {changes}."

    return from_function(push_branch, step="Pushing a branch", detail="repository", guard=guard)
