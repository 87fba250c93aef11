"""Translating between Claude Code's messages and hooks, and a job."""

import asyncio
import base64
from collections.abc import AsyncIterator
from typing import Any

from claude_agent_sdk import (
    AssistantMessage,
    ClaudeAgentOptions,
    ClaudeSDKClient,
    HookMatcher,
    Message,
    PermissionResultAllow,
    PermissionResultDeny,
    ResultMessage,
    StreamEvent,
    SystemMessage,
    ToolPermissionContext,
    ToolResultBlock,
    UserMessage,
)

from tagmate.backends.claude.actions import action
from tagmate.backends.claude.charges import Charges
from tagmate.backends.claude.process import DAY, SERVER, Process, level
from tagmate.core.coding import Answer, ConversationGone, Job
from tagmate.core.errors import ModelError
from tagmate.core.model import Said

_NO_SUCH_TOOL = "That tool is not available here."
_FAILURES = {
    "authentication_failed": "Claude Code is not signed in, or its sign-in has expired.",
    "billing_error": "Claude Code's account is out of credit.",
    "rate_limit": "Claude Code's account has reached its usage limit.",
    "server_error": "Claude Code's model is overloaded or had an error of its own.",
}


class Claude:
    async def run(self, job: Job) -> Answer:
        return await _Talk(job).run()


class _Talk:
    def __init__(self, job: Job) -> None:
        self._job, self._process = job, Process(job)
        hooks: Any = {
            "PreToolUse": [HookMatcher(hooks=[self._before], timeout=DAY, on_failure="block")],
            "PostToolBatch": [HookMatcher(hooks=[self._between], timeout=DAY)],
        }
        options = ClaudeAgentOptions(
            # Without `snapshot`, a resumed conversation would keep its first instructions.
            system_prompt={"type": "preset", "preset": "claude_code", "snapshot": False},
            hooks=hooks,
            can_use_tool=self._confirm,
            verbatim_prompts=True,  # Else "@path" and "/command" in a message would be obeyed.
            wait_for_background_agents=True,
            forward_subagent_text=not job.brief.model_url,  # Its usage comes with it.
        )
        self._client = ClaudeSDKClient(options, self._process)
        self._allowed: set[str | None] = set()
        self._charges = None if job.brief.model_url else Charges(job)
        self._opened = False
        self._model = self._error = ""
        self._result: ResultMessage | None = None

    async def run(self) -> Answer:
        try:
            if await self._connect():
                await self._client.query(_message(self._job.brief.said))
                async for message in self._client.receive_response():
                    await self._take(message)
            return self._answer()
        finally:
            if self._charges:
                await self._charges.settle_all()
            await self._client.disconnect()

    async def _connect(self) -> bool:
        try:
            async with asyncio.timeout(50) as self._process.greeting:
                await self._client.connect()
        except TimeoutError:
            return False
        finally:
            self._process.greeting = None
        return True

    def _answer(self) -> Answer:
        result = self._result
        if self._job.brief.resume and not self._opened:
            raise ConversationGone("Claude Code could not resume its conversation.")
        if result is None:
            raise ModelError("Claude Code ended before it had answered.")
        if result.is_error:
            raise ModelError(_FAILURES.get(self._error, "Claude Code ended with an error."))
        truncated = result.stop_reason == "max_tokens"
        return Answer(result.result or "", self._model, level(self._job.brief), truncated)

    async def _take(self, message: Message) -> None:
        job = self._job
        job.write("")
        if self._charges:
            await self._charges.take(message)
        match message:
            case SystemMessage(subtype="init"):
                self._opened = True
                job.opened(message.data["session_id"])
            case StreamEvent(parent_tool_use_id=None):
                self._stream(message.event)
            case AssistantMessage(parent_tool_use_id=None):
                self._error = message.error or ""
                self._model = self._model if message.error else message.model
            case UserMessage(content=list(blocks)):
                for block in blocks:
                    if isinstance(block, ToolResultBlock):
                        await job.end(block.tool_use_id, _text(block), bool(block.is_error))
            case ResultMessage():
                self._result = message

    def _stream(self, event: dict[str, Any]) -> None:
        if event["type"] == "message_start":
            self._job.end_text()
        elif text := event.get("delta", {}).get("text"):
            self._job.write(text, sure=False)

    async def _before(self, event: Any, call_id: str | None, context: Any) -> Any:
        """Every call comes here, also those that Claude Code would allow without asking."""
        name, refusal = event["tool_name"], None
        if not name.startswith(f"mcp__{SERVER}__"):  # Those pass the gate at the server.
            own = action(call_id or "", name, event["tool_input"], self._job.brief.folder)
            refusal = await self._job.begin(own) if own else _NO_SUCH_TOOL
        if not refusal:
            self._allowed.add(call_id)
        decision = {
            "hookEventName": "PreToolUse",
            "permissionDecision": "deny" if refusal else "allow",
            "permissionDecisionReason": refusal or "",
        }
        return {"hookSpecificOutput": decision}

    async def _confirm(
        self, name: str, given: dict[str, Any], context: ToolPermissionContext
    ) -> PermissionResultAllow | PermissionResultDeny:
        """It asks again about files and commands that it thinks delicate. The gate has decided."""
        if context.tool_use_id in self._allowed:
            return PermissionResultAllow()
        return PermissionResultDeny(message=_NO_SUCH_TOOL)

    async def _between(self, event: Any, call_id: str | None, context: Any) -> Any:
        """A message that is sent now is read before the next request."""
        if not event.get("agent_id") and (said := await self._job.news()):
            await self._client.query(_message(said))
        return {}


async def _message(said: Said) -> AsyncIterator[dict[str, Any]]:
    content: list[dict[str, Any]] = []
    for image in said.images:
        data = base64.b64encode(image.data).decode()
        source = {"type": "base64", "media_type": image.media_type, "data": data}
        content.append({"type": "image", "source": source})
    message = {"role": "user", "content": [*content, {"type": "text", "text": said.text}]}
    yield {"type": "user", "message": message, "parent_tool_use_id": None}


def _text(block: ToolResultBlock) -> str:
    if isinstance(block.content, list):
        return "\n".join(part.get("text") or f"({part.get('type')})" for part in block.content)
    return block.content or ""
