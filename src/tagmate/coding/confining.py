"""Starting an agent's process: in bubblewrap with no network or, by the operator's choice, bare."""

import asyncio
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from tagmate.coding.site import Mount, Site
from tagmate.config.settings import Settings
from tagmate.core.errors import ModelError
from tagmate.tools.workspace import seccomp
from tagmate.tools.workspace.bubblewrap import ISOLATION, system_view
from tagmate.tools.workspace.children import package_folders
from tagmate.tools.workspace.limits import MB, Limits, load_limits
from tagmate.tools.workspace.watch import ProcessWatch, first_process

_SCRIPTS = Path(__file__).parent / "scripts"
_PORTS = (18470, 18471)  # On the sandbox's own loopback: our endpoint, and the way out.
# What building software needs, beyond what running Python does.
_TOOLCHAINS = (
    *("/usr/include", "/usr/sbin", "/usr/local/bin", "/usr/local/include", "/usr/local/share"),
    *("/usr/local/go", "/etc/ssl/certs", "/etc/ssl/openssl.cnf", "/etc/pki/tls/certs"),
    *("/etc/pki/ca-trust/extracted", "/etc/os-release"),
)
_ETC = {
    "passwd": "agent:x:1000:1000::/home/agent:/bin/bash\n",
    "group": "agent:x:1000:\n",
    "hosts": "127.0.0.1 localhost sandbox\n::1 localhost\n",
}
_LINE = 64 * MB  # Of an agent's output. Images come within a line.
_TAIL = 2000
_LEAST_FREE = 256 * MB


class Confinement:
    """What this machine can enforce."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.limits = settings, load_limits(settings)
        self._problem: str | None = None
        self._views: dict[tuple[Path, ...], list[str]] = {}

    async def problem(self) -> str:
        """Why an agent can't be confined, if that is so."""
        if self._problem is None:
            self._problem = await asyncio.to_thread(self._probe)
        return self._problem

    def bubblewrap(self, needs: Sequence[Path] = ()) -> list[str]:
        if (key := tuple(needs)) not in self._views:
            view = system_view(self.settings, (*map(Path, _TOOLCHAINS), *needs))
            scratch = ("--size", str(self.settings.tagmate_agent_memory_mb * MB // 2), "--tmpfs")
            self._views[key] = [
                *(shutil.which("bwrap") or "bwrap", *ISOLATION, *scratch, "/tmp", *view),
                *("--proc", "/proc", "--dev", "/dev", *scratch, "/dev/shm"),
                *("--ro-bind", str(_SCRIPTS), "/sandbox/scripts"),
            ]
        return list(self._views[key])

    def _probe(self) -> str:
        if self.limits.kind != "auto":
            return f"TAGMATE_SANDBOX_KIND is {self.limits.kind}"
        if not shutil.which("bwrap"):
            return "bubblewrap is not installed"
        if not seccomp.program():
            return "bubblewrap needs x86-64 or ARM64"
        command = [*self.bubblewrap(), "/sandbox/bin/python", "-IS", "-c", ""]
        try:
            tried = subprocess.run(command, env={}, capture_output=True, timeout=30)
        except (OSError, subprocess.TimeoutExpired) as error:
            return f"bubblewrap can't be run ({type(error).__name__})"
        said = tried.stderr.decode(errors="replace").strip().rstrip(".")[-200:]
        return f"bubblewrap fails ({said or 'it crashed'})" if tried.returncode else ""


class Child:
    """One agent's process, and all that it starts."""

    def __init__(self, confinement: Confinement, site: Site, kept: Path) -> None:
        self._confinement, self._site = confinement, site
        self._home = Mount(kept / "home", "/home/agent", writable=True)
        self._given = Mount(kept / "given", "/sandbox/given")
        self._open = ExitStack()
        self._process: asyncio.subprocess.Process | None = None
        self._watch: ProcessWatch | None = None
        self._info, self._free, self._killed = -1, 0, False
        self.listeners: list[socket.socket] = []
        self.complaints = ""  # The end of its error output.
        if not site.confined:
            self.listeners.append(self._open.enter_context(socket.create_server(("127.0.0.1", 0))))
        self.url = f"http://127.0.0.1:{_PORTS[0] if site.confined else self._bare_port}"
        self.home = site.seen(self._home)

    @property
    def _bare_port(self) -> int:
        return int(self.listeners[0].getsockname()[1])

    def give(self, name: str, content: str) -> str:
        path = self._given.source / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode(errors="replace"))
        return f"{self._site.seen(self._given)}/{name}"

    async def start(
        self, command: Sequence[str], env: Mapping[str, str], needs: Sequence[Path]
    ) -> asyncio.subprocess.Process:
        site, pipe = self._site, asyncio.subprocess.PIPE
        line, theirs = socket.socketpair()
        self._line = self._open.enter_context(line)
        self._free = shutil.disk_usage(site.folder.source).free
        with theirs:
            fds = [theirs.fileno()]
            before = self._confined(needs, fds) if site.confined else self._bare(fds)
            self._process = await asyncio.create_subprocess_exec(
                *(*before, *command),
                env=self._env() | dict(env),
                cwd="/" if site.confined else site.folder.source,
                pass_fds=fds,
                start_new_session=True,
                limit=_LINE,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
            )
        if site.confined:
            await _readable(line)
            handles = socket.recv_fds(line, 1, len(_PORTS))[1]
            self.listeners = [self._open.enter_context(socket.socket(fileno=h)) for h in handles]
            if not handles:
                await self.hear_complaints()
                raise ModelError("The coding agent's sandbox could not be set up.")
        return self._process

    async def hear_complaints(self) -> None:
        assert self._process and self._process.stderr
        while piece := await self._process.stderr.read(1 << 16):
            self.complaints = (self.complaints + piece.decode(errors="replace"))[-_TAIL:]

    def excess(self) -> str | None:
        """A reason to end it. Blocks."""
        most = self._confinement.settings.tagmate_agent_disk_mb
        free = shutil.disk_usage(self._site.folder.source).free
        if self._free - free > most * MB:
            return f"more than {most:,} MB were written to the disk"
        if free < min(_LEAST_FREE, self._free // 2):
            return "the disk is nearly full"
        return self._watch() if self._watch else None

    def kill(self) -> None:
        if self._process and not self._killed:
            self._killed = True
            with suppress(OSError):  # Without a sandbox, this is what ends it.
                self._line.shutdown(socket.SHUT_WR)
            if self._site.confined:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(self._process.pid, signal.SIGKILL)

    async def end(self) -> None:
        """Returns once nothing of it is left."""
        self.kill()
        with self._open:
            if not (process := self._process):
                return
            self._open.callback(process._transport.close)  # type: ignore[attr-defined]
            deadline = time.monotonic() + 3
            while self._lives(process) and time.monotonic() < deadline:  # noqa: ASYNC110
                await asyncio.sleep(0.002)

    def _lives(self, process: asyncio.subprocess.Process) -> bool:
        """A sandbox's first process is the last to go."""
        if process.returncode is None:
            return True
        try:
            stat = (first_process(self._info) / "stat").read_bytes()
        except OSError:
            return False
        return stat.rpartition(b")")[2].split()[:1] not in ([b"Z"], [b"X"], [])

    def _bare(self, fds: list[int]) -> list[str]:
        return [sys.executable, "-IS", str(_SCRIPTS / "tether.py"), str(fds[0])]

    def _confined(self, needs: Sequence[Path], fds: list[int]) -> list[str]:
        site, settings = self._site, self._confinement.settings
        arguments = self._confinement.bubblewrap(needs)
        for name, text in _ETC.items():
            self.give(name, text)
            arguments += ["--ro-bind", str(self._given.source / name), f"/etc/{name}"]
        mounts = dict.fromkeys((self._home, self._given, site.workspace, site.folder, *site.mounts))
        for mount in sorted(mounts, key=lambda mount: mount.target.count("/")):
            how = "--bind" if mount.writable else "--ro-bind"
            arguments += [how, str(mount.source), mount.target]
        for path in ("/proc", "/dev", "/"):
            arguments += ["--remount-ro", path]
        rules, info = (self._open.enter_context(tempfile.TemporaryFile(buffering=0)) for _ in "ab")  # noqa: SIM115
        rules.write(seccomp.program() or b"")
        rules.seek(0)
        self._info = info.fileno()
        fds += [rules.fileno(), self._info]
        limits = Limits(processes=2048, memory_mb=settings.tagmate_agent_memory_mb)
        self._watch = ProcessWatch(limits, self._info)
        return [
            *(*arguments, "--chdir", site.folder.target),
            *("--seccomp", str(fds[1]), "--info-fd", str(fds[2]), "--"),
            *("/sandbox/bin/python", "-IS", "/sandbox/scripts/enter.py"),
            *(str(fds[0]), ",".join(map(str, _PORTS))),
        ]

    def _env(self) -> dict[str, str]:
        site = self._site
        env = {"HOME": self.home, "LANG": "C.UTF-8", "TZ": "UTC", "GIT_TERMINAL_PROMPT": "0"}
        if not site.confined:
            path = self._confinement.settings.env.get("PATH", os.defpath)
            return env | {"PATH": ":".join((*site.path, path))} | site.env
        # As the user's packages, which a project's own virtual environment does not see.
        version = "{}.{}".format(*sys.version_info)
        folders = "\n".join(map(str, package_folders()))
        self.give(f"lib/python{version}/site-packages/tagmate.pth", folders)
        env |= {"PYTHONUSERBASE": self._given.target, "USER": "agent", "MPLBACKEND": "agg"}
        env["PATH"] = ":".join((*site.path, "/sandbox/bin:/usr/local/bin:/usr/bin:/bin"))
        way_out = f"http://127.0.0.1:{_PORTS[1]}"
        proxies = {"http_proxy": way_out, "https_proxy": way_out}
        proxies["no_proxy"] = "127.0.0.1,localhost,::1"
        return env | proxies | {name.upper(): value for name, value in proxies.items()} | site.env


async def _readable(line: socket.socket) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(line.fileno(), ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(line.fileno())
