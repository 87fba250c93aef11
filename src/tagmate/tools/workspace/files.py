"""The tools that read, list, write and share the workspace's files."""

import asyncio
import secrets
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import Field

from tagmate.core.errors import ToolError
from tagmate.core.platform import Uploads
from tagmate.runtime.context import Context
from tagmate.runtime.tool import Output, Tool
from tagmate.store.journal import REMOVED
from tagmate.tools.workspace import tree
from tagmate.tools.workspace.documents import Reader, Unreadable
from tagmate.tools.workspace.keeping import deleted, keep
from tagmate.tools.workspace.limits import MB, Limits
from tagmate.tools.workspace.received import AREAS, RESULTS, Origin
from tagmate.tools.workspace.space import Workspace, parts_of

MAX_FILE = 50 * MB  # To read or share.
MAX_WRITE = 5 * MB
MAX_SHARES = 20  # In one run.
MAX_LISTED = 200
SPILL_OVER, _HEAD, _TAIL = 12_000, 6000, 1500  # Characters.
_MAX_SPILL = 10_000_000


def described(entry: tree.Entry) -> str:
    return f"{entry.path} ({entry.info.st_size:,} bytes)"


class Files:
    def __init__(self, limits: Limits, reader: Reader) -> None:
        self._limits, self._reader = limits, reader

    def space(self, ctx: Context) -> Workspace:
        return Workspace(ctx.folder, ctx.place.thread, self._limits)

    async def read_file(
        self, ctx: Context, path: str, offset: Annotated[int, Field(ge=0)] = 0
    ) -> Output:
        """Read a page of a workspace file: text, PDF, Word, Excel or image."""
        content, origin = await asyncio.to_thread(self.space(ctx).read, path, MAX_FILE)
        try:
            page = await self._reader.page(path, content, offset)
        except Unreadable as error:
            raise ToolError(f"{path} can't be read: {error}.") from None
        if await deleted(ctx, origin.sources):
            raise ToolError(REMOVED)
        return replace(page, marks=origin.marks, sources=origin.sources)

    async def list_files(self, ctx: Context, folder: str = "") -> Output:
        """List the files in this channel's workspace, newest first."""
        return await asyncio.to_thread(_listing, self.space(ctx), parts_of(folder))

    async def write_file(self, ctx: Context, path: str, text: str) -> str:
        """Create or replace a text file in the workspace."""
        if len(content := text.encode(errors="replace")) > MAX_WRITE:
            raise ToolError(f"Not written: the text is larger than {MAX_WRITE // MB} MB.")
        await asyncio.to_thread(self.space(ctx).write, path, content, set(ctx.transcript.marks))
        return f"Wrote {len(content):,} bytes. Nobody sees {path} unless you call share_file."

    async def share_file(self, ctx: Context, path: str) -> str:
        """Post a workspace file in this thread. Links to workspace files don't work."""
        content, _ = await asyncio.to_thread(self.space(ctx).read, path, MAX_FILE)
        return await share(ctx, path, content)


async def share(ctx: Context, path: str, content: bytes) -> str:
    if not content:
        raise ToolError(f"{path} is empty.")
    copies = f"artifacts/{ctx.run.id}-*/*"
    shared = await asyncio.to_thread(lambda: list(ctx.folder.glob(copies)))
    if await asyncio.to_thread(_among, content, shared):
        return f"{path} is already posted in this thread."
    if len(shared) >= MAX_SHARES:
        raise ToolError(f"One request can post at most {MAX_SHARES} files. Zip them.")
    kept = await ctx.share_file(Path(path).name, content)
    if not isinstance(ctx.platform, Uploads) or len(content) > ctx.platform.limits.file_bytes:
        return f"{path} can't be uploaded here. The thread is told that a copy is at {kept}."
    return f"Posted {path} in this thread. Don't link to it or embed it."


def _among(content: bytes, files: list[Path]) -> bool:
    return any(f.stat().st_size == len(content) and f.read_bytes() == content for f in files)


def _listing(space: Workspace, folder: tree.Parts) -> Output:
    space.prepare()
    entries = [entry for entry in tree.walk(space.received.folder) if entry.parts[0] in AREAS]
    entries += space.entries()
    entries = [e for e in entries if e.is_file and e.parts[: len(folder)] == folder]
    entries.sort(key=lambda entry: -entry.info.st_mtime_ns)
    lines = [described(entry) for entry in entries[:MAX_LISTED]]
    if len(entries) > MAX_LISTED:
        lines.append(f"… and {len(entries) - MAX_LISTED:,} more. List one folder.")
    # Names are text that somebody chose, too.
    known = space.received.origins()
    origins = [known[entry.path] for entry in entries[:MAX_LISTED] if entry.path in known]
    marks = space.marks().union(*(origin.marks for origin in origins))
    sources = {source for origin in origins for source in origin.sources}
    return Output("\n".join(lines) or "There are no files.", marks=marks, sources=sources)


async def spill(ctx: Context, tool: Tool, output: Output) -> Output:
    """Keep a long result in a file, and show its two ends."""
    text = output.text
    if (
        len(text) <= SPILL_OVER
        or tool.name == "read_file"
        or ctx.config.rule("read_file") == "deny"
    ):
        return output
    path = f"{RESULTS}/{tool.name}-{secrets.token_hex(4)}.txt"
    # As `read_file` will see it, so that offsets agree.
    text = text.replace("\r\n", "\n")
    # A result can repeat its arguments, and so anything that the conversation has read.
    sources = {*output.sources, *filter(None, [ctx.run.message_id])}
    origin = Origin({*output.marks, *ctx.transcript.marks}, sources)
    if not await keep(ctx, path, text[:_MAX_SPILL].encode(), origin):
        return replace(output, text=REMOVED, images=())
    kept = "All" if len(text) <= _MAX_SPILL else f"The first {_MAX_SPILL:,} of"
    note = (
        f"[… {kept} {len(text):,} characters are in {path}. "
        f'Read on with read_file(path="{path}", offset={_HEAD}). The end follows. …]'
    )
    return replace(output, text=f"{text[:_HEAD]}\n{note}\n{text[_HEAD:][-_TAIL:]}")
