"""What a signed-in Claude Code has used, read from its messages as they arrive."""

from dataclasses import dataclass, field, replace
from typing import Any

from claude_agent_sdk import AssistantMessage, Message, StreamEvent, ToolResultBlock, UserMessage

from tagmate.backends.counts import anthropic_usage
from tagmate.core.coding import Job


@dataclass(slots=True)
class _Request:
    model: str
    counts: dict[str, Any] = field(default_factory=dict)
    written: int = 0  # Characters, for when the count of its output never comes.


class Charges:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._open: dict[str | None, _Request] = {}  # By sub-agent; None is the main one.
        self._seen: set[str | None] = set()

    async def take(self, message: Message) -> None:
        match message:
            case StreamEvent(parent_tool_use_id=None):
                await self._stream(message.event)
            # A sub-agent's stream is not passed on, only its blocks, with the first counts.
            case AssistantMessage(parent_tool_use_id=str(agent), usage=dict(counts)):
                if message.message_id not in self._seen:
                    self._seen.add(message.message_id)
                    await self._settle(agent)
                    self._open[agent] = _Request(message.model, counts)
                if request := self._open.get(agent):
                    request.written += len(str(message.content))
            case UserMessage(parent_tool_use_id=str(agent)):
                await self._settle(agent)
            case UserMessage(content=list(blocks)):  # A sub-agent is named by the call it answers.
                for block in blocks:
                    if isinstance(block, ToolResultBlock):
                        await self._settle(block.tool_use_id)

    async def settle_all(self) -> None:
        for agent in list(self._open):
            await self._settle(agent)

    async def _stream(self, event: dict[str, Any]) -> None:
        if event["type"] == "message_start":
            await self._settle(None)
            self._open[None] = _Request(event["message"]["model"], event["message"]["usage"])
        elif (request := self._open.get(None)) and event["type"] == "message_delta":
            request.counts |= {name: n for name, n in event.get("usage", {}).items() if n}
            await self._settle(None, exact=True)
        elif request:
            request.written += sum(len(str(part)) for part in event.get("delta", {}).values())

    async def _settle(self, agent: str | None, *, exact: bool = False) -> None:
        if request := self._open.pop(agent, None):
            usage = anthropic_usage(request.counts)
            if not exact:
                usage = replace(usage, output=max(usage.output, request.written // 3))
            await self._job.used(request.model, usage, estimated=not exact)
