"""The command line that puts code in bubblewrap."""

import os
import sys
import sysconfig
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tagmate.config.settings import Settings
from tagmate.tools.workspace.children import SCRIPTS, Launch, package_folders
from tagmate.tools.workspace.limits import MB
from tagmate.tools.workspace.received import AREAS
from tagmate.tools.workspace.space import MOUNT, Workspace
from tagmate.tools.workspace.watch import TreeWatch

ISOLATION = (
    *("--unshare-all", "--unshare-user", "--disable-userns", "--die-with-parent"),
    *("--cap-drop", "ALL", "--uid", "1000", "--gid", "1000", "--hostname", "sandbox"),
)
_SYSTEM = (
    *("/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/libexec"),
    *("/usr/share", "/usr/local/lib", "/etc/alternatives", "/etc/fonts", "/etc/ld.so.cache"),
)
_ENV = {
    "PATH": "/sandbox/bin:/usr/bin:/bin",
    "HOME": "/tmp",
    "LANG": "C.UTF-8",
    "TZ": "UTC",
    "PYTHONUNBUFFERED": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
    "MPLBACKEND": "module://sandbox_charts",
    "MPLCONFIGDIR": "/tmp/.matplotlib",
    # One thread for each core would count against the caps on a large machine.
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
}


def mounts(needed: Iterable[Path], private: Iterable[Path]) -> list[str]:
    """Show what is needed. Cover what is private within that, and show what is needed in there."""
    wanted = dict.fromkeys(private, False) | dict.fromkeys(needed, True)
    arguments: list[str] = []
    covers: list[str] = []
    for path in sorted((p for p in wanted if p.exists()), key=lambda path: len(path.parts)):
        visible = next((wanted[parent] for parent in path.parents if parent in wanted), False)
        if wanted[path] and not visible:
            arguments += ["--ro-bind", str(path), str(path)]
        elif visible and not wanted[path] and path.is_dir():
            arguments += ["--tmpfs", str(path)]
            covers += ["--remount-ro", str(path)]
        elif visible and not wanted[path]:
            arguments += ["--ro-bind", "/dev/null", str(path)]
    return arguments + covers


def _private(settings: Settings) -> list[Path]:
    candidates = (Path.cwd(), Path(sys.prefix).parent, *Path(__file__).parents)
    signs = (".env", ".git", "pyproject.toml")
    checkouts = [p for p in candidates if any(os.access(p / sign, os.F_OK) for sign in signs)]
    paths = (settings.data_dir, settings.channels_dir, settings.env_file, Path.home(), *checkouts)
    return [path.resolve() for path in paths]


def system_view(settings: Settings, more: Iterable[Path] = ()) -> list[str]:
    """The system's programs and our Python, read-only, without Tagmate's own files."""
    python = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
    system = [Path(path) for path in _SYSTEM]
    links = [path for path in system if path.is_symlink() and len(path.parts) == 2]
    # Only these parts of an installation: its prefix may be a home folder or a checkout.
    libraries = (Path(sysconfig.get_path("stdlib")), Path(sys.base_prefix, "lib"))
    needed = [path for path in system if path not in links]
    needed += [python, *(path.resolve() for path in libraries), *package_folders(), *more]
    arguments = mounts(needed, _private(settings))
    for link in links:
        arguments += ["--symlink", str(link.readlink()), str(link)]
    for name in ("python", "python3"):
        arguments += ["--symlink", str(python), f"/sandbox/bin/{name}"]
    return arguments


class Bubblewrap:
    def __init__(self, program: str, seccomp: bytes, settings: Settings) -> None:
        self._seccomp = seccomp
        self._env = _ENV | {"PYTHONPATH": ":".join(map(str, ("/sandbox/lib", *package_folders())))}
        self._start = [program, *ISOLATION]
        self._system = [*system_view(settings), "--ro-bind", str(SCRIPTS), "/sandbox/lib"]

    @contextmanager
    def launch(
        self, space: Workspace, language: str, charts: str, fonts: Sequence[Path]
    ) -> Iterator[Launch]:
        limits = space.limits
        scratch = ("--size", str(limits.tmp_mb * MB), "--tmpfs")
        arguments = [*self._start, *scratch, "/tmp", *self._system]
        arguments += ["--proc", "/proc", "--dev", "/dev", *scratch, "/dev/shm"]
        arguments += ["--bind", str(space.root), MOUNT, "--chdir", MOUNT]
        for area in AREAS:
            arguments += ["--ro-bind", str(space.received.folder / area), f"{MOUNT}/{area}"]
        for file in fonts:
            arguments += ["--ro-bind-try", str(file), f"{_ENV['MPLCONFIGDIR']}/{file.name}"]
        for path in ("/proc", "/dev", "/"):
            arguments += ["--remount-ro", path]
        caps = (limits.memory_mb * MB, limits.file_mb * MB, limits.processes)
        command = ["python", "-S", "/sandbox/lib/sandbox_main.py", language, *map(str, caps)]
        with tempfile.TemporaryFile(buffering=0) as rules, tempfile.TemporaryFile() as info:
            rules.write(self._seccomp)
            rules.seek(0)
            fds = (rules.fileno(), info.fileno())
            arguments += ["--seccomp", str(fds[0]), "--info-fd", str(fds[1]), "--", *command]
            # The environment is set on bwrap itself, since code can read that of process 1.
            env = self._env | {"CHARTS": f"{MOUNT}/{charts}"}
            yield Launch(arguments, env, fds, TreeWatch(space, info.fileno()))
