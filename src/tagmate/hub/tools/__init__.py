"""The hub's MCP tools. Each is `async def name(call, typed, arguments) -> str`."""

import inspect
from collections.abc import Mapping
from typing import Any, cast

from tagmate.core.errors import TagmateError, ToolError
from tagmate.hub.folders import MAIN_AGENT
from tagmate.hub.session import Call, Session
from tagmate.hub.tools import channels, discovery, messages, notes, team
from tagmate.runtime.tool import from_function

MODULES = (messages, notes, channels, discovery, team)  # Each lists its TOOLS and READ_ONLY ones.
_AGENT_ID = {"type": "string", "description": f"Your name. The main session is {MAIN_AGENT}."}


class Toolbox:
    def __init__(self) -> None:
        self._tools = {
            function.__name__: from_function(function, read_only=function in module.READ_ONLY)
            for module in MODULES
            for function in module.TOOLS
        }
        self._functions = {f.__name__: f for module in MODULES for f in module.TOOLS}

    def __contains__(self, name: object) -> bool:
        return name in self._tools

    def describe(self) -> list[dict[str, Any]]:
        described = []
        for name, tool in self._tools.items():
            schema = dict(tool.spec.parameters)
            schema["properties"] = {"agent_id": _AGENT_ID} | schema["properties"]
            hints = {"readOnlyHint": tool.read_only, "destructiveHint": False}
            described.append(
                {
                    "name": name,
                    "description": tool.spec.description,
                    "inputSchema": schema,
                    "annotations": hints | {"openWorldHint": False},
                }
            )
        return described

    async def run(self, session: Session, name: str, arguments: Mapping[str, Any]) -> str:
        """Raises TagmateError, for the agent to read."""
        tool, given = self._tools[name], {k: v for k, v in arguments.items() if v is not None}
        claimed = str(given.pop("agent_id", "")).strip()
        try:
            checked = tool.validate(given) if tool.validate else given
        except ToolError as error:
            raise TagmateError(f"{str(error)[:600]}. The call is {self._usage(name)}.") from None
        call = Call(session.hub, await session.project(), session.agent or claimed or MAIN_AGENT)
        return str(await tool.run(cast(Any, call), checked))

    def _usage(self, name: str) -> str:
        parameters = list(inspect.signature(self._functions[name]).parameters.values())[1:]
        names = (p.name + "?" * (p.default is not p.empty) for p in parameters)
        return f"{name}({', '.join(('agent_id', *names))})"
