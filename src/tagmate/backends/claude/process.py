"""Claude Code's process. The SDK would give it our whole environment, so the job starts it."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from claude_agent_sdk import Transport

from tagmate.backends.claude.actions import TOOLS
from tagmate.backends.claude.program import SWITCHED_OFF, program
from tagmate.core.coding import Brief, Job
from tagmate.core.model import Thinking

SERVER = "tagmate"
DAY = 24 * 3600  # Longer than any approval holds a process.


def level(brief: Brief) -> Thinking | None:
    return "low" if brief.thinking == "minimal" else brief.thinking


def _command(job: Job) -> list[str]:
    brief = job.brief
    headers = {"Authorization": f"Bearer {brief.token}"}
    servers = {"mcpServers": {SERVER: {"type": "http", "url": brief.tools_url, "headers": headers}}}
    flags = {
        "input-format": "stream-json",
        "output-format": "stream-json",
        "append-system-prompt-file": job.give("instructions.md", brief.instructions),
        "mcp-config": job.give("servers.json", json.dumps(servers)),
        # Its commands can write to every place that settings, hooks and plugins are read from.
        "setting-sources": "",
        "permission-mode": "manual",
        "permission-prompt-tool": "stdio",
        "tools": ",".join(TOOLS),
    }
    thinking = {"thinking": "disabled"} if brief.thinking == "off" else {"effort": level(brief)}
    chosen = {"model": brief.model, "resume": brief.resume, **thinking}
    chosen["settings"] = json.dumps({"fastMode": True}) if brief.options.get("fast") else ""
    flags |= {name: value for name, value in chosen.items() if value}
    switches = ("verbose", "include-partial-messages", "strict-mcp-config")
    return [
        str(program()),
        *(f"--{name}={value}" for name, value in flags.items()),
        *(f"--{name}" for name in (*switches, "disable-slash-commands")),
    ]


def _environment(brief: Brief) -> dict[str, str]:
    # A command must end before the run is taken for stuck.
    longest = min(int(brief.patience * 900), DAY * 1000)
    env = dict.fromkeys(SWITCHED_OFF, "1") | {
        "CLAUDE_CONFIG_DIR": f"{brief.home}/.claude",
        "CLAUDE_CODE_ENTRYPOINT": "sdk-py",
        "CLAUDE_CODE_SDK_READS_SESSION_STATE": "1",
        "CLAUDE_CODE_MAX_RETRIES": str(brief.attempts - 1),
        "ENABLE_TOOL_SEARCH": "false",
        "MCP_TOOL_TIMEOUT": str(DAY * 1000),
        "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT": str(DAY * 1000),
        "MCP_PROTOCOL_NEGOTIATION": "legacy",  # It would first try a version that we don't speak.
        "CLAUDE_CODE_EAGER_FLUSH": "1",  # It saves before it answers, and so can be killed then.
        "BASH_DEFAULT_TIMEOUT_MS": str(longest),
        "BASH_MAX_TIMEOUT_MS": str(longest),
    }
    if brief.model:
        env["CLAUDE_CODE_SUBAGENT_MODEL"] = brief.model
    if sign_in := brief.options.get("sign_in"):
        env["CLAUDE_SECURESTORAGE_CONFIG_DIR"] = str(Path(sign_in).parent)
    if brief.model_url:
        env |= {"ANTHROPIC_BASE_URL": brief.model_url, "ANTHROPIC_API_KEY": brief.token}
    return env


class Process(Transport):
    def __init__(self, job: Job) -> None:
        self._job = job
        self._process: asyncio.subprocess.Process | None = None
        # The SDK would wait a minute for the greeting of a process that has already ended.
        self.greeting: asyncio.Timeout | None = None

    async def connect(self) -> None:
        job = self._job
        self._process = await job.start(_command(job), _environment(job.brief), [program()])

    async def write(self, data: str) -> None:
        assert self._process and self._process.stdin
        with suppress(ConnectionError, RuntimeError):  # Its output ends too, which tells.
            self._process.stdin.write(data.encode())
            await self._process.stdin.drain()

    async def read_messages(self) -> AsyncIterator[dict[str, Any]]:
        assert self._process and self._process.stdout
        async for line in self._process.stdout:
            if line.startswith(b"{"):
                yield json.loads(line)
        if self.greeting:
            self.greeting.reschedule(0)

    def is_ready(self) -> bool:
        return self._process is not None and self._process.returncode is None

    async def end_input(self) -> None:
        assert self._process and self._process.stdin
        self._process.stdin.close()

    async def close(self) -> None:
        """The job kills whatever is left."""
