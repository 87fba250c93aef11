"""Codex's items as actions for the gate."""

import contextlib
import posixpath
import shlex
from pathlib import PurePosixPath

from tagmate.backends.codex.rpc import Json
from tagmate.core.coding import Action

_SHELLS = ("/bin/bash", "/usr/bin/bash", "/bin/sh", "/bin/zsh")


def action_of(item: Json) -> Action | None:
    """None for an item that does nothing, or that the tools' endpoint sees for itself."""
    id_ = item["id"]
    match item:
        case {"type": "commandExecution"}:
            command = _typed(item["command"])
            return Action(id_, "run_shell", {"command": command}, *_describe(item))
        case {"type": "fileChange", "changes": changes}:
            names = ", ".join(posixpath.basename(change["path"]) for change in changes)
            patch = {"paths": _paths(item), "patch": "\n".join(c["diff"] for c in changes)}
            return Action(id_, "write_file", patch, "Editing a file", names)
        case {"type": "imageView", "path": path}:
            name = posixpath.basename(path)
            return Action(id_, "read_file", {"path": path}, "Reading a file", name, read_only=True)
        case {"type": "webSearch"}:
            query = {"query": item.get("query") or ""}
            return Action(id_, "web_search", query, "Searching the web", read_only=True)
        case {"tool": "spawnAgent", "type": "collabAgentToolCall"} | {"kind": "started"}:
            task = {"instruction": item.get("prompt") or item.get("agentPath") or ""}
            return Action(id_, "start_subtask", task, "Running a sub-agent", read_only=True)
    return None


def outcome_of(item: Json) -> tuple[str, bool]:
    """Its output, and whether it failed."""
    failed = item.get("status") in ("failed", "declined") or bool(item.get("exitCode"))
    return item.get("aggregatedOutput") or item.get("status") or "", failed


def writes_in(item: Json, folder: str) -> bool:
    paths = _paths(item) if item["type"] == "fileChange" else ()
    return any(PurePosixPath(posixpath.normpath(path)).is_relative_to(folder) for path in paths)


def _paths(item: Json) -> list[str]:
    pairs = ((change["path"], change["kind"].get("move_path")) for change in item["changes"])
    return [path for pair in pairs for path in pair if path]


def _typed(command: str) -> str:
    """The command as the model wrote it, without the shell that Codex wraps it in."""
    with contextlib.suppress(ValueError):
        match shlex.split(command):
            case [shell, "-c" | "-lc", script] if shell in _SHELLS:
                return script
    return command


def _describe(item: Json) -> tuple[str, str]:
    """A command's own text is not for the whole channel to see."""
    parts = item.get("commandActions") or ()
    kinds = {part["type"] for part in parts}
    if kinds == {"read"}:
        return "Reading a file", ", ".join(part["name"] for part in parts)
    if kinds and kinds <= {"read", "search", "listFiles"}:
        return "Searching the files", ""
    return "Running a command", ""
