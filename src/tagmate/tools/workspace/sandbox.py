"""Choosing a sandbox that works on this machine, and running code in it."""

import asyncio
import importlib.metadata
import importlib.util
import json
import re
import secrets
import shutil
import sysconfig
import tempfile
import threading
from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

from tagmate.config.settings import Settings
from tagmate.core.checks import Check
from tagmate.tools.workspace import seccomp, tree
from tagmate.tools.workspace.bubblewrap import Bubblewrap
from tagmate.tools.workspace.children import Ended, Launch, Places, own_python, supervise
from tagmate.tools.workspace.limits import MB, Limits
from tagmate.tools.workspace.received import AREAS, Origin
from tagmate.tools.workspace.space import MOUNT, Workspace
from tagmate.tools.workspace.watch import DiskWatch

MAX_OUTPUT = 1_000_000  # Bytes.
Kind = Literal["bubblewrap", "monty", "none"]

_FIX = (
    "On Linux, install bubblewrap 0.8 or later (apt install bubblewrap) and allow it user "
    "namespaces, then restart. docs/sandbox.md has the steps for Ubuntu and Docker."
)


@dataclass(frozen=True, slots=True)
class Outcome:
    ended: Ended
    origin: Origin  # Of all that the code could have read.
    changed: list[tree.Entry]
    charts: list[tree.Entry]  # Those that it asked to show.


class Sandbox:
    def __init__(self, settings: Settings, limits: Limits) -> None:
        self._settings, self.limits = settings, limits
        self._places = Places(limits.at_once, patience=limits.seconds)
        self._choosing, self._warming = asyncio.Lock(), threading.Lock()
        self._kind: Kind | None = None
        self._bubblewrap: Bubblewrap | None = None
        self._problems: list[str] = []
        self._fonts: list[Path] | None = None

    async def kind(self) -> Kind:
        """The first call finds out by running something."""
        if self._kind is None:
            async with self._choosing:
                self._kind = self._kind or await asyncio.to_thread(self._choose)
        return self._kind

    async def check(self) -> list[Check]:
        kind, why = await self.kind(), " ".join(self._problems)
        if kind == "bubblewrap":
            return [Check("Sandbox", "ok", "Python and a shell run in bubblewrap.")]
        what = "Code runs in Monty: no shell, pandas or charts."
        if kind == "none":
            what = "Code can't be run."
        if not why:
            return [Check("Sandbox", "ok", f"TAGMATE_SANDBOX_KIND={self.limits.kind}. {what}")]
        if kind == "monty":
            return [Check("Sandbox", "warn", f"{what} {why}", _FIX)]
        fix = f"{_FIX} For plain Python on any system, pip install pydantic-monty."
        return [Check("Sandbox", "fail", f"{what} {why}", fix)]

    async def run(
        self, space: Workspace, language: str, code: str, marks: Collection[str] = ()
    ) -> Outcome:
        await self.kind()
        return await self._places.run(partial(self._run, space, language, code, set(marks)))

    def _choose(self) -> Kind:
        self._problems = []
        if self.limits.kind == "auto":
            program, rules = shutil.which("bwrap"), seccomp.program()
            if not program or not rules:
                problem = "it needs x86-64 or ARM64" if program else "bwrap is not installed"
            else:
                self._bubblewrap = Bubblewrap(program, rules, self._settings)
                if not (problem := self._probe()):
                    return "bubblewrap"
                self._bubblewrap = None
            self._problems.append(f"Bubblewrap can't be used: {problem}.")
        if self.limits.kind != "off":
            installed = importlib.util.find_spec("pydantic_monty")
            if not (problem := self._probe() if installed else "it is not installed"):
                return "monty"
            self._problems.append(f"Monty can't be used: {problem}.")
        return "none"

    def _probe(self) -> str:
        """Why the sandbox in hand does not work, if it doesn't."""
        try:
            with tempfile.TemporaryDirectory() as folder:
                space = Workspace(Path(folder), "", Limits(seconds=30))
                ended = self._run(space, "python", "6 * 7", set(), threading.Event()).ended
        except OSError as error:
            return str(error)
        said = ended.output.decode(errors="replace").strip()
        return "" if said == "42" else ended.reason or said[-300:].rstrip(".") or "it crashed"

    def _run(
        self, space: Workspace, language: str, code: str, marks: set[str], stop: threading.Event
    ) -> Outcome:
        if self._bubblewrap and re.search("pandas|plot|seaborn", code):
            self._warm_up(stop)
        space.prepare()
        origins = space.received.origins().values()
        marks.update(mark for origin in origins for mark in origin.marks)
        charts = f"charts/{secrets.token_hex(3)}"
        with space.changing(marks):
            before = space.entries()
            if space.excess(before):  # Left so by a crash or a lowered cap: see all of it.
                before = list(tree.walk(space.root))
            with self._launch(space, language, charts) as launch:
                given = code.encode(errors="replace")
                ended = supervise(launch, given, space.limits.seconds, MAX_OUTPUT, stop)
            if excess := space.excess(after := space.entries()):
                space.remove_new(before)
                ended = replace(ended, reason=f"{excess}, so the files that it added were removed")
                after = []
            marks |= space.marks()
        known = {(entry.parts, entry.info.st_ctime_ns, entry.info.st_size) for entry in before}
        changed = [
            entry
            for entry in sorted(after, key=lambda entry: (entry.info.st_ctime_ns, entry.parts))
            if entry.is_file
            and (entry.parts, entry.info.st_ctime_ns, entry.info.st_size) not in known
        ]
        return Outcome(
            ended,
            Origin(marks, {source for origin in origins for source in origin.sources}),
            [entry for entry in changed if not entry.path.startswith(charts)],
            [entry for entry in changed if entry.path.startswith(charts)],
        )

    def _launch(
        self, space: Workspace, language: str, charts: str
    ) -> AbstractContextManager[Launch]:
        if self._bubblewrap:
            return self._bubblewrap.launch(space, language, charts, self._fonts or ())
        return nullcontext(_monty(space))

    def _warm_up(self, stop: threading.Event) -> None:
        """Make the font list and bytecode once. Code can't: no cache is shared and writable."""
        with self._warming:
            if self._fonts is not None or not importlib.util.find_spec("matplotlib"):
                return
            version = importlib.metadata.version("matplotlib")
            cache = self._settings.data_dir / "cache" / f"matplotlib-{version}"
            if not any(cache.glob("fontlist-*.json")):
                env = {"MPLCONFIGDIR": str(cache), "HOME": str(cache)}
                supervise(own_python("warm_up.py", **env), b"", self.limits.seconds / 2, MB, stop)
            self._fonts = list(cache.glob("fontlist-*.json")) or None


def _monty(space: Workspace) -> Launch:
    written = {"mode": "read-write", "write_bytes_limit": space.limits.file_mb * MB}
    mounts = [{"host_path": str(space.root), "virtual_path": MOUNT, **written}]
    for area in AREAS:
        folder = str(space.received.folder / area)
        mounts.append({"host_path": folder, "virtual_path": f"{MOUNT}/{area}", "mode": "read-only"})
    binary = shutil.which("monty", path=sysconfig.get_path("scripts"))
    job = {"mounts": mounts, "memory": space.limits.memory_mb * MB, "binary": binary}
    launch = own_python("monty_main.py", json.dumps(job))
    return replace(launch, check=DiskWatch(space))
