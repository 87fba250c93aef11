"""The tools that run code."""

import importlib.util
import sys
from collections.abc import Sequence
from dataclasses import replace

from tagmate.core.errors import ToolError
from tagmate.runtime.context import Context
from tagmate.runtime.tool import Output, Tool, from_function
from tagmate.store.journal import REMOVED
from tagmate.tools.workspace import tree
from tagmate.tools.workspace.files import Files, described
from tagmate.tools.workspace.keeping import deleted
from tagmate.tools.workspace.sandbox import Kind, Sandbox

MAX_CHARTS = 6  # Posted by one call.
_MAX_NAMED = 15
_PACKAGES = {"pandas": "pandas", "numpy": "numpy", "openpyxl": "openpyxl", "docx": "python-docx"}
_MONTY = (
    "Run code in Monty, a subset of Python with only a few standard modules (such as csv, json, "
    "re, math, datetime, pathlib): no pandas, numpy, charts, generators or io."
)


class Running:
    def __init__(self, sandbox: Sandbox, files: Files) -> None:
        self._sandbox, self._files = sandbox, files
        self._tools: list[Tool] | None = None

    async def tools(self, ctx: Context) -> list[Tool]:
        if self._tools is None:
            self._tools = self._offer(await self._sandbox.kind())
        # The shell can start Python, so a rule meant for code must not leave it open.
        rule = ctx.config.rule("run_python")
        return [replace(tool, rule=rule) for tool in self._tools] if rule else self._tools

    async def run_python(self, ctx: Context, code: str) -> Output:
        return await self._run(ctx, "python", code)

    async def run_shell(self, ctx: Context, command: str) -> Output:
        """Run bash in the same sandbox as run_python."""
        return await self._run(ctx, "shell", command)

    def _offer(self, kind: Kind) -> list[Tool]:
        if kind == "none":
            return []
        description = (
            f"{_MONTY if kind == 'monty' else _full_python()} Runs in this channel's workspace: "
            f"files persist, variables don't. No network. {self._sandbox.limits.seconds:g} s limit."
        )
        python = from_function(self.run_python, description=description, step="Running Python")
        shell = from_function(self.run_shell, step="Running a command")
        return [python] if kind == "monty" else [python, shell]

    async def _run(self, ctx: Context, language: str, code: str) -> Output:
        space = self._files.space(ctx)
        outcome = await self._sandbox.run(space, language, code, ctx.transcript.marks)
        if await deleted(ctx, outcome.origin.sources):
            raise ToolError(REMOVED)
        ended, unseen = outcome.ended, outcome.changed
        lines = [ended.output.decode(errors="replace").strip("\n")]
        if ended.reason:
            lines.append(f"[Stopped: {ended.reason}.]")
        elif ended.status:
            lines.append(f"[Exit status {ended.status}.]")
        # Showing a chart is sharing a file, so it goes by that tool's rule.
        if ended.failed or ctx.rule(ctx.services.registry.tools["share_file"]) != "allow":
            unseen = outcome.charts + unseen
        else:
            lines += [await self._post(ctx, chart) for chart in outcome.charts[:MAX_CHARTS]]
            posted = {chart.parts[-1] for chart in outcome.charts[:MAX_CHARTS]}
            unseen = outcome.charts[MAX_CHARTS:] + [e for e in unseen if e.parts[-1] not in posted]
        if unseen:
            lines.append(f"[Saved, but nobody sees them until you share_file: {_names(unseen)}]")
        text, origin = "\n".join(filter(None, lines)), outcome.origin
        return Output(text, failed=ended.failed, marks=origin.marks, sources=origin.sources)

    async def _post(self, ctx: Context, chart: tree.Entry) -> str:
        try:
            return f"[{await self._files.share_file(ctx, chart.path)}]"
        except ToolError as error:
            return f"[Not posted: {error}]"


def _names(entries: Sequence[tree.Entry]) -> str:
    more = f" and {len(entries) - _MAX_NAMED:,} more" if len(entries) > _MAX_NAMED else ""
    return ", ".join(map(described, entries[:_MAX_NAMED])) + more


def _full_python() -> str:
    names = ", ".join(
        name for module, name in _PACKAGES.items() if importlib.util.find_spec(module)
    )
    charts = "matplotlib: plt.show() posts the chart in the thread"
    if not importlib.util.find_spec("matplotlib"):
        charts = "no matplotlib"
    return f"Run Python 3.{sys.version_info.minor} with {names} and {charts}."
