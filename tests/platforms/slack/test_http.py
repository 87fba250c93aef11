"""Events over HTTP. All that follows their arrival is shared with Socket Mode."""

import asyncio
import json

import pytest

from tagmate.core.errors import ConfigError
from tagmate.platforms.slack import ADAPTER
from tagmate.testing.contract.base import Base
from tagmate.testing.contract.controls import Controls
from tagmate.testing.contract.recovery import Recovery
from tagmate.testing.contract.talk import Talk
from tests.fakes.slack import ALICE, BOT, GENERAL, FakeSlack
from tests.fakes.slack.driver import SlackDriver
from tests.fakes.slack.events_api import FORM


class TestOverHttp(Base):
    @pytest.fixture
    async def driver(self):
        async with SlackDriver(http=True) as driver:
            yield driver

    test_mentions = Talk.test_a_mention_is_answered_once_in_a_conversation_of_its_own
    test_clicks = Controls.test_only_the_asker_sees_and_approves_a_call
    test_downtime = Recovery.test_what_was_said_while_it_was_down_is_answered_once

    async def test_only_what_slack_signed_just_now_counts(self, rig, driver):
        http = driver.slack.http
        event = {"type": "message", "channel": GENERAL, "user": ALICE, "text": f"<@{BOT}> é REQ-1"}
        event = driver.slack.store(GENERAL, ALICE, event)
        body = json.dumps({"type": "event_callback", "event": event}, ensure_ascii=False)
        driver.slack.remove(GENERAL, event["ts"])  # Or the catch-up might find it.
        for headers in (
            {},
            http.signed(body, secret="another app's"),
            http.signed(body + " "),
            http.signed(body, age=330),
            http.signed(body, age=-330),
            http.signed(body) | {"X-Slack-Signature": "v0=é"},
            http.signed(body) | {"X-Slack-Request-Timestamp": "nan"},
        ):
            assert (await http.post(body, headers=headers))[0] == 401
        assert not rig.stored("REQ-1")
        assert await http.post(body, headers=http.signed(body, age=200)) == (200, "")
        assert rig.stored("REQ-1")

        challenge = json.dumps({"type": "url_verification", "challenge": "3eZbrw1a"})
        assert await http.post(challenge) == (200, "3eZbrw1a")
        assert (await http.post(challenge, headers={}))[0] == 401
        assert (await http.post("ssl_check=1&token=x", FORM))[0] == 200
        assert (await http.post("{"))[0] == (await http.post("payload=%7B", FORM))[0] == 400

    async def test_what_was_not_stored_is_not_acknowledged(self, rig, driver):
        slack = driver.slack
        outage = slack.fail("users.info", 500, times=None)
        await slack.mention(GENERAL, ALICE, "REQ-1")
        await rig.until(lambda: slack.http.sent)
        assert (await slack.http.post(json.dumps(slack.http.sent[0])))[0] == 503
        outage.release()
        await slack.redeliver()
        await rig.answered(GENERAL, "ANS-1")
        assert len(rig.seen(GENERAL)) == 1

    async def test_a_revoked_token_ends_the_listening(self, rig, driver):
        await rig.stop()
        app = await rig.start()
        await app.connected()
        driver.slack.fail("auth.test", "token_revoked")
        await driver.slack.emit({"type": "tokens_revoked"})
        with pytest.raises(ConfigError, match="SLACK_BOT_TOKEN"):
            await asyncio.wait_for(app.wait(), 30)


async def test_an_app_token_means_socket_mode_and_no_port(tmp_path):
    env = {"SLACK_BOT_TOKEN": "xoxb-1", "SLACK_SIGNING_SECRET": "s"}
    assert ADAPTER.open(env, tmp_path).routes
    assert not ADAPTER.open(env | {"SLACK_APP_TOKEN": "xapp-1"}, tmp_path).routes
    with pytest.raises(ConfigError, match="SLACK_SIGNING_SECRET"):
        ADAPTER.open(env | {"SLACK_SIGNING_SECRET": " "}, tmp_path)


async def test_doctor_asks_for_no_app_token():
    async with FakeSlack(http=True) as slack:
        assert {check.status for check in await ADAPTER.check(slack.env)} == {"ok"}
        *_, last = await ADAPTER.check(slack.env | {"SLACK_SIGNING_SECRET": "xoxb-1"})
        assert last.status == "warn" and "App Credentials" in last.fix
