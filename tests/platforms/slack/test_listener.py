import asyncio

import pytest
from structlog.testing import capture_logs

from tagmate.core.errors import ConfigError
from tagmate.platforms.slack import listener
from tagmate.platforms.slack.adapter import Slack
from tests.fakes.slack import ALICE, BOB, GENERAL, RANDOM, FakeSlack


@pytest.fixture(autouse=True)
def quick_pings(monkeypatch):
    monkeypatch.setattr(listener, "PING_SECONDS", 0.8)


async def test_twins_are_stored_once_and_acknowledged_only_then(slack, inbox, heard):
    inbox.gate.clear()
    sent = [await slack.mention(GENERAL, ALICE, word) for word in ("one", "two")]
    await slack.until(lambda: len(inbox.events) == 2)  # The second does not wait for the first.
    await asyncio.sleep(0.05)
    assert len(slack.unacked) == 4
    inbox.gate.set()
    assert [(m.id, m.addressed) for m in await heard()] == [(ts, True) for ts in sent]
    await slack.redeliver()
    assert await heard() == []


async def test_a_twin_stands_in_for_one_that_failed(slack, inbox, heard):
    inbox.failures = [OSError("The disk is full.")]
    ts = await slack.mention(GENERAL, ALICE, "Hi")
    assert [m.id for m in await heard()] == [ts]
    assert inbox.states == ["connected", "missed"]


@pytest.mark.parametrize("failing", ["store", "users.info", "conversations.info"])
async def test_what_was_not_stored_comes_again(slack, inbox, heard, failing):
    if failing == "store":
        inbox.failures = [OSError("The disk is full.")]
    else:
        slack.fail(failing, 500)
    await slack.say(GENERAL, ALICE, "Hi")
    await slack.until(lambda: "missed" in inbox.states)
    assert [m.text for m in await heard()] == ["Hi"]


async def test_a_slow_look_up_holds_only_its_own_channel(slack, inbox, heard):
    slow = slack.fail("users.info", "hang", when=lambda args: args["user"] == ALICE)
    await slack.say(GENERAL, ALICE, "first")
    await slack.say(GENERAL, BOB, "second")
    await slack.say(RANDOM, BOB, "elsewhere")
    await slack.until(lambda: inbox.events)
    slow.release()
    assert [m.text for m in await heard()] == ["elsewhere", "first", "second"]
    assert len(slack.called("users.info")) == 2


@pytest.mark.parametrize("trouble", ["drop_socket", "disconnect", "silence_socket"])
async def test_it_reconnects_and_says_so(slack, inbox, heard, trouble):
    slack.fail("apps.connections.open", 500)
    if pending := getattr(slack, trouble)():
        await pending
    await slack.until(lambda: len(inbox.states) == 3)
    assert inbox.states == ["connected", "disconnected", "connected"]
    await slack.say(GENERAL, ALICE, "Hi")
    assert len(await heard()) == 1


async def test_a_backlog_past_its_limit_is_named_and_comes_again(slack, inbox, heard, monkeypatch):
    monkeypatch.setattr("tagmate.platforms.slack.dispatch.MOST_PENDING", 2)
    inbox.gate.clear()
    with capture_logs() as logged:
        for text in "abcd":
            await slack.say(GENERAL, ALICE, text)
        await slack.until(lambda: inbox.misses >= 2)
    assert [line["event"] for line in logged] == ["slack.events_piling_up"]
    inbox.gate.set()
    assert {m.text for m in await heard()} == set("abcd")


async def test_dropped_events_start_a_catch_up(slack, inbox):
    await slack.socket.send("events_api", {"type": "app_rate_limited"})
    await slack.until(lambda: "missed" in inbox.states)


@pytest.mark.parametrize("setting", ["SLACK_BOT_TOKEN", "SLACK_APP_TOKEN"])
@pytest.mark.parametrize("token", ["xoxb-wrong", ""])
async def test_a_bad_token_is_named_with_its_fix(slack, idle_inbox, setting, token):
    adapter = Slack(*(slack.env | {setting: token}).values())
    with pytest.raises(ConfigError, match=f"refused {setting}.*set {setting} to"):
        await adapter.listen(idle_inbox)
    await adapter.close()
    assert idle_inbox.states == []


@pytest.mark.parametrize("cause", ["Socket Mode", "SLACK_BOT_TOKEN"])
async def test_it_gives_up_when_it_can_never_work_again(slack, adapter, idle_inbox, cause):
    listening = asyncio.create_task(adapter.listen(idle_inbox))
    await slack.until(lambda: idle_inbox.states)
    if cause == "Socket Mode":
        await slack.disconnect("link_disabled")
    else:
        slack.bot_token = "xoxb-another"
        await slack.emit({"type": "tokens_revoked"})
    with pytest.raises(ConfigError, match=cause):
        await listening
    assert idle_inbox.states == ["connected", "disconnected"]


async def test_a_proxy_for_other_protocols_is_not_used(slack, adapter, thread, monkeypatch):
    for name in ("no_proxy", "NO_PROXY", "http_proxy", "HTTP_PROXY"):
        monkeypatch.delenv(name, raising=False)
    async with FakeSlack() as other:
        monkeypatch.setenv("all_proxy", other.api_url.replace("http", "socks5"))
    assert [m.text for m in await adapter.read_thread(thread)] == ["A question"]
