"""Codex: the server alone, which registers the project when it starts."""

import os
from pathlib import Path

import tomlkit
from tomlkit.exceptions import TOMLKitError

from tagmate.core.errors import ConfigError
from tagmate.hub.folders import SERVER
from tagmate.hub.install import Change, Setup, change, current

_WAIT_SECONDS = 3700  # Codex gives up on a tool after a minute, and some of ours wait for longer.


def plan(setup: Setup, *, install: bool) -> list[Change]:
    home = Path(os.environ.get("CODEX_HOME") or "~/.codex").expanduser()
    path = (home if setup.everywhere else setup.root / ".codex") / "config.toml"
    before = current(path)
    mark, newline = "\ufeff" * before.startswith("\ufeff"), "\r\n" if "\r\n" in before else "\n"
    plain = before.removeprefix(mark).replace("\r\n", "\n")
    try:
        after = _with_server(plain, setup) if install else _without_server(plain)
        if _others(after) != _others(plain):  # Around dotted keys, a new table can take some in.
            raise ValueError("write each of its mcp_servers as a [mcp_servers.NAME] table")
    except (TOMLKitError, ValueError, TypeError, AttributeError) as error:
        raise ConfigError(f"{path} can't be used, so nothing was changed: {error}.") from None
    return (
        []
        if after == plain
        else change(path, before, after and mark + after.replace("\n", newline))
    )


def _others(text: str) -> tuple[object, object]:
    """All that it says, but for our server."""
    config = tomlkit.parse(text).unwrap()
    servers = dict(config.pop("mcp_servers", {}))
    servers.pop(SERVER, None)
    return config, servers


def _with_server(text: str, setup: Setup) -> str:
    config, (command, *args) = tomlkit.parse(text), setup.server
    servers = config.setdefault("mcp_servers", tomlkit.table(is_super_table=True))
    if "url" in servers.get(SERVER, {}):
        raise ValueError(f"it has another server called {SERVER}")
    ours = {"command": command, "args": args}
    if SERVER not in servers:
        servers[SERVER] = ours | {"tool_timeout_sec": _WAIT_SECONDS}
    for key, value in ours.items():
        if servers[SERVER].get(key) != value:
            servers[SERVER][key] = value
    return tomlkit.dumps(config)


def _without_server(text: str) -> str:
    config = tomlkit.parse(text)
    if SERVER not in (servers := config.get("mcp_servers", {})):
        return text
    # Comments at a table's end are its own to the parser, but head the next one to a reader.
    tail = tomlkit.dumps(servers[SERVER]).splitlines(keepends=True)
    kept = ""
    while tail and not tail[-1].partition("#")[0].strip():
        kept = tail.pop() + kept
    if kept.strip():
        own = tomlkit.dumps(servers[SERVER]).removesuffix(kept)
        trimmed = text.replace(f"[mcp_servers.{SERVER}]\n{own}", "", 1)
        if SERVER not in tomlkit.parse(trimmed).get("mcp_servers", {}):
            return trimmed
    del servers[SERVER]
    if not servers:
        del config["mcp_servers"]
    left = tomlkit.dumps(config).rstrip("\n")
    return left and left + "\n"
