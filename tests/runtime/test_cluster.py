"""Gateways and workers in processes of their own, on real PostgreSQL and Temporal."""

import asyncio
import contextlib
import signal
from pathlib import Path

import pytest
from sqlalchemy import text
from temporalio.client import Client, WorkflowHistory
from temporalio.worker import Replayer

from tagmate.app import running
from tagmate.config.settings import load_settings
from tagmate.core.news import RUNS
from tagmate.core.platform import Post
from tagmate.delivery import relay
from tagmate.delivery.outbox import Glimpse
from tagmate.runtime.cluster.workflow import Conversation
from tagmate.runtime.endings import reply_address
from tagmate.store import bus
from tagmate.store.database import Database, Tx
from tagmate.store.runs import find_runs
from tagmate.store.schema import runs
from tests.cluster import Cluster
from tests.fakes.model import Reply
from tests.fakes.slack import ALICE, GENERAL
from tests.web.console.test_chat import press, say, seen
from tests.web.console.visiting import Site

pytestmark = pytest.mark.timeout(240)

WAITING = Path(__file__).with_name("waiting_workflow.json")


@pytest.fixture
async def cluster(team, postgres, temporal):
    with postgres.database() as url:
        async with Cluster(team, url, temporal) as cluster:
            yield cluster


async def test_frozen_processes_come_back_and_change_nothing(team, cluster):
    gateway, worker = await asyncio.gather(cluster.start("gateway"), cluster.start("worker"))
    standby = await cluster.start("gateway", until="standing by")
    late = asyncio.Event()
    call = ("post_to_channel", {"text": "from the past"})
    team.model.script = [Reply("Stale so far. ", calls=[call], hold=late), "Fresh."]
    ts = await team.slack.mention(GENERAL, ALICE, "hello")
    await team.until(lambda: any("Stale" in r.text for r in team.slack.replies(GENERAL, ts)), 60)

    with cluster.frozen(worker), cluster.frozen(gateway):
        late.set()
        await cluster.start("worker")
        await team.until(lambda: team.slack.replies(GENERAL, ts)[0].text == "Fresh.", 90)
    await team.until(lambda: "standing by" in cluster.log(gateway), 60)
    assert (team.data_dir / "server.json").exists()  # Terminals still find the one that serves.
    assert await cluster.kill(worker, signal.SIGTERM) == 0
    assert [reply.text for reply in team.slack.replies(GENERAL)] == ["Fresh."]
    assert len(team.model.requests) == 2 and not team.audit("tool_call")
    assert not team.rows("SELECT 1 FROM usage WHERE held IS NOT NULL")

    await cluster.kill(standby)
    missed = await team.slack.mention(GENERAL, ALICE, "anyone there?")
    await team.until(lambda: team.slack.replies(GENERAL, missed), 60)


async def test_a_waiting_run_outlasts_every_process_and_temporal_sees_none_of_it(
    team, cluster, temporal
):
    team.write(GENERAL, "tools.toml", '[tools]\npost_to_channel = "ask"')
    old = await asyncio.gather(cluster.start("gateway"), cluster.start("worker"))
    team.model.script = [Reply(calls=[("post_to_channel", {"text": "swordfish"})])]
    await team.ask("tell everyone swordfish")
    [review] = await team.until(team.slack.ephemerals)

    elsewhere = await cluster.start("worker", DATA_DIR=str(team.home / "elsewhere"))
    assert "This DATA_DIR is not that of: gateway on" in cluster.log(elsewhere)
    assert "Seen by: gateway on" in (await team.cli("doctor"))[1]

    for name in old:
        assert await cluster.kill(name, signal.SIGTERM) == 0
    await asyncio.gather(cluster.start("gateway"), cluster.start("worker"))
    await team.until(lambda: team.slack.connected)
    await team.slack.click(ALICE, review, "Allow once")
    await team.until(lambda: any(r.text == "Done." for r in team.slack.replies(GENERAL)), 60)
    assert [reply.text for reply in team.slack.replies(GENERAL, "")] == ["swordfish"]

    client = await Client.connect(temporal.address)
    [run] = team.rows("SELECT conversation_id FROM runs WHERE kind = 'mention'")
    name = f"{team.env['TEMPORAL_TASK_QUEUE']}-{run['conversation_id']}"
    history = await client.get_workflow_handle(name).fetch_history()
    assert any(event.HasField("timer_started_event_attributes") for event in history.events)
    assert not any(b"swordfish" in event.SerializeToString() for event in history.events)


async def test_the_console_shows_a_workers_draft_live_and_stops_it(team, cluster):
    async with contextlib.AsyncExitStack() as stack:
        settings = load_settings(environ=team.env | {"TAGMATE_PORT": "0"})
        team.app, *_ = await asyncio.gather(
            stack.enter_async_context(running(settings, serving=True, role="web")),
            cluster.start("gateway"),
            cluster.start("worker"),
        )
        site = await stack.enter_async_context(contextlib.aclosing(Site(team)))
        operator = await (await site.start()).as_operator()
        await operator.page("/chat")
        team.model.script = [Reply("Once upon a time there was", hold=asyncio.Event())]
        thread = await say(operator, "Tell a story")
        await seen(operator, thread, "Once upon")
        with team.app.services.news.subscribe([RUNS]) as news:
            await team.slack.mention(GENERAL, ALICE, "meanwhile")
            await asyncio.wait_for(news.next(), 30)
        await press(operator, thread, "Stop")
        assert "Once upon" not in await seen(operator, thread, "Stopped by")
        await team.until(lambda: not team.model.active)


async def test_a_workflow_that_an_earlier_release_left_waiting_still_replays():
    history = WorkflowHistory.from_json("tagmate-1", WAITING.read_text())
    assert not (await Replayer(workflows=[Conversation]).replay_workflow(history)).replay_failure


async def listen_until(team, notices, condition):
    listening = asyncio.create_task(notices.listen())
    await team.until(condition)
    listening.cancel()
    await asyncio.wait([listening])


async def test_a_notice_from_before_a_long_outage_is_handled_before_it_is_pruned(team, postgres):
    with postgres.database() as url:
        db, heard = Database(url), []
        notices = bus.Bus(db, url)
        notices.handlers["parcel"] = lambda tx, body: tx.then(heard.append, body)
        await notices.open()
        for topic in ("parcel", "another's"):
            await db.write(bus.publish, topic, "owed")
        await db.write(Tx.run, text("UPDATE notices SET at = at - 3600"))
        await db.write(notices.prune)
        await listen_until(team, notices, lambda: heard)
        await db.write(notices.prune)
        assert not await db.read(Tx.all, text("SELECT 1 FROM notices"))
        await db.close()


async def test_a_draft_that_the_last_word_overtook_is_dropped(team, postgres):
    with postgres.database() as url:
        services = (await team.start(DATABASE_URL=url)).app.services
        answer = await team.ask("hello")
        [run] = await services.db.read(find_runs, runs.c.kind == "mention")
        notices, heard = bus.Bus(services.db, url), []
        relay.receive(notices, services.outbox)
        notices.handlers["end"] = lambda tx, body: tx.then(heard.append, body)
        await notices.open()
        notices.send("glimpse", (reply_address(run), Glimpse(Post("So", state="working"), 0, "")))
        notices.send("end", 1)
        await listen_until(team, notices, lambda: heard)
        await services.outbox.drain(1)
        assert [reply.text for reply in team.slack.replies(GENERAL)] == [answer.text] == ["Done."]
        await team.stop()
