"""What differs between back ends for a test: how their models make calls and read requests."""

import importlib.util
import json

from tests.fakes.model import Reply

KEY = "sk-test-agent-7c1e5b90d3a4f826"


def strings(value):
    """All the text in part of a request."""
    if isinstance(value, dict):
        value = list(value.values())
    return "\n".join(map(strings, value)) if isinstance(value, list) else str(value)


class Native:
    name, model, package = "native", "anthropic/claude-sonnet-4-6", "anthropic"
    reports = "claude-sonnet-4-6"  # The model that it asks for.

    def installed(self):
        return importlib.util.find_spec(self.package) is not None

    def env(self, server):
        root = server.url.removesuffix("/v1")
        return {"LLM_MODEL": self.model, "ANTHROPIC_BASE_URL": root, "ANTHROPIC_API_KEY": KEY}

    def shell(self, command, **more):
        return Reply(calls=[("run_shell", {"command": command})], **more)

    def tool(self, name, **arguments):
        return Reply(calls=[(name, arguments)])

    def sub_agent(self, task):
        return Reply(calls=[("start_subtask", {"instruction": task})])

    def conversation(self, body):
        return strings(body["messages"])

    def results(self, body):
        blocks = (b for m in body["messages"] for b in m["content"] if isinstance(b, dict))
        return [strings(block["content"]) for block in blocks if block["type"] == "tool_result"]

    def answers(self, body):
        """What the model is shown as its own earlier turns."""
        return json.dumps([m for m in body["messages"] if m["role"] == "assistant"])


class ClaudeCode(Native):
    name, model, package = "claude-code", "claude-code/claude-sonnet-4-6", "claude_agent_sdk"

    def shell(self, command, **more):
        return Reply(calls=[("Bash", {"command": command, "description": "Checking"})], **more)

    def tool(self, name, **arguments):
        return Reply(calls=[(f"mcp__tagmate__{name}", arguments)])

    def sub_agent(self, task):
        return Reply(calls=[("Agent", {"description": "Looking", "prompt": task})])


AGENTS = [ClaudeCode()]
ENGINES = [Native(), *AGENTS]
