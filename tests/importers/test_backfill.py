import time

import pytest

from tagmate.importers import backfill
from tagmate.platforms.slack import backlog
from tests.fakes.slack import ALICE, BOB, BOT, GENERAL, UNJOINED

DAY = 86400


@pytest.fixture
def slack(team, monkeypatch):
    monkeypatch.setattr(backlog, "MINUTE", 60 * team.slack.rates.time_scale)
    monkeypatch.setattr(backfill, "RETRY_AFTER", 0)
    team.env["TAGMATE_BACKFILL_DAYS"] = "90"
    for channel in team.slack.channels.keys() - {GENERAL, UNJOINED}:
        del team.slack.channels[channel]
    return team.slack


def past(slack, days, text, thread=None, channel=UNJOINED):
    fields = {"text": text, "ts": f"{time.time() - days * DAY:.6f}"}
    return slack.store(channel, BOB, fields, thread)["ts"]


async def filled(team, channel=UNJOINED):
    done = (
        "SELECT 1 FROM backfills JOIN channels c ON c.id = channel_id "
        "WHERE c.key = ? AND cursor IS NULL AND joined_at = heard_since"
    )
    await team.until(lambda: team.rows(done, channel))


def reads(slack, method):
    return [args for args in slack.called(method) if args["channel"] == UNJOINED]


async def start(team):
    await team.start()
    await team.until(lambda: team.rows("SELECT 1 FROM channels WHERE key = ?", GENERAL))


async def test_joining_reads_recent_history_and_starts_nothing(team, slack, stored):
    slack.page_size = 3
    past(slack, 200, "too old")
    root = past(slack, 100, "an old root")
    for n in range(7):
        past(slack, 20 - n, f"reply {n}", root)
    for n in range(4):
        past(slack, 5 - n, f"top {n}")
    await start(team)
    past(slack, 0.001, f"<@{BOT}> before it came")
    await slack.invite(UNJOINED)
    await filled(team)
    assert stored("text") == [
        "an old root",
        *(f"reply {n}" for n in range(7)),
        *(f"top {n}" for n in range(4)),
        f"<@{BOT}|tagmate> before it came",
    ]
    assert stored("thread").count(root) == 8 and not team.rows("SELECT 1 FROM runs")
    await team.ask("What did I miss?", channel=UNJOINED)
    assert "top 3" in team.prompt


async def test_it_keeps_within_the_rate_limits(team, slack, stored):
    for n in range(65):  # More than Slack allows at once.
        past(slack, 1, "reply", past(slack, 2 + n / 100, "root"))
    await start(team)
    began = time.monotonic()
    await slack.invite(UNJOINED)
    await filled(team)
    assert len(stored("key")) == 130 and not [call for call in slack.calls if call.error]
    minutes = (time.monotonic() - began) // backlog.MINUTE + 1
    assert len(reads(slack, "conversations.replies")) <= minutes * backlog.SHARE


async def test_replies_go_on_meanwhile_and_a_restart_resumes(team, slack, stored):
    roots = [past(slack, 10 + n, "root") for n in range(4)]
    for root in roots:
        past(slack, 9, "reply", root)
    await start(team)
    stuck = slack.fail("conversations.replies", "hang", when=lambda args: args["ts"] == roots[2])
    await slack.invite(UNJOINED)
    await team.until(lambda: stuck.hits)
    assert (await team.ask("Hello?", ALICE, UNJOINED)).text
    await team.stop()
    await team.start()
    await filled(team)
    assert stored("text").count("reply") == 4
    asked = [args["ts"] for args in reads(slack, "conversations.replies") if args["ts"] in roots]
    assert asked == [*roots[:3], *roots[2:]]


async def test_failures_are_waited_out(team, slack, stored):
    past(slack, 1, "reply", past(slack, 2, "root"))
    await start(team)
    slack.fail("conversations.replies", 429, times=2)
    slack.fail("conversations.replies", 500)
    await slack.invite(UNJOINED)
    await filled(team)
    assert stored("text") == ["root", "reply"]


async def test_a_new_invitation_fills_the_gap(team, slack, stored):
    await start(team)
    await slack.invite(UNJOINED)
    await filled(team)
    await slack.kick(UNJOINED)
    await team.idle()
    past(slack, 0, "while it was away")
    await slack.invite(UNJOINED)
    await team.until(lambda: stored("text") == ["while it was away"])


async def test_channels_it_was_already_in_are_read_unless_switched_off(
    team, slack, stored, monkeypatch
):
    monkeypatch.setattr(backfill, "LOOK_EVERY", 0.05)
    past(slack, 3, "known", channel=GENERAL)
    past(slack, 3, "not for it")
    await team.start(SLACK_CHANNEL_IDS=GENERAL)
    await slack.invite(UNJOINED)
    await team.idle()
    await filled(team, GENERAL)
    assert stored("text") == ["known"]
