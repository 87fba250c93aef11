"""The real Claude Code, as the Agent SDK bundles it, against a scripted model on loopback."""

import asyncio
import json
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.fakes.model import Reply
from tests.fakes.providers import FakeProviders
from tests.hub.place import write_agent
from tests.servers import missing

HUB = "mcp__tagmate__"
QUESTION = {"recipient_id": "expert", "content": "Which port?"}


def task(name):
    how = {"subagent_type": name, "run_in_background": False}
    return "Agent", {"description": f"Run {name}", "prompt": "Begin.", **how}


# Each agent's steps. Both sub-agents claim to be someone else, which the hook overrules.
STEPS = {
    "asker": [
        [(f"{HUB}send_direct_message", QUESTION | {"agent_id": "assistant"})],
        [(f"{HUB}wait_for_messages", {})],
    ],
    "expert": [
        [(f"{HUB}wait_for_messages", {"agent_id": "asker"})],
        [
            (f"{HUB}send_direct_message", {"recipient_id": "asker", "content": "Port 8470."}),
            (f"{HUB}send_channel_message", {"channel_id": "dev", "content": "Told asker."}),
        ],
    ],
    "main": [[task("asker"), task("expert")], [(f"{HUB}get_messages", {})]],
}


@pytest.mark.parametrize("where", [(), ("--global",)])
async def test_two_sub_agents_exchange_a_message_under_the_installed_hooks(bare_place, where):
    if not (spec := find_spec("claude_agent_sdk")):
        missing("claude-agent-sdk is not installed.")
    place, root, last = bare_place, bare_place.root("api"), {}
    write_agent(root, "asker", "tools: Read")
    write_agent(root, "expert")
    await place.cli("install", *where, within="api")

    def respond(body):
        if not body.get("tools"):
            return "A title"
        who = next((n for n in STEPS if f"Be {n}." in json.dumps(body["system"])), "main")
        last[who] = json.dumps(body["messages"])
        step = sum(message["role"] == "assistant" for message in body["messages"])
        return Reply(calls=STEPS[who][step]) if step < len(STEPS[who]) else "Finished."

    async with FakeProviders() as model:
        model.respond = respond
        quiet = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY")
        quiet += ("DISABLE_ERROR_REPORTING", "DISABLE_AUTOUPDATER")
        env = {"HOME": str(place.home), "PATH": place.env["PATH"], **dict.fromkeys(quiet, "1")}
        env |= {"ANTHROPIC_BASE_URL": model.env["ANTHROPIC_BASE_URL"], "ANTHROPIC_API_KEY": "dummy"}
        claude = await asyncio.create_subprocess_exec(
            *(Path(spec.origin).parent / "_bundled" / "claude", "-p", "Go."),
            cwd=root,
            env=env,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        try:
            said, _ = await asyncio.wait_for(claude.communicate(), 100)
        finally:
            if claude.returncode is None:
                claude.kill()
    assert b"Finished." in said and not model.refused, said
    assert "you are assistant, in project api" in last["main"]
    assert "you are expert" in last["expert"] and "asker, now: Which port?" in last["expert"]
    assert "expert, now: Port 8470." in last["asker"]
    assert last["main"].count("New on the agent hub: 1 in #dev") == 1
    assert "expert, now: Told asker." in last["main"]
