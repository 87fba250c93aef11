"""A shallow clone of a repository, kept in DATA_DIR. Its credential is never written down."""

import asyncio
import contextlib
import hashlib
import os
import re
import shutil
import signal
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import IO
from urllib.parse import unquote, urlsplit

from filelock import FileLock, Timeout

from tagmate.runtime.plugins import Registry
from tagmate.tools.connectors.servers import is_loopback
from tagmate.tools.sources.definitions import Source, SourceError, fill

FETCH_SECONDS = 600

_PASSED_ON = re.compile(r"PATH|HOME|SSH_AUTH_SOCK|GIT_SSH_COMMAND|GIT_SSL_CAINFO|(?i:\w+_proxy)")
_SSH = re.compile(r"ssh://\w\S+|\w[\w.-]*@\w[\w.-]*:\S+")
_HELPER = r"""!f() { printf 'username=%s\npassword=%s\n' "$SOURCE_USER" "$SOURCE_TOKEN"; }; f"""
_CONFIG = {"core.logAllRefUpdates": "false", "gc.autoDetach": "false", "gc.pruneExpire": "now"}


@contextlib.asynccontextmanager
async def locked(path: Path) -> AsyncIterator[None]:
    """One at a time, among tasks and among processes."""
    lock = FileLock(path, thread_local=False)
    while True:
        with contextlib.suppress(Timeout):
            lock.acquire(blocking=False)
            break
        await asyncio.sleep(0.1)
    try:
        yield
    finally:
        lock.release()


def clone_folder(source: Source, registry: Registry) -> Path:
    """Channels share a clone only if they name the same branch with the same credential."""
    url = fill(source.git, registry.settings.env)
    plain = re.sub(r"//[^/]*@", "//", url)  # A renewed token keeps the clone.
    what = "\n".join((plain, source.git, source.branch, source.username, source.token))
    return registry.settings.data_dir / "sources" / hashlib.sha256(what.encode()).hexdigest()[:24]


async def fetch(source: Source, registry: Registry) -> None:
    folder = clone_folder(source, registry)
    git = _git(source, registry)
    async with locked(folder.with_suffix(".lock")):
        # Git's folder stands beside the files, so that no repository can write into it.
        store = folder.with_suffix(".git")
        for stale in store.glob("*.lock"):  # Left by a git that was killed.
            stale.unlink()
        await git("init", "--quiet", "--bare", "--template=", str(store))
        here = ("--git-dir", str(store))
        branch = source.branch or "HEAD"
        await git(*here, "fetch", "--quiet", "--depth=1", "--no-tags", "--", git.url, branch)
        folder.mkdir(exist_ok=True)
        await git(*here, "--work-tree", str(folder), "reset", "--quiet", "--hard", "FETCH_HEAD")


async def probe(source: Source, registry: Registry) -> None:
    git = _git(source, registry)
    if not await git("ls-remote", "--", git.url, source.branch or "HEAD", seconds=20):
        raise SourceError(f"The repository has no branch {source.branch or 'HEAD'}.")


async def remove_clones(registry: Registry, but: set[Path]) -> None:
    for store in (registry.settings.data_dir / "sources").glob("*.git"):
        if (folder := store.with_suffix("")) not in but:
            async with locked(folder.with_suffix(".lock")):
                for path in (folder, store):
                    await asyncio.to_thread(shutil.rmtree, path, ignore_errors=True)


def _git(source: Source, registry: Registry) -> "Git":
    return Git(registry, _CONFIG, source.git, source.username, source.token)


class Git:
    """Runs git with nobody's own settings. With no `url`, it reaches only local folders."""

    def __init__(
        self,
        registry: Registry,
        config: Mapping[str, str],
        url: str = "",
        username: str = "",
        token: str = "",
    ) -> None:
        env = registry.settings.env
        self._clean = registry.clean
        self._env = {name: value for name, value in env.items() if _PASSED_ON.fullmatch(name)}
        self._env.setdefault("PATH", os.environ.get("PATH", os.defpath))
        self._env.setdefault("GIT_SSH_COMMAND", "ssh -o BatchMode=yes")
        self._env |= {
            "GIT_ALLOW_PROTOCOL": "https:http:ssh" if url else "file",
            "GIT_CONFIG_GLOBAL": os.devnull,  # Its filters and credentials are a person's own.
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_TERMINAL_PROMPT": "0",
        }
        config = dict(config)
        self.url, self._token = fill(url, env), fill(token, env)
        user = fill(username, env)
        if found := re.fullmatch(r"(https?://)(?:(\S*)@)?([^\s/@]+)(/[^\s@]*)?", self.url):
            scheme, login, host, path = found.groups("")
            self.url = scheme + host + path
            name, colon, password = map(unquote, login.partition(":"))
            if colon or self._token:
                user, self._token = user or name, self._token or password
            else:
                self._token = name
            registry.redact.add(self._token)
            if self._token:
                if urlsplit(self.url).scheme == "http" and not is_loopback(self.url):
                    raise SourceError("A credential is sent only over https.")
                config[f"credential.{scheme}{host}.helper"] = _HELPER  # For this host alone.
                self._env |= {"SOURCE_USER": user or "x-access-token", "SOURCE_TOKEN": self._token}
        elif url and not _SSH.fullmatch(self.url):
            raise SourceError("git must be an https or ssh URL. A local checkout goes in path.")
        self._options = [part for item in config.items() for part in ("-c", "=".join(item))]

    async def __call__(
        self, *args: str, seconds: float = FETCH_SECONDS, given: IO[bytes] | None = None
    ) -> bytes:
        pipe, null = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
        try:
            process = await asyncio.create_subprocess_exec(
                *("git", *self._options, *args),
                env=self._env,
                cwd="/",
                stdin=given or null,
                stdout=pipe,
                stderr=pipe,
                start_new_session=True,
            )
        except FileNotFoundError:
            raise SourceError("git is not installed.") from None
        try:
            out, said = await asyncio.wait_for(process.communicate(), seconds)
        except TimeoutError:
            raise SourceError(f"git did not finish in {seconds:g} seconds.") from None
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()
        if process.returncode:
            text = said.decode(errors="replace")
            text = text.replace(self._token, "…") if self._token else text
            raise SourceError(f"git failed: {' '.join(self._clean(text).split())[-300:]}")
        return out
