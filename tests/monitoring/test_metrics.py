import asyncio
import re
import threading
from pathlib import Path

import pytest

from tagmate.monitoring import metrics, readiness
from tests.fakes.model import Reply
from tests.fakes.slack import ALICE, GENERAL


@pytest.mark.both_stores
async def test_work_is_counted_and_no_label_holds_content(team, monitored, new_port):
    port = new_port()
    team.write(GENERAL, "tools.toml", '[tools]\npost_to_channel = "deny"')
    calls = [("search_channel_history", {"query": "x"}), ("post_to_channel", {"text": "x"})]
    team.model.script = [Reply(calls=[*calls, ("swordfish", {})]), "It is swordfish."]
    async with monitored(**port.env):
        await team.ask("What is the swordfish?")
        found, (_, page) = await port.metrics(), await port.get("/metrics")
    [used] = team.rows("SELECT sum(input) AS input, sum(cost) AS cost FROM usage")
    [(purpose,)] = {tuple(row.values()) for row in team.rows("SELECT purpose FROM usage")}
    wanted = {
        ("runs_total", "mention", "done"): 1,
        ("run_seconds_count", "mention"): 1,
        ("run_wait_seconds_count", "mention"): 1,
        ("model_requests_total", "openai/gpt-4o", "ok", purpose): 2,
        ("tokens_total", "openai/gpt-4o", purpose, "input"): used["input"],
        ("cost_dollars_total", "openai/gpt-4o", purpose): pytest.approx(used["cost"]),
        ("tool_calls_total", "ok", "search_channel_history"): 1,
        ("tool_calls_total", "denied", "post_to_channel"): 1,
        ("tool_calls_total", "refused", "unknown"): 1,
        ("deliveries_total", "ok", "slack"): 1,
        ("platform_connected", "slack"): 1,
    }
    assert {name: found[name] for name in wanted} == wanted
    assert found["database_wait_seconds_count", "write"] > 5
    assert found[("database_writing_seconds_total",)] > 0
    manual = (Path(__file__).parents[2] / "docs/operations.md").read_text()
    assert all(f"`{name}`" in manual for name in re.findall(r"# TYPE tagmate_(\w+)", page))
    assert not any(word in page for word in ("swordfish", GENERAL, ALICE))


async def test_what_waits_shows(team, monitored, new_port):
    port, hold = new_port(), asyncio.Event()
    team.model.script = [Reply("First.", hold=hold)]
    async with monitored(**port.env, TAGMATE_MAX_RUNS="1"):
        for text in ("one", "two", "three"):
            await team.slack.mention(GENERAL, ALICE, text)
        await team.until(lambda: team.model.requests and len(team.rows("SELECT 1 FROM runs")) == 3)
        found = await port.metrics()
        assert found["unfinished_runs", "running"] == 1 and found[("queue_depth",)] == 2
        assert 0 < found[("queue_age_seconds",)] < 60

        team.slack.fail("chat.postMessage", "restricted_action", None)
        hold.set()
        await team.idle()
        found = await port.metrics()
        assert found[("queue_depth",)] == found[("queue_age_seconds",)] == 0
        assert found["outbox_messages", "refused"] == found["deliveries_total", "refused", "slack"]
        assert found["outbox_messages", "refused"] >= 2

        team.slack.fail("apps.connections.open", 500, None)
        team.slack.socket.drop()
        await team.until(lambda: not team.app.inboxes[0].is_connected)
        assert (await port.metrics()).get(("platform_connected", "slack")) == 0
        assert (await port.get("/readyz"))[0] == 200


async def test_a_label_has_only_so_many_values(team, monitored, new_port, monkeypatch):
    monkeypatch.setattr(metrics, "MOST_VALUES", 2)
    port, names = new_port(), ["tool_a", "tool_b", "tool_c", "tool_d"]

    def many(registry):
        for name in names:

            async def tool(ctx) -> str:
                """Do nothing."""
                return "Nothing."

            tool.__name__ = name
            registry.tool()(tool)

    team.model.script = [Reply(calls=[(name, {}) for name in names])]
    async with monitored([many], **port.env):
        await team.ask("Use them all")
        found = await port.metrics()
    calls = {key[2]: value for key, value in found.items() if key[0] == "tool_calls_total"}
    assert calls == {"tool_a": 1, "tool_b": 1, "other": 2}


async def test_with_a_stuck_database_it_is_healthy_but_not_ready(
    team, monitored, new_port, monkeypatch
):
    port, free = new_port(), threading.Event()
    async with monitored(**port.env):
        assert await port.get("/readyz") == (200, "ready\n")
        stuck = team.app.services.db.write(lambda _: free.wait(30))
        with monkeypatch.context() as patch:
            patch.setattr(readiness, "PATIENCE", 0.05)
            assert await port.get("/readyz") == (503, "not ready: the database does not answer\n")
        assert (await port.get("/healthz"))[0] == 200
        free.set()
        await stuck
        assert (await port.get("/readyz"))[0] == 200
        assert (await port.get("/other"))[0] == 404
