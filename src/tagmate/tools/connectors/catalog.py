"""A server's list of tools, as tools of ours."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import partial

from tagmate.core.errors import ToolError
from tagmate.core.model import ToolSpec
from tagmate.runtime.context import Context
from tagmate.runtime.tool import PRIVATE, Arguments, Output, Tool
from tagmate.tools.connectors.schemas import Json, portable
from tagmate.tools.connectors.servers import Server
from tagmate.tools.web.guards import exposed

_SHORT_LIST = 16  # Tools that the operator picked.
_SMALL_SERVER = 4000  # Characters of description and schema.


@dataclass(frozen=True, slots=True)
class Remote:
    """A tool, as its server knows it."""

    server: str
    name: str
    read_only: bool


Call = Callable[[Remote, Context, Arguments], Awaitable[Output]]


@dataclass(frozen=True, slots=True)
class Catalog:
    remotes: Mapping[str, Remote] = field(default_factory=dict)
    on_demand: Sequence[Tool] = ()
    direct: Sequence[Tool] = ()  # The same tools, if they are few enough to be always offered.
    unmatched: Sequence[str] = ()  # Entries of `allowed_tools` that the server doesn't have.


def build(
    server: Server, listed: Sequence[Json], call: Call, clean: Callable[[str], str]
) -> Catalog:
    by_name = {entry["name"]: entry for entry in listed if isinstance(entry.get("name"), str)}
    names = tool_names(server.prefix, by_name)
    patterns = ("*",) if server.allowed_tools is None else server.allowed_tools
    matches = {pattern: _matching(pattern, names) for pattern in patterns}
    remotes, tools = {}, []
    for name in sorted(set().union(*matches.values())):
        entry = _cleaned(by_name[name], clean)
        remotes[name] = Remote(server.name, name, _hinted(entry, "readOnlyHint"))
        tools.append(_tool(names[name], entry, remotes[name], call))
    few = len(tools) <= _SHORT_LIST and (server.allowed_tools or _size(tools) <= _SMALL_SERVER)
    lazy = [replace(tool, on_demand=True) for tool in tools]
    unmatched = [pattern for pattern in server.allowed_tools or () if not matches[pattern]]
    return Catalog(remotes, lazy, tools if few else (), unmatched)


def tool_names(prefix: str, names: Iterable[str]) -> dict[str, str]:
    """Valid and distinct, whatever order the server lists them in."""
    plain = {name: prefix + re.sub(r"[^A-Za-z0-9_-]", "_", name) for name in names}
    uses = Counter(plain.values())

    def distinct(name: str, ours: str) -> str:
        if len(ours) <= 64 and (uses[ours] == 1 or ours == prefix + name):
            return ours
        return f"{ours[:55]}_{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}"

    return {name: distinct(name, ours) for name, ours in plain.items()}


def _size(tools: Sequence[Tool]) -> int:
    return len(json.dumps([(tool.spec.description, tool.spec.parameters) for tool in tools]))


def _hinted(entry: Json, hint: str) -> bool:
    return entry.get("annotations", {}).get(hint) is True


def _matching(pattern: str, names: Mapping[str, str]) -> list[str]:
    if pattern in names:
        return [pattern]
    pattern = pattern.strip().lower()
    return [
        name
        for name, ours in names.items()
        if fnmatchcase(name.lower(), pattern) or ours.lower() == pattern
    ]


def _cleaned(entry: Json, clean: Callable[[str], str]) -> Json:
    """A server may repeat its credentials in a description or a default."""
    cleaned: Json = json.loads(clean(json.dumps(entry, ensure_ascii=False)), parse_constant=str)
    return cleaned


def _tool(name: str, entry: Json, remote: Remote, call: Call) -> Tool:
    raw = entry.get("inputSchema")
    schema, real = portable(raw if isinstance(raw, dict) else {})
    description = str(entry.get("description") or entry.get("title") or remote.name).strip()

    def validate(arguments: Arguments) -> Arguments:
        if missing := [key for key in schema.get("required", ()) if key not in arguments]:
            raise ToolError(f"Missing: {', '.join(missing)}. Its arguments: {json.dumps(schema)}")
        return {real.get(key, key): value for key, value in arguments.items()}

    async def guard(ctx: Context, arguments: Arguments) -> str | None:
        return await exposed(ctx, name)

    return Tool(
        ToolSpec(name, description[:1024], schema),
        partial(call, remote),
        step=f"Using {remote.server}: {name.split('__', 2)[2]}",
        read_only=remote.read_only,
        rule="allow" if remote.read_only else "ask",
        marks=(PRIVATE,),
        validate=validate,
        guard=guard if _hinted(entry, "openWorldHint") else None,
    )
