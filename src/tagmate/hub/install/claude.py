"""Claude Code: the server, the hooks, leave to use the tools, and the tools in agent files."""

import json
import os
import re
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from tagmate.core.errors import ConfigError
from tagmate.hub import agent_files
from tagmate.hub.folders import SERVER, claude_home
from tagmate.hub.hook import EVENTS
from tagmate.hub.install import PYTHON, Change, Setup, change, current
from tagmate.hub.registering import read_folder

T = TypeVar("T", dict[str, Any], list[Any])
Json = dict[str, Any]

_HOOK, _TOOLS = "tagmate.hub.hook", f"mcp__{SERVER}"
# Without `site` and `-m`, Python starts in half the time. It is told where this package is.
_BARE = "-I", "-S", "-c", f"import sys; sys.path += [sys.argv.pop(1)]; import {_HOOK} as h;h.main()"
_LOCAL = "settings.local.json"  # Not shared: the commands hold this machine's paths.


def plan(
    setup: Setup, tools: Sequence[str], used: Sequence[Path], *, install: bool
) -> list[Change]:
    """`used` names other projects whose agents a global setup has given the tools."""
    folder = Path(claude_home()) if setup.everywhere else setup.root / ".claude"
    servers, settings, folders = setup.root / ".mcp.json", folder / _LOCAL, [folder]
    if setup.everywhere:
        beside = folder if os.environ.get("CLAUDE_CONFIG_DIR") else Path.home()
        servers, settings = beside / ".claude.json", folder / "settings.json"
        # Claude Code reads agents before it runs any hook, so this project's get the tools now.
        others = (root / ".claude" for root in (setup.root, *used))
        folders += [other for other in others if _HOOK not in current(other / _LOCAL)]
    files = (file for folder in folders for file in read_folder((folder / "agents").resolve()))
    texts = {file.path: current(file.path) for file in files if not file.problem}
    edit = agent_files.with_tools if install else agent_files.without_tools
    return [
        *_edit(servers, lambda found: _server(found, setup, install)),
        *_edit(settings, lambda found: _settings(found, setup, install)),
        *(c for path, text in texts.items() for c in change(path, text, edit(text, tools))),
    ]


def _server(found: Json, setup: Setup, install: bool) -> None:
    command, *args = setup.server

    def edit(servers: Json) -> None:
        ours = servers.get(SERVER, {})
        if not install:
            servers.pop(SERVER, None)
        elif isinstance(ours, dict) and "url" not in ours:  # Its `env` may be the user's.
            servers[SERVER] = ours | {"type": "stdio", "command": command, "args": args}
        else:
            raise ValueError(f"it has another server called {SERVER}")

    _within(found, "mcpServers", dict, edit)


def _settings(found: Json, setup: Setup, install: bool) -> None:
    def listing(item: str) -> Callable[[list[Any]], None]:
        def edit(items: list[Any]) -> None:
            if install != (item in items):
                items[:] = [*items, item] if install else [i for i in items if i != item]

        return edit

    def hooks(events: Json) -> None:
        for event in EVENTS:
            group = _group(setup, event) if install else None
            _within(events, event, list, lambda groups, ours=group: _hook(groups, ours))  # type: ignore[misc]

    _within(found, "hooks", dict, hooks)
    _within(found, "permissions", dict, lambda p: _within(p, "allow", list, listing(_TOOLS)))
    if not setup.everywhere:
        _within(found, "enabledMcpjsonServers", list, listing(SERVER))


def _group(setup: Setup, event: str) -> Json:
    paths = Path(PYTHON[0]), Path(__file__).parents[3], setup.data_dir, setup.env_file
    python, package, *where = (path.as_posix() for path in paths if path)
    how = (*PYTHON[1:], _HOOK) if event == "SessionStart" else (*_BARE, package)
    command = shlex.join((python, *how, *where))
    hook = {"type": "command", "command": command, "timeout": 30 if event == "SessionStart" else 10}
    return ({"matcher": f"{_TOOLS}__.*"} if event == "PreToolUse" else {}) | {"hooks": [hook]}


def _hook(groups: list[Any], ours: Json | None) -> None:
    """Take out ours, from among the user's too, unless it is just as it should be."""
    for group in [group for group in groups if _HOOK in json.dumps(group) and group != ours]:
        group["hooks"] = [hook for hook in group["hooks"] if _HOOK not in json.dumps(hook)]
        if not group["hooks"]:
            groups.remove(group)
    if ours and ours not in groups:
        groups.append(ours)


def _within(parent: Json, key: str, kind: type[T], edit: Callable[[T], None]) -> None:
    """Edit a part, which is made if need be, and dropped if that empties it."""
    part = parent.get(key, kind())
    if not isinstance(part, kind):
        raise ValueError(f"{key} is not {'a list' if kind is list else 'an object'}")
    had = bool(part)
    edit(part)
    if part:
        parent[key] = part
    elif had:
        del parent[key]


def _edit(path: Path, edit: Callable[[Json], None]) -> list[Change]:
    before = current(path)
    try:
        found = json.loads(before.lstrip("\ufeff").strip() or "{}")
        if not isinstance(found, dict):
            raise ValueError("it is not a JSON object")
        alike = _written(found, before)
        edit(found)
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise ConfigError(f"{path} can't be used, so nothing was changed: {error}.") from None
    return [] if (after := _written(found, before)) == alike else change(path, before, after, alike)


def _written(found: Json, like: str) -> str:
    """With the indent, line endings and byte order mark that the file had."""
    indent = re.search(r"\n([ \t]+)\S", like)
    text = json.dumps(found, indent=indent[1] if indent else 2, ensure_ascii=False, allow_nan=False)
    text = re.sub(r"[\ud800-\udfff]", lambda half: f"\\u{ord(half[0]):04x}", text)
    text = "\ufeff" * like.startswith("\ufeff") + text + "\n" * (not like or like.endswith("\n"))
    return text.replace("\n", "\r\n" if "\r\n" in like else "\n") if found else ""
