"""Tagmate's tools as an MCP server that is bound to one run."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

import orjson
from aiohttp import web

from tagmate.coding.calls import Calls, Result
from tagmate.coding.site import Site
from tagmate.core.errors import ToolError
from tagmate.core.model import ToolSpec
from tagmate.runtime.context import Context
from tagmate.runtime.tool import Arguments, Tool
from tagmate.runtime.turn import SILENCE, RunTurn, Silence
from tagmate.tools.workspace import tree
from tagmate.tools.workspace.files import MAX_FILE, share
from tagmate.tools.workspace.space import Workspace, parts_of

Json = dict[str, Any]

_AGENTS_HAVE_THEIR_OWN = ("run_shell", "run_python", "write_file", "list_files", "start_subtask")
_VERSIONS = ("2025-03-26", "2025-06-18", "2025-11-25")
_MOST_LISTED = 60
_LONGEST_NAME = 50  # Agents put `mcp__tagmate__` before it, and providers take 64 characters.
_KEEP_ALIVE = 15
_LOAD = "load_tools"
_SHARING = "Post a file from the working folder or the channel's workspace in this thread."
_CALL = ToolSpec(
    "call_tool",
    f"Call a tool that {_LOAD} has described.",
    {
        "type": "object",
        "properties": {"name": {"type": "string"}, "arguments": {"type": "object"}},
        "required": ["name", "arguments"],
    },
)


class Toolbox:
    def __init__(self, turn: RunTurn, site: Site, space: Workspace) -> None:
        self._turn, self._ctx, self._site, self._space = turn, turn.ctx, site, space

    async def tools(self) -> dict[str, Tool]:
        tools = await self._ctx.all_tools() | {tool.name: tool for tool in self._site.tools}
        if native := tools.get("share_file"):
            spec = replace(native.spec, description=_SHARING)
            tools["share_file"] = replace(native, spec=spec, run=self._share)
        return {name: tool for name, tool in tools.items() if name not in _AGENTS_HAVE_THEIR_OWN}

    async def _share(self, ctx: Context, arguments: Arguments) -> str:
        path = arguments["path"]
        return await share(ctx, path, await asyncio.to_thread(self._read, path))

    async def listed(self) -> list[ToolSpec]:
        """An agent reads this once, so tools that don't fit in it are called through another."""
        tools = await self.tools()
        offered = [t for t in tools.values() if self._ctx.rule(t) != "deny" and t.name != _LOAD]
        rare = len(offered) > _MOST_LISTED
        shown = [
            replace(tool.spec, name=name)
            for tool in offered
            if len(name := _short(tool.name)) <= _LONGEST_NAME
            and not (rare and tool.on_demand and name != tool.name)
        ]
        if len(shown) < len(offered):
            shown += [tools[_LOAD].spec, _CALL] if _LOAD in tools else []
        return shown + [SILENCE] * self._turn.may_be_silent

    async def call(self, calls: Calls, name: str, arguments: Json) -> Json:
        if name == SILENCE.name and self._turn.may_be_silent:
            raise Silence
        if name == _CALL.name and isinstance(arguments.get("arguments", {}), dict):
            name, arguments = str(arguments.get("name")), arguments.get("arguments", {})
        self._ctx.reload()
        tools = await self.tools()
        if name not in tools and f"mcp__{name}" in tools:
            name = f"mcp__{name}"
        return _content(await calls.serve(name[:200], arguments, tools), tools)

    def _read(self, path: str) -> bytes:
        site = self._site
        full = PurePosixPath(site.seen(site.folder), path)
        if full.is_relative_to(workspace := site.seen(site.workspace)):
            return self._space.read(str(full.relative_to(workspace)), MAX_FILE)[0]
        if not full.is_relative_to(folder := site.seen(site.folder)):
            raise ToolError(f"Copy {path} into {workspace} first.")
        try:
            parts = parts_of(str(full.relative_to(folder))) or (".",)
            return tree.read(site.folder.source, parts, MAX_FILE)[0]
        except OSError as error:
            raise ToolError(f"{path} can't be used: {error.strerror}.") from None


async def answer(
    request: web.BaseRequest,
    toolbox: Toolbox,
    calls: Calls,
    start: Callable[[Coroutine[Any, Any, Json]], "asyncio.Task[Json]"],
) -> web.StreamResponse:
    """MCP's streamable HTTP, without sessions."""
    if request.method != "POST":
        return web.Response(status=405, headers={"allow": "POST"})
    try:
        message = orjson.loads(await request.read())
        orjson.dumps([message])  # It reads more levels of nesting than it can write.
        method, params = message.get("method"), message.get("params") or {}
        name, arguments = str(params.get("name")), dict(params.get("arguments") or {})
    except (ValueError, TypeError, AttributeError):
        return _json({"id": None, "error": {"code": -32600, "message": "Not a request."}}, 400)
    if "id" not in message or not method:
        return web.Response(status=202)
    reply = {"id": message["id"]}
    if method == "tools/call":
        return await _when_done(request, reply, start(toolbox.call(calls, name, arguments)))
    if method == "tools/list":
        tools = [
            {"name": spec.name, "description": spec.description, "inputSchema": spec.parameters}
            for spec in await toolbox.listed()
        ]
        return _json(reply | {"result": {"tools": tools}})
    if method == "initialize":
        asked = params.get("protocolVersion")
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "tagmate", "version": "1"}}
        version = asked if asked in _VERSIONS else _VERSIONS[-1]
        return _json(reply | {"result": about | {"protocolVersion": version}})
    unknown = {"error": {"code": -32601, "message": "There is no such method."}}
    return _json(reply | ({"result": {}} if method == "ping" else unknown))


async def _when_done(
    request: web.BaseRequest, reply: Json, call: "asyncio.Task[Json]"
) -> web.StreamResponse:
    """As a stream, since a call may wait for a person for longer than a client does for a byte."""
    stream = web.StreamResponse(headers={"content-type": "text/event-stream"})
    with suppress(ConnectionError):
        await stream.prepare(request)
        while not (await asyncio.wait([call], timeout=_KEEP_ALIVE))[0]:
            await stream.write(b": working\n\n")
        data = _encoded(reply | {"result": call.result()})
        await stream.write(b"event: message\ndata: " + data + b"\n\n")
    return stream


def _short(name: str) -> str:
    return name.removeprefix("mcp__")


def _content(result: Result, tools: Mapping[str, Tool]) -> Json:
    loaded = [tools[name].spec for name in result.get("unlocks", ()) if name in tools]
    described = (
        f"{spec.name}: {spec.description}\n{orjson.dumps(spec.parameters, default=dict).decode()}"
        for spec in loaded
    )
    content = [{"type": "text", "text": "\n".join((result["text"], *described))}]
    content += [{"type": "image", "mimeType": m, "data": d} for m, d in result.get("images", ())]
    return {"content": content, "isError": result["failed"]}


def _encoded(message: Json) -> bytes:
    return orjson.dumps({"jsonrpc": "2.0"} | message, default=dict)


def _json(message: Json, status: int = 200) -> web.Response:
    return web.Response(body=_encoded(message), status=status, content_type="application/json")
