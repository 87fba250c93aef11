"""Schedules, from chat and the command line."""

import asyncio

import pytest

from tagmate.cli.common import operator_scope
from tagmate.proactive.schedules import changes, tools
from tagmate.runtime.tool import UNTRUSTED
from tests.fakes.model import Reply
from tests.fakes.slack import ADMIN, ALICE, BOB, DM, GENERAL, PRIVATE, RANDOM

DAILY = "0 10 * * *"  # 09:00 UTC for Alice, who is in Berlin.
SILENT = Reply(calls=[("stay_silent", {})])


def call(tool, **arguments):
    return Reply(calls=[(tool, arguments)])


def texts(posts):
    return [post.text for post in posts]


async def test_a_routine_is_confirmed_in_words_and_posts_where_it_was_made(team, clock, schedule):
    await team.start()
    reply = await schedule(cron="0 10 * * MON-FRI")
    assert (
        "Schedule 1: at 10:00 on Monday through Friday (Europe/Berlin), next Mon 4 Jan 2027, "
        "10:00 CET; Tue 5 Jan 2027, 10:00 CET; Wed 6 Jan 2027, 10:00 CET"
    ) in reply.footer
    await schedule(channel=DM, at="2027-01-04 04:00", timezone="new york")
    await schedule(channel=RANDOM, delay_seconds=3300, new_thread=True)
    asked = len(team.model.requests)
    assert not await clock.reach("01-04 08:50") and len(team.model.requests) == asked
    posts = await clock.reach("01-04 09:00")
    assert {(p.channel, p.thread) for p in posts} == {
        (GENERAL, reply.thread),
        (DM, ""),
        (RANDOM, ""),
    }
    assert "Post the digest" in team.prompt and f"set by <@{ALICE}>" in team.prompt
    assert {row["actor"] for row in team.audit("schedule_fired")} == {ALICE}
    assert team.rows("SELECT id FROM schedules") == [{"id": 1}]

    team.model.script += [SILENT]
    assert not await clock.reach("01-05 09:00")
    [post] = await clock.reach("01-06 09:00")
    await team.say("tell me more", thread=post.thread)
    assert "tell me more" in team.prompt and len(team.slack.replies(GENERAL)) == 4


async def test_bad_requests_are_explained_and_schedule_nothing(team, clock, monkeypatch):
    monkeypatch.setattr(changes, "MAX_SCHEDULES", 1)
    await team.start()
    cases = {
        "exactly one": {"cron": DAILY, "delay_seconds": 5},
        "5 minutes apart": {"cron": "0,2 9 * * *"},
        "has passed": {"at": "2027-01-03 09:00"},
        "negative": {"delay_seconds": -5},
        "five years": {"delay_seconds": 1e300},
        "not a time zone": {"cron": DAILY, "timezone": "Mars"},
        "1 to 8,000": {"cron": DAILY, "instruction": " "},
        "Schedule 1:": {"cron": DAILY, "at": "", "delay_seconds": 0},
        "Delete one first": {"cron": DAILY},
    }
    calls = [("schedule_task", {"instruction": "x"} | case) for case in cases.values()]
    team.model.script += [Reply(calls=calls)]
    await team.ask("go")
    asked = next(r for r in team.model.requests if r["messages"][-1]["role"] == "tool")
    for cause, message in zip(cases, asked["messages"][-len(cases) :], strict=True):
        assert cause in message["content"]
    assert len(team.rows("SELECT * FROM schedules")) == 1


async def test_members_manage_their_own_channels_schedules(team, clock, schedule):
    await team.start()
    await schedule(cron=DAILY, instruction="Ping <!channel> `now`")
    listed = await team.ask("**Schedules**", BOB)
    assert "for Alice, at 10:00 every day" in listed.text and "<!channel>" not in str(listed.raw)
    assert "no schedule 1" in (await team.ask("schedules delete 1", channel=RANDOM)).text
    assert "Nothing is scheduled" in (await team.ask("schedules", channel=RANDOM)).text

    await team.ask("schedules pause #1", BOB)
    assert not await clock.reach("01-05 12:00")
    assert "paused: Bob paused it" in (await team.ask("schedules")).text
    assert "next Wed 6 Jan" in (await team.ask("schedules resume 1")).text
    await team.ask("schedules run 1")
    await clock.reach("01-05 12:01")
    await clock.reach("01-06 09:00")
    assert len(team.audit("schedule_fired")) == 2

    team.model.script += [call("list_scheduled_tasks"), call("cancel_scheduled_task", id=1)]
    assert "Deleted schedule 1" in (await team.ask("no more digests")).footer
    assert "Ping" in team.results[0] and not await clock.reach("01-07 09:00")
    assert [row["actor"] for row in team.audit("schedule_pause")] == [BOB]


async def test_the_command_line_reaches_a_running_server(team):
    await team.start()
    team.model.script += [call("schedule_task", instruction="Digest\x1b[2J", delay_seconds=9000)]
    await team.ask("later")
    status, out, _ = await team.cli("schedules", "list", "-c", "#general")
    assert status == 0 and out.startswith("1\tactive\tonce, ") and out.endswith("\tDigest[2J\n")
    assert (await team.cli("schedules", "run", "1", "-c", GENERAL))[0] == 0
    await team.until(lambda: len(team.slack.replies(GENERAL)) == 2)
    assert not team.rows("SELECT * FROM timers WHERE job LIKE 'schedule%'")


async def test_downtime_is_made_up_for_once(team, clock, schedule):
    await team.start()
    await schedule(cron=DAILY)
    await schedule(channel=RANDOM, at="tomorrow 9am")
    await team.stop()
    clock.set("01-09 12:00")
    await team.start()
    await clock.reach("01-09 12:01")
    assert [len(team.slack.replies(channel)) for channel in (GENERAL, RANDOM)] == [2, 2]
    assert "and is late" in team.prompt
    assert [post.channel for post in await clock.reach("01-10 09:00")] == [GENERAL]


async def test_a_run_has_the_channels_rules_and_slots_do_not_pile_up_behind_it(
    team, clock, schedule
):
    paid = []

    def bank(registry):
        @registry.tool(rule="ask")
        async def pay(ctx):
            """Pays."""
            paid.append(ctx.person.id)

    await team.start([bank])
    await schedule(cron="0 * * * *")
    team.model.script += [call("pay")]
    [request] = await clock.reach("01-04 09:00")
    assert "approval" in request.text
    assert not await clock.reach("01-04 10:00") and not await clock.reach("01-04 11:00")
    assert "running now" in (await team.ask("schedules run 1")).text
    await team.slack.click(ALICE, team.slack.ephemerals(ALICE)[-1], "Allow once")
    await team.until(lambda: len(team.audit("schedule_fired")) == 2)
    await team.idle()
    assert paid == [ALICE] and len(team.audit("schedule_fired")) == 2

    team.write(GENERAL, "BUDGET.md", "[limits]\nmax_tokens_per_day = 10")
    asked = len(team.model.requests)
    assert "failed this time" in texts(await clock.reach("01-04 12:00"))[-1]
    assert len(team.model.requests) == asked


async def test_three_failures_running_pause_it(team, clock, schedule):
    await team.start()
    await schedule(cron=DAILY)
    broken = Reply(status=400)
    team.model.script += [broken, "Fine.", broken, broken, broken]
    days = [" ".join(texts(await clock.reach(f"01-{day:02} 09:00"))) for day in range(4, 11)]
    assert ["failed this time" in said for said in days[:3]] == [True, False, True]
    assert "I paused schedule 1. It failed 3 times running" in days[4]
    assert days[3] == days[5] == days[6] == ""
    await team.ask("schedules resume 1")
    assert texts(await clock.reach("01-11 09:00")) == ["Done."]


async def test_a_failed_reminder_is_kept_for_another_try(team, clock, schedule):
    await team.start()
    await schedule(delay_seconds=600)
    team.model.script += [Reply(status=400)]
    assert "schedules resume 1" in texts(await clock.reach("01-04 09:00"))[0]
    await team.ask("schedules resume 1")
    await clock.reach("01-04 09:01")
    assert "Done." in texts(team.slack.replies(GENERAL)) and not team.rows(
        "SELECT * FROM schedules"
    )


async def test_it_pauses_once_when_its_creator_loses_access(team, clock, schedule):
    await team.start()
    await schedule(cron="0 9 * * *", user=BOB)
    await schedule(cron=DAILY, channel=PRIVATE)
    await team.stop()  # Who is who is remembered for some minutes.
    team.slack.people[BOB]["deleted"] = True
    team.slack.channels[PRIVATE]["members"] = [ADMIN]
    await team.start()
    asked = len(team.model.requests)
    posts = await clock.reach("01-04 09:00")
    assert len(posts) == 2 and all("no longer has access" in post.text for post in posts)
    assert not await clock.reach("01-05 09:00") and len(team.model.requests) == asked


@pytest.mark.parametrize("back", ["invited", "listed"])
async def test_it_pauses_while_the_teammate_is_out_and_says_so_on_return(
    team, clock, schedule, back
):
    await team.start()
    await schedule(cron=DAILY)
    if back == "invited":
        await team.slack.kick(GENERAL)
        await team.idle()
    else:
        await team.stop()
        await team.start(SLACK_CHANNEL_IDS=RANDOM)
    assert not await clock.reach("01-04 09:00") and not await clock.reach("01-05 09:00")
    if back == "invited":
        await team.slack.invite(GENERAL)
        await team.until(lambda: len(team.slack.replies(GENERAL)) == 2)
    else:
        await team.stop()
        await team.start(SLACK_CHANNEL_IDS=GENERAL)
    await clock.reach("01-06 09:00")
    await clock.reach("01-07 09:00")
    [notice] = texts(team.slack.replies(GENERAL))[1:]
    assert "I paused schedule 1. I was not in this channel" in notice


async def test_follow_ups_are_single_and_their_chain_ends(team, clock, schedule, monkeypatch):
    monkeypatch.setattr(tools, "MAX_CHAIN", 2)
    await team.start()
    reply = await schedule(delay_seconds=600)
    again = call("schedule_task", instruction="Look again", delay_seconds=600, new_thread=True)
    team.model.script += [call("schedule_task", instruction="Spawn", cron=DAILY), again, again]
    await clock.reach("01-04 09:00")
    assert ["nothing recurring" in result for result in team.results] == [True, False, True]
    for hour in (10, 11):
        team.model.script += [again]
        assert [post.thread for post in await clock.reach(f"01-04 {hour}:00")] == [reply.thread]
    assert "no more follow-ups" in team.results[-1] and not team.rows("SELECT * FROM schedules")


async def test_deleting_the_request_takes_the_schedule_but_an_edit_does_not(team, clock, schedule):
    await team.start()
    asked = (await schedule(cron=DAILY)).thread
    await team.slack.edit(GENERAL, asked, "set this up, please")
    assert texts(await clock.reach("01-04 09:00")) == ["Done."]
    await team.slack.delete(GENERAL, asked)
    await team.idle()
    assert "I removed schedule 1" in team.slack.replies(GENERAL)[-1].text
    assert not await clock.reach("01-05 09:00")


async def test_a_schedule_gains_no_trust_over_the_request_that_made_it(team, clock):
    seen, hold = [], asyncio.Event()

    def probe(registry):
        @registry.tool(read_only=True, marks=[UNTRUSTED])
        async def read_page(ctx):
            """Reads."""
            seen.append((ctx.person.name, ctx.leads_workspace(), UNTRUSTED in ctx.transcript.marks))

    await team.start([probe], TAGMATE_ADMINS=ALICE)
    team.model.script += [Reply(calls=[("read_page", {})], hold=hold)]
    team.model.script += [
        call("schedule_task", instruction="x", cron=DAILY),
        "Set.",
        call("read_page"),
    ]
    ts = await team.slack.mention(GENERAL, ALICE, "read it")
    await team.until(lambda: team.model.active)
    await team.slack.mention(GENERAL, BOB, "and do that daily", ts)
    await team.until(lambda: not team.slack.unacked)
    hold.set()
    await team.idle()
    await clock.reach("01-04 09:00")
    assert seen == [("Alice", True, False), ("Bob", False, True)]


async def test_an_imported_task_runs_as_unasked_work(team, clock):
    await team.start()
    await team.say("hello")
    await changes.adopt(await operator_scope(team.app.services, GENERAL), "Nudge", 1799053200)
    [post] = await clock.reach("01-04 09:00")
    assert post.thread == "" and "set by the team" in team.prompt
    assert "schedule_task" not in team.offered


async def test_a_schedule_is_paused_and_resumed_in_ones_own_words(team, clock, schedule):
    await team.start()
    await schedule(cron=DAILY)
    team.model.script += [call("pause_scheduled_task", id=1), "Paused."]
    assert "Paused schedule 1" in (await team.ask("hold the digest for now")).footer
    assert not await clock.reach("01-04 09:00")
    team.model.script += [call("pause_scheduled_task", id=1, resume=True), "Resumed."]
    await team.ask("start the digest again")
    assert await clock.reach("01-05 09:00")
