"""Where an agent works, and what it is granted there."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path

from tagmate.runtime.context import Context
from tagmate.runtime.tool import Tool


@dataclass(frozen=True, slots=True)
class Mount:
    source: Path
    target: str  # Where it appears in the sandbox.
    writable: bool = False


@dataclass(slots=True)
class Site:
    confined: bool
    workspace: Mount  # The channel's.
    folder: Mount  # To work in: the workspace, unless a furnisher gives another.
    mounts: list[Mount] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)  # Its commands can read these.
    path: list[str] = field(default_factory=list)  # Folders to put first on PATH.
    hosts: list[str] = field(default_factory=list)  # "host", "*.domain", either with ":port".
    # Headers that requests to a host get on their way out.
    credentials: list[tuple[str, dict[str, str]]] = field(default_factory=list)
    tools: list[Tool] = field(default_factory=list)  # Offered beside the channel's.
    notes: list[str] = field(default_factory=list)  # Added to its instructions.
    marks: set[str] = field(default_factory=set)  # What kinds of text it can read here.

    def seen(self, mount: Mount) -> str:
        """Its path for the agent."""
        return mount.target if self.confined else str(mount.source)


# Fills in a site before the agent starts. It is left once the agent's processes are gone, with
# no exception if the agent answered.
Furnisher = Callable[[Context, Site], AbstractAsyncContextManager[None]]
