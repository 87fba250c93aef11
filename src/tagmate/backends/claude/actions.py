"""Claude Code's own tools, under the names that a channel's rules know."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tagmate.core.coding import Action


class _Own(NamedTuple):
    tool: str
    step: str
    detail: str = ""
    read_only: bool = False


# It is given no others. The web is reached by Tagmate's tools, which have their guards.
TOOLS = {
    "Bash": _Own("run_shell", "Running a command", "description"),
    "Read": _Own("read_file", "Reading a file", "file_path", read_only=True),
    "Glob": _Own("list_files", "Listing files", read_only=True),
    "Grep": _Own("read_file", "Searching the files", read_only=True),
    "Edit": _Own("write_file", "Editing a file", "file_path"),
    "Write": _Own("write_file", "Writing a file", "file_path"),
    "NotebookEdit": _Own("write_file", "Editing a notebook", "notebook_path"),
    "Agent": _Own("start_subtask", "Running a sub-agent", "description"),
}
# Worded anew each time, so they would keep a repeat from meeting its approval.
_INCIDENTAL = ("description", "timeout")


def action(id_: str, name: str, given: Mapping[str, Any], folder: str) -> Action | None:
    if not (own := TOOLS.get(name)):
        return None
    arguments = {key: value for key, value in given.items() if key not in _INCIDENTAL}
    detail = str(given.get(own.detail) or "").removeprefix(f"{folder}/")
    return Action(id_, own.tool, arguments, own.step, detail, own.read_only)
