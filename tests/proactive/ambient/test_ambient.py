import asyncio
import time

import pytest

from tests.fakes.model import Reply
from tests.fakes.slack import ADMIN, ALICE, BOB, GENERAL, GUEST, OTHER_BOT, RANDOM, SHARED
from tests.proactive.ambient.clock import DAY, HOUR, MINUTE

QUESTION = "Which port does the proxy use?"
OTHERS = ("Who owns billing alerts?", "Where is the brand guide?", "When does payroll run?")


async def test_people_get_time_to_answer_and_a_burst_settles_first(room):
    asked = await room.say(QUESTION)
    await room.wait(9.5 * MINUTE)
    await room.say("Restarting all of the build agents", BOB)
    await room.wait(45)
    assert not room.model.requests
    room.choose("reply", "It uses 8443.")
    await room.wait(MINUTE)
    assert room.posts == [(asked, "It uses 8443.")]
    assert "tools" not in room.model.requests[0]
    await room.wait(5 * DAY)
    assert len(room.model.requests) == 1
    assert room.team.audit("unprompted")[0]["choice"] == "reply"


async def test_what_code_can_rule_out_costs_no_model_call(room):
    room.team.write(RANDOM, "tools.toml", "[memory]\ncurate = false")
    await room.say("8443", BOB, thread=await room.say(QUESTION))
    await room.say(OTHERS[0], GUEST)
    await room.say(OTHERS[0], OTHER_BOT)
    await room.say(OTHERS[0], channel=RANDOM)
    await room.say("Anyone up for lunch?")
    await room.slack.delete(GENERAL, await room.say(OTHERS[1]))
    await room.slack.react(GENERAL, await room.say(OTHERS[2]), BOB, "white_check_mark")
    await room.wait(5 * DAY)
    assert (room.model.requests, room.posts) == ([], [])
    assert not room.team.rows("SELECT 1 FROM timers WHERE job IN ('ambient', 'heartbeat')")


async def test_it_can_react(room):
    asked = await room.say(QUESTION)
    room.choose("react", ":+1:")
    await room.wait(15 * MINUTE)
    await room.team.until(lambda: room.slack.reactions(GENERAL, asked) == ["+1"])
    assert not room.posts


async def test_a_task_reads_freely_and_asks_before_anything_else(room):
    asked = await room.say(QUESTION)
    room.choose("task")
    room.model.script += [
        Reply(calls=[("search_channel_history", {"query": "proxy"})]),
        Reply(calls=[("memory_append", {"content": "The proxy uses 8443."})]),
        "It uses 8443.",
    ]
    await room.wait(15 * MINUTE)
    assert QUESTION in room.team.prompt
    assert [call["tool"] for call in room.team.audit("tool_call")] == ["search_channel_history"]
    (notice,) = room.slack.replies(GENERAL, asked)
    assert "approval to use `memory_append`" in notice.text
    await room.slack.click(ADMIN, notice, "Review")
    (review,) = await room.team.until(room.slack.ephemerals)
    await room.slack.click(ADMIN, review, review.buttons[0])
    await room.team.until(lambda: (asked, "It uses 8443.") in room.posts)


async def test_a_task_that_finds_nothing_leaves_it_to_the_heartbeat(room):
    asked = await room.say(QUESTION)
    room.choose("task")
    room.model.script.append(Reply(calls=[("stay_silent", {})]))
    await room.wait(HOUR)
    assert (len(room.model.requests), room.posts) == (2, [])
    await room.wait(3 * HOUR)
    assert [thread for thread, _ in room.posts] == [asked]


async def test_a_dry_run_records_and_posts_nothing(room):
    room.set_up(mode="dry-run")
    await room.say(QUESTION)
    room.choose("reply", "It uses 8443.")
    await room.wait(DAY)
    assert not room.posts
    log = (await room.team.ask("ambient log", BOB)).text
    assert "would have replied with `It uses 8443.`. It seemed right." in log


async def test_the_rate_limit_holds_within_one_answer(room):
    room.set_up('posts_per_hour = 2\nheartbeat = "off"')
    for question in OTHERS:
        await room.say(question)
    await room.wait(HOUR)
    assert len(room.posts) == 2
    assert room.decided[-1] == ("held", "The limit of 2 an hour is reached.")


async def test_a_question_in_quiet_hours_waits_for_the_morning(room):
    room.set_up('timezone = "Asia/Tokyo"\nquiet_hours = "5pm to 8am"')
    await room.say(QUESTION)
    await room.wait(14 * HOUR)
    assert (room.model.requests, room.decided) == ([], [("held", "It is quiet hours.")])
    await room.wait(2 * HOUR)
    assert len(room.posts) == 1


async def test_its_share_of_the_budget_leaves_mentions_alone(room):
    room.set_up("budget_percent = 0.001")
    await room.say(QUESTION)
    await room.wait(DAY)
    assert (room.model.requests, room.posts) == ([], [])
    assert {action for action, _ in room.decided} == {"held"}
    room.model.script.append("Hello.")
    assert (await room.team.ask("hi")).text == "Hello."


async def test_a_thumbs_down_halves_the_limits_until_it_is_taken_back(room):
    await room.say(QUESTION)
    await room.wait(15 * MINUTE)
    post = room.slack.replies(GENERAL)[0]
    for added, limit in ((True, 6), (False, 12)):
        await room.slack.react(GENERAL, post.ts, BOB, "-1", added)
        await room.wait(1)
        assert f"1 of {limit} in the last day" in (await room.team.ask("ambient")).text


async def test_it_speaks_less_where_it_is_ignored(room):
    asked = [await room.say(question) for question in OTHERS]
    await room.wait(5 * HOUR)
    assert "3 of 6 in the last day (lowered" in (await room.team.ask("ambient")).text
    await room.say(f"<@{ALICE}> that is what you were after", BOB, thread=asked[0])
    assert "3 of 12 in the last day\n" in (await room.team.ask("ambient")).text


async def test_it_looks_less_often_where_the_model_finds_nothing(room):
    room.set_up('heartbeat = "off"')
    room.model.respond = lambda _: '{"choices": []}'
    for n in range(18):
        await room.say(f"Who can approve case{n}?")
        await room.wait(10 * MINUTE)
    await room.wait(HOUR)
    assert len(room.model.requests) <= 8
    assert [action for action, _ in room.decided] == ["quiet"] * 18


async def test_an_answer_that_cannot_be_used_is_silence(room):
    room.set_up('heartbeat = "off"')
    room.model.script += ["Sure! It is 8443.", Reply(status=400), '{"choices": [7, {"n": 99}]}']
    for choice in (("reply", "x" * 900), ("nudge", "Hi"), ("react", "skull"), ("reply", None)):
        room.choose(*choice)
    for n in range(7):
        await room.say(f"Who can approve case{n}?")
        await room.wait(HOUR)
    assert (len(room.model.requests), room.posts) == (7, [])


@pytest.mark.parametrize("meanwhile", ["answered", "deleted", "switched off"])
async def test_what_happens_while_the_model_thinks_counts(room, meanwhile):
    asked, thinking = await room.say(QUESTION), asyncio.Event()
    choice = '{"choices": [{"n": 1, "action": "reply", "text": "It uses 8443."}]}'
    room.model.script.append(Reply(choice, hold=thinking))
    room.clock.move_to(time.time() + 11 * MINUTE)
    await room.team.until(lambda: room.model.requests)
    if meanwhile == "answered":
        await room.slack.say(GENERAL, BOB, "8443", thread=asked)
    elif meanwhile == "deleted":
        await room.slack.delete(GENERAL, asked)
    else:
        room.set_up(mode="off")
    await room.team.until(lambda: not room.slack.unacked)
    thinking.set()
    await room.wait(DAY)
    assert not room.posts


async def test_a_reply_pings_nobody_and_leaks_no_secret(room):
    await room.say(QUESTION)
    key = room.team.env["OPENAI_API_KEY"]
    room.choose("reply", f"<!channel> <@{BOB}> use {key}", reason=f"I know {key}")
    await room.wait(HOUR)
    assert len(room.posts) == 1
    assert not any(text in f"{room.posts}{room.decided}" for text in ("<!channel>", "<@", key))


async def test_deleting_a_message_erases_what_was_said_of_it_and_lifts_no_limit(room):
    asked = await room.say(QUESTION)
    room.choose("reply", "It uses 8443.", reason="Alice asked about the proxy.")
    await room.wait(15 * MINUTE)
    await room.slack.delete(GENERAL, asked)
    await room.wait(1)
    assert room.team.rows("SELECT reason, text FROM ambient_decisions") == [
        {"reason": "", "text": ""}
    ]
    assert "1 of 4 in the last hour" in (await room.team.ask("ambient")).text


async def test_the_default_file_does_not_reach_a_shared_channel(room):
    room.team.write("default", "tools.toml", "[memory]\ncurate = false\n[ambient]\nmode = true")
    for channel in (RANDOM, SHARED):
        await room.say(QUESTION, channel=channel)
    await room.wait(HOUR)
    assert [len(room.slack.replies(channel)) for channel in (RANDOM, SHARED)] == [1, 0]
