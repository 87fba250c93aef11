"""What differs between back ends for a test: how their models make calls and read requests."""

import importlib.util
import json

import pytest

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


class Codex(Native):
    """As it talks to a gateway."""

    name, model, package = "codex", "codex/gpt-5.5", "codex_cli_bin"
    reports = "gpt-5.5"

    def env(self, server):
        return {"LLM_MODEL": self.model, "OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": KEY}

    def shell(self, command, **more):
        return Reply(calls=[("exec_command", {"cmd": command, "yield_time_ms": 30_000})], **more)

    def tool(self, name, **arguments):
        return Reply(calls=[(f"mcp__tagmate__{name}", arguments)])

    def sub_agent(self, task):
        return Reply(calls=[("multi_agent_v1__spawn_agent", {"message": task})])

    def conversation(self, body):
        return strings([item for item in body["input"] if item.get("role") != "developer"])

    def results(self, body):
        """It hears why a step was refused in a message after the step's result."""
        found = []
        for before, item in zip([{}, *body["input"]], body["input"], strict=False):
            if item["type"].endswith("_call_output"):
                found.append(strings(item["output"]))
            elif item.get("role") == "user" and "rejected by user" in str(before.get("output")):
                found[-1] += strings(item["content"])
        return found

    def answers(self, body):
        return json.dumps([item for item in body["input"] if item.get("role") == "assistant"])


AGENTS = [ClaudeCode(), Codex()]
ENGINES = [Native(), *AGENTS]


def only(kind):
    """For shared code that needs a real program, but would do the same with either."""
    return pytest.mark.parametrize("engine", [kind()], ids=[kind.name])
