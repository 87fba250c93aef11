"""One thread's checkout of one repository."""

import asyncio
import hashlib
import os
import re
import tempfile
import threading
import time
from contextlib import AbstractAsyncContextManager
from dataclasses import asdict, dataclass
from pathlib import Path

import orjson

from tagmate.coding import keeping
from tagmate.coding.confining import Confinement
from tagmate.coding.repositories.mirror import CONFIG, MAX_PACK, Mirror
from tagmate.coding.site import Mount
from tagmate.config.text import write_text
from tagmate.runtime.plugins import Registry
from tagmate.tools.sources.definitions import SourceError
from tagmate.tools.sources.git import Git, locked
from tagmate.tools.workspace.children import Launch, supervise

AUTHOR = {"name": "Tagmate", "email": "tagmate@localhost"}
_SCRIPT = Path(__file__).parents[1] / "scripts" / "snapshot.sh"
_SECONDS = 300
_LEFT_OUT = {
    "branches": "it has commits on another branch",
    "stash": "it has a stash",
    "nested": "it holds another repository",
}
_CONFIG = """\
[remote "origin"]
\turl = {origin}
\tfetch = +refs/heads/*:refs/remotes/origin/*
[user]
\tname = {name}
\temail = {email}
[gc]
\tauto = 0
"""
_ENV = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ALLOW_PROTOCOL": "none",
    **{f"GIT_{who}_{k.upper()}": v for who in ("AUTHOR", "COMMITTER") for k, v in AUTHOR.items()},
}


@dataclass(slots=True)
class State:
    name: str
    branch: str
    base: str  # The branch that it started from.
    head: str = ""  # The agent's last commit.
    saved: str = ""  # That, or a commit of ours on top with what was uncommitted.
    shown: str = ""  # The files whose diff the thread has seen, as a tree.
    pushed: str = ""
    confined: bool = True
    keep_until: float = 0
    kept_because: str = ""


class Worktree:
    def __init__(self, registry: Registry, confinement: Confinement, folder: Path) -> None:
        self._registry, self._confinement, self.folder = registry, confinement, folder
        self.mirror = Mirror(registry, folder.parent)
        self.state = State("", "", "")

    @staticmethod
    def key(channel_folder: str, thread: str) -> str:
        return hashlib.sha256(f"{channel_folder}\n{thread}".encode()).hexdigest()[:10]

    @property
    def tree(self) -> Path:
        return self.folder / "trees" / self.state.name

    @property
    def mounts(self) -> tuple[Mount, Mount]:
        """They lie to each other as they do outside, so relative paths hold in both places."""
        name = self.state.name
        own = Mount(self.tree, f"/repo/{name}", writable=True)
        return own, Mount(self.mirror.path, f"/repo/.origin/{name}")

    def in_use(self) -> AbstractAsyncContextManager[None]:
        return locked(self.folder / "lock")

    def load(self) -> bool:
        """False if the thread has never had one."""
        try:
            self.state = State(**orjson.loads((self.folder / "state.json").read_bytes()))
        except FileNotFoundError:
            return False
        except (ValueError, TypeError):
            raise SourceError(f"{self.folder / 'state.json'} is damaged.") from None
        return True

    def note(self) -> None:
        write_text(self.folder / "state.json", orjson.dumps(asdict(self.state)).decode())

    def begin(self, name: str, base: str) -> None:
        branch = f"tagmate/{time.strftime('%Y%m%d', time.gmtime())}-{self.folder.name[:6]}"
        self.state = State(name, branch, base)

    async def check_out(self) -> None:
        """As it was last saved. If all that is in the base branch by now, from there."""
        state, git = self.state, Git(self._registry, CONFIG)
        if not state.saved or await self.mirror.fork_point(state.base, state.saved) == state.saved:
            state.head = state.saved = await self.mirror.commit(f"refs/heads/{state.base}")
        draft, origin = self.tree.with_name(".new"), f"../.origin/{state.name}"
        link = self.tree.parent / ".origin" / state.name
        await asyncio.to_thread(keeping.remove, draft, link)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to("../../../mirror.git")
        await git("init", "--quiet", "--template=", f"--initial-branch={state.branch}", str(draft))
        (draft / ".git/objects/info/alternates").write_text(f"../../{origin}/objects\n")
        with (draft / ".git/config").open("a") as config:
            config.write(_CONFIG.format(origin=origin, **AUTHOR))
        await git("-C", str(draft), "fetch", "--quiet", "origin")
        await git("-C", str(draft), "reset", "--quiet", "--hard", state.saved)
        if state.head != state.saved:
            await git("-C", str(draft), "reset", "--quiet", state.head)
        await asyncio.to_thread(self.note)
        draft.rename(self.tree)

    async def save(self) -> str:
        """Copy its work to the mirror. Says what that leaves out, if anything."""
        state = self.state
        lines = await self._snapshot()
        if len(lines) < 2 or not all(map(_is_commit, lines[:2])):
            raise SourceError("Its changes could not be read.")
        head, work, *left_out = lines
        if (head, work) != (state.head, state.saved):
            await self.mirror.git("update-ref", f"refs/saved/{state.branch}", work)
            state.head, state.saved = head, work
            await asyncio.to_thread(self.note)
        return next((_LEFT_OUT[word] for word in left_out if word in _LEFT_OUT), "")

    async def export(self, commit: str) -> str:
        """Copy one of its commits to the mirror. Gives the full id, or "" if there is none."""
        found = next(iter(await self._snapshot(commit)), "")
        return found if found.startswith(commit) and _is_commit(found) else ""

    async def remove(self) -> None:
        """In one step first, so that half of it is never taken for the agent's deletions."""
        gone = self.folder / "removed"
        await asyncio.to_thread(keeping.remove, gone)
        self.tree.parent.rename(gone)
        await asyncio.to_thread(keeping.remove, gone)

    async def _snapshot(self, *commit: str) -> list[str]:
        cancelled = threading.Event()
        with tempfile.TemporaryDirectory(dir=self.folder, ignore_cleanup_errors=True) as out:
            launch = await self._launch(Path(out), *commit)
            try:
                ended = await asyncio.to_thread(supervise, launch, b"", _SECONDS, 2**20, cancelled)
            finally:
                cancelled.set()
            if ended.failed:
                said = ended.reason or ended.output.decode(errors="replace").strip()[-200:]
                raise SourceError(f"Its changes could not be read: {said or 'they are too large'}")
            if (pack := Path(out, "pack")).exists():
                await self.mirror.take(pack)
            return Path(out, "result").read_text(errors="replace").split()  # noqa: ASYNC240

    async def _launch(self, out: Path, *commit: str) -> Launch:
        (own, origin), scratch = self.mounts, Mount(out, "/out")
        # In blocks, which are 512 bytes in some shells and 1,024 in others.
        limited = f'ulimit -f {MAX_PACK // 512}; exec /bin/sh "$@" >"$4/result"'
        env = _ENV | {"PATH": self._registry.settings.env.get("PATH", os.defpath)}
        if problem := await self._confinement.problem():
            if self.state.confined:
                raise SourceError(f"It can't be read safely, since {problem}.")
            sandbox, paths = [], [str(p) for p in (_SCRIPT, self.tree, self.mirror.path, out)]
        else:
            sandbox = [*self._confinement.bubblewrap(), "--bind", str(out), scratch.target]
            for mount in (own, origin):
                sandbox += ["--ro-bind", str(mount.source), mount.target]
            paths = [f"/sandbox/scripts/{_SCRIPT.name}", own.target, origin.target, scratch.target]
            env["PATH"] = "/usr/local/bin:/usr/bin:/bin"
        command = ["/bin/sh", "-c", limited, "sh", *paths, self.state.head, *commit]
        return Launch([*sandbox, *command], env)


def _is_commit(text: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{40}", text))
