"""A channel's copy of a repository. It alone talks to the original, and it keeps threads' work."""

import asyncio
import hashlib
import re
import tempfile
import time
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from pathlib import Path

from tagmate.coding.definitions import Repository, path_of
from tagmate.coding.repositories import root_of
from tagmate.runtime.plugins import Registry
from tagmate.tools.sources.definitions import SourceError, fill
from tagmate.tools.sources.git import Git, locked

MAX_PACK = 200 * 2**20
_MAX_BLOB = "2m"  # In a diff, a larger file counts as binary.
_MAX_FILES = 500
_MAX_PATCH = 5 * 2**20
CONFIG = {
    "gc.pruneExpire": "never",  # Worktrees borrow objects that no branch here may have any more.
    "gc.autoDetach": "false",
    "core.hooksPath": "/dev/null",
    "core.fsync": "committed",
    "init.defaultRefFormat": "files",
}


@dataclass(frozen=True, slots=True)
class Changes:
    files: int
    added: int
    removed: int

    def __str__(self) -> str:
        files = f"{self.files:,} file{'s' * (self.files != 1)} changed"
        return f"{files}, +{self.added:,} −{self.removed:,}"


def folder_of(registry: Registry, channel_id: int, repository: Repository) -> Path:
    """Another address under the same name is another repository. A renewed token is not."""
    where = fill(repository.git or repository.path, registry.settings.env)
    digest = hashlib.sha256(re.sub(r"//[^/]*@", "//", where).encode()).hexdigest()[:8]
    return root_of(registry.settings) / str(channel_id) / f"{repository.name}-{digest}"


class Mirror:
    def __init__(self, registry: Registry, folder: Path) -> None:
        self.path, self._git = folder / "mirror.git", Git(registry, CONFIG)

    async def git(self, *args: str) -> str:
        said = await self._git("--git-dir", str(self.path), *args)
        return said.decode(errors="replace").removesuffix("\n")

    async def commit(self, name: str) -> str:
        """Empty if there is none of that name."""
        with suppress(SourceError):
            return await self.git("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
        return ""

    async def fork_point(self, base: str, commit: str) -> str:
        with suppress(SourceError):
            return await self.git("merge-base", f"refs/heads/{base}", commit)
        return await self.commit(f"refs/heads/{base}")

    async def take(self, pack: Path) -> None:
        """Objects from a sandbox, checked as a server would check a push."""
        command = "index-pack", "--stdin", "--strict", f"--max-input-size={MAX_PACK}"
        with pack.open("rb", buffering=0) as given:
            if given.read(12)[8:] != bytes(4):  # Its count of objects.
                given.seek(0)
                await self._git("--git-dir", str(self.path), *command, given=given)

    async def changes(self, old: str, new: str) -> Changes:
        summary = (await self._git(*self._diffing, "--shortstat", old, new)).decode()
        words = (re.search(rf"(\d+) {word}", summary) for word in ("file", "insertion", "deletion"))
        return Changes(*(int(found[1]) if found else 0 for found in words))

    async def patch(self, old: str, new: str, changes: Changes) -> bytes | None:
        """None if it is too large for anyone to read."""
        if changes.files > _MAX_FILES or changes.added + changes.removed > 50_000:
            return None
        with tempfile.NamedTemporaryFile(dir=self.path.parent) as out:  # Lines can be very long.
            await self._git(*self._diffing, "--patch", f"--output={out.name}", old, new)
            patch = await asyncio.to_thread(out.read, _MAX_PATCH + 1)
        return patch if len(patch) <= _MAX_PATCH else None

    @property
    def _diffing(self) -> tuple[str, ...]:
        limit = f"core.bigFileThreshold={_MAX_BLOB}"
        return "-c", limit, "--git-dir", str(self.path), "diff-tree", "-r", "--find-renames"


class Origin:
    """The repository itself. Its credential goes no further than git's environment."""

    def __init__(self, registry: Registry, repository: Repository) -> None:
        self._repository, env = repository, registry.settings.env
        self._git = Git(registry, CONFIG, repository.git, repository.username, repository.token)
        self._url = self._git.url or str(path_of(repository.path, env))

    async def default_branch(self, seconds: float = 60) -> str:
        """The one that threads start from."""
        named = self._repository.branch
        ref = f"refs/heads/{named}" if named else "HEAD"
        listed = await self._git("ls-remote", "--symref", "--", self._url, ref, seconds=seconds)
        if named and listed:
            return named
        if found := re.match(rb"ref: refs/heads/(\S+)\tHEAD\n\w", listed):
            return found[1].decode(errors="replace")
        raise SourceError(f"It has no branch {named}." if named else "Set its `branch`.")

    async def fetch(self, mirror: Mirror, unless_within: float) -> str:
        """Bring the mirror up to date. Gives the branch to start from."""
        async with _one_at_a_time(mirror):
            with suppress(OSError):
                note = _note(mirror)
                base = note.read_text()
                fresh = time.time() - note.stat().st_mtime < unless_within
                if fresh and self._repository.branch in ("", base):
                    return base
            base = await self.default_branch()
            for stale in (*mirror.path.glob("*.lock"), *mirror.path.glob("refs/heads/**/*.lock")):
                stale.unlink()  # Left by a git that was killed.
            await self._git("init", "--quiet", "--bare", "--template=", str(mirror.path))
            what = "--prune", "--", self._url, "+refs/heads/*:refs/heads/*"
            await self._git("--git-dir", str(mirror.path), "fetch", "--quiet", *what)
            await mirror.git("symbolic-ref", "HEAD", f"refs/heads/{base}")
            _note(mirror).write_text(base)
            return base

    async def push(self, mirror: Mirror, commit: str, branch: str, pushed: str) -> None:
        """It may replace what was `pushed` from here before, but never anyone else's commits."""
        ref = f"refs/heads/{branch}"

        async def attempt(*how: str) -> None:
            where = "--git-dir", str(mirror.path)
            await self._git(*where, "push", "--quiet", *how, "--", self._url, f"{commit}:{ref}")

        async with _one_at_a_time(mirror):
            try:
                await attempt()
            except SourceError:
                if not pushed:
                    raise
                _note(mirror).unlink(missing_ok=True)  # So that the next request fetches.
                await attempt(f"--force-with-lease={ref}:{pushed}")
            await mirror.git("update-ref", ref, commit)


def _note(mirror: Mirror) -> Path:
    """Its time is that of the last fetch."""
    return mirror.path / "base-branch"


def _one_at_a_time(mirror: Mirror) -> AbstractAsyncContextManager[None]:
    return locked(mirror.path.with_suffix(".lock"))
