"""Claude Code's hooks: `python -m tagmate.hub.hook DATA_DIR [ENV_FILE]`, with the event as input.

It runs at every tool call, so only the start of a session loads anything of size, or needs any
installed package. It never stands in an agent's way: if the hub can't be reached, it says nothing.
"""

# ruff: noqa: PTH108, PTH118, PTH123, PTH208
import _socket  # `socket` would add a fifth to the time that all this takes.
import os
import sys

from tagmate.hub.folders import MAIN_AGENT, SERVER, doors, project_root
from tagmate.hub.quick_json import dumps, loads

EVENTS = ("SessionStart", "SubagentStart", "UserPromptSubmit", "PreToolUse", "PostToolUse")
_SECONDS = 2


def respond(event: dict[str, object], data_dir: str, env_file: str = "") -> dict[str, object]:
    name, agent = str(event.get("hook_event_name")), str(event.get("agent_type") or MAIN_AGENT)
    # The event's own folder follows each `cd`, and the server's project does not.
    root = project_root(os.environ.get("CLAUDE_PROJECT_DIR") or str(event.get("cwd") or "."))
    if name == "PreToolUse":
        given = event.get("tool_input")
        if not str(event.get("tool_name")).startswith(f"mcp__{SERVER}__"):
            return {}
        _ask(data_dir, root, name, agent)
        return {"updatedInput": (given if isinstance(given, dict) else {}) | {"agent_id": agent}}
    if name == "SessionStart":
        told = _register(data_dir, env_file, root, agent)
    else:
        told = _ask(data_dir, root, name, agent) if name in EVENTS else ""
    return {"additionalContext": told} if told else {}


def _ask(data_dir: str, root: str, event: str, agent: str) -> str:
    """Any of the project's servers will do, since all that they know is in the store."""
    folder = doors(data_dir)
    for name in os.listdir(folder) if os.access(folder, os.R_OK) else ():
        try:
            if told := _knock(os.path.join(folder, name), root, dumps([event, agent])):
                return told[0]
        except (OSError, ValueError):
            continue
    return ""


def _knock(path: str, root: str, asked: str) -> list[str]:
    with open(path, "rb") as file:
        door = loads(file.read())
    if not isinstance(door, dict) or door["root"] != root:
        return []
    line = _socket.socket()
    try:
        line.settimeout(_SECONDS)
        line.connect((b"127.0.0.1", door["port"]))  # As text, it would load the IDNA codec.
        line.sendall(f"{door['knock']} {asked}\n".encode())
        reply, _, told = b"".join(iter(lambda: line.recv(4096), b"")).decode().partition(" ")
    except ConnectionRefusedError:  # Its server was killed.
        os.unlink(path)
        raise
    finally:
        line.close()
    return [told] if reply == door["reply"] else []


def _register(data_dir: str, env_file: str, root: str, agent: str) -> str:
    """The server may not have started yet."""
    import asyncio
    from pathlib import Path

    from tagmate.core.errors import TagmateError
    from tagmate.hub.door import hook_context
    from tagmate.hub.registering import Folders
    from tagmate.hub.session import Session, hub_settings, open_hub

    async def work() -> str:
        async with open_hub(
            hub_settings(Path(env_file) if env_file else None, Path(data_dir))
        ) as hub:
            return await hook_context(Session(hub, Folders(root)), "SessionStart", agent)

    try:
        return asyncio.run(work())
    except TagmateError as error:
        return f"The agent hub can't be used: {error}"


def main() -> None:
    try:
        event = loads(sys.stdin.buffer.read())
    except (ValueError, RecursionError):
        event = None
    if not isinstance(event, dict) or len(sys.argv) not in (2, 3):
        sys.exit("This is a hook for Claude Code. `tagmate agents install` sets it up.")
    if output := respond(event, *sys.argv[1:]):
        print(dumps({"hookSpecificOutput": {"hookEventName": event["hook_event_name"]} | output}))


if __name__ == "__main__":
    main()
