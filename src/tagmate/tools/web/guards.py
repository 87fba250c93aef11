"""When a request to the web could carry data out, and so needs a person's approval."""

from collections.abc import Mapping, Sequence
from urllib.parse import unquote

import orjson
from yarl import URL

from tagmate.core.chat import Role
from tagmate.runtime.context import Context
from tagmate.runtime.gate import find_tool
from tagmate.runtime.tool import PRIVATE, UNTRUSTED, Tool
from tagmate.store import journal
from tagmate.store.database import Tx
from tagmate.store.journal import Entry
from tagmate.store.messages import LINES, Line, recent_lines, thread_lines
from tagmate.store.runs import Run, children_of, find_runs
from tagmate.store.schema import messages, runs
from tagmate.tools.web.links import holds, names_host

_WEB_TOOLS = ("web_search", "fetch_url")


async def exposed(ctx: Context, name: str) -> str | None:
    """A response's calls run side by side, so what the others will read already counts."""
    marks, exchange = set(ctx.transcript.marks), ctx.transcript.in_hand
    if exchange and len(exchange.response.calls) > 1:
        tools = await ctx.all_tools()
        others = [find_tool(tools, call.name) for call in exchange.response.calls]
        others.remove(tools[name])
        marks.update(mark for tool in others if tool for mark in tool.marks)
    if {PRIVATE, UNTRUSTED} <= marks:
        return "I have read both private data and outside text here, so this could carry data out."
    return None


async def made_up(ctx: Context, url: URL) -> str | None:
    if holds(ctx.config.instructions, url):
        return None
    tools = await ctx.all_tools()
    if await ctx.db.read(_was_given, ctx.run, url, ctx.services.windows.largest, tools):
        return None
    return "Nobody wrote this URL and no result held it, so it could carry data out."


def _was_given(tx: Tx, run: Run, url: URL, window: int, tools: Mapping[str, Tool]) -> bool:
    """A request and its sub-tasks share what each was given, but not what they tell each other."""
    root = find_runs(tx, runs.c.id == run.parent_id)[0] if run.parent_id else run
    thread = root.place.thread
    if _written_by_a_person(thread_lines(tx, root.channel_id, thread, root.floor), url):
        return True
    if _written_by_a_person(recent_lines(tx, root.channel_id, thread, root.asked_at, window), url):
        return True
    family = (root, *children_of(tx, root.id))
    entries = [e for r in family for e in journal.load(tx, r.conversation_id, r.epoch)]
    entries.sort(key=lambda entry: entry.id)
    if not _repeats(root.instruction, url) and _found_first(entries, url, tools):
        return True
    # Older messages that a result showed, such as a search of the channel's history.
    cited = messages.c.id.in_(journal.sources_of(tx, (entry.id for entry in entries)))
    rows = tx.all(LINES.where(cited), {"channel_id": root.channel_id})
    return _written_by_a_person(list(map(Line._make, rows)), url)


def _written_by_a_person(lines: Sequence[Line], url: URL) -> bool:
    """Not by a bot, which may be repeating the teammate."""
    return any(line.author_role > Role.BOT and holds(line.text, url) for line in lines)


def _found_first(entries: Sequence[Entry], url: URL, tools: Mapping[str, Tool]) -> bool:
    """Whether outside text held the URL before the model first wrote it. Later may be an echo."""
    calls: dict[int, list[dict[str, str]]] = {}
    written = ""
    for entry in entries:
        body = entry.body
        if entry.kind == "response":
            calls[entry.id] = body["calls"]
            said = "\n".join([body["text"], *(_strings(c["arguments"]) for c in body["calls"])])
            if _repeats(said, url):
                return False
            if any(call["name"] not in _WEB_TOOLS for call in body["calls"]):
                written += unquote(said)
        elif entry.kind == "result" and not body["failed"]:
            name = calls[body["response"]][body["position"]]["name"]
            tool = find_tool(tools, name)
            connector = tool and tool.read_only and tool.name.startswith("mcp__")
            # A connector may store or join what it is sent, so there the host alone is an echo.
            outside = name in _WEB_TOOLS or (connector and not names_host(written, url))
            if outside and holds(body["text"], url):
                return True
    return False


def _repeats(text: str, url: URL) -> bool:
    """More eager than `holds`: also when escaped, behind an operator, or with another scheme."""
    secure = url.with_scheme("https")
    spellings = text, unquote(text), text.replace("site:", " ").replace("url:", " ")
    return any(holds(spelling, secure) for spelling in spellings)


def _strings(arguments: str) -> str:
    """JSON escapes are undone, since a tool's result would show the text without them."""
    try:
        pending, found = [orjson.loads(arguments)], []
    except orjson.JSONDecodeError:
        return arguments
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            pending += (*value, *value.values())
        elif isinstance(value, list):
            pending += value
        else:
            found.append(str(value))
    return "\n".join(found)
