"""Replies reach Slack once and whole, whatever Slack does meanwhile."""

import asyncio
import random

import pytest

from tests.fakes.model import Reply
from tests.fakes.slack import ALICE, BOB, BOT, GENERAL, GUEST
from tests.harness import API_KEY, echo_request

LONG = "One two three four five six seven eight nine ten. " * 6 + "The end."
SEARCH = ("search_channel_history", {"query": "x"})
both_ways = pytest.mark.parametrize(
    "native", [False, pytest.param(True, marks=pytest.mark.slack(agents=True))]
)


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr("tagmate.delivery.sender.FIRST_PAUSE", 0.05)


def shown(team):
    return [reply.text for reply in team.slack.replies(GENERAL)]


async def held(team, text=LONG, **more):
    """Start an answer that stays a draft until the event is set."""
    hold = asyncio.Event()
    team.model.script.append(Reply(text, hold=hold, **more))
    await team.slack.mention(GENERAL, ALICE, "go")
    await team.until(lambda: any(text[:7] in draft for draft in shown(team)))
    return hold


async def assert_stands(team, text=LONG):
    await team.idle()
    [reply] = team.slack.replies(GENERAL)
    assert reply.text == text and "gpt-4o" in reply.footer
    assert not reply.streaming and not reply.buttons


@both_ways
async def test_a_slow_answer_streams_into_one_message(team, native):
    await team.start()
    hold = await held(team, delay=0.6, reasoning="private musing")
    [draft] = team.slack.replies(GENERAL)
    assert (draft.streaming, draft.buttons) == (native, [] if native else ["Stop"])
    hold.set()
    await assert_stands(team)
    assert bool(team.slack.called("chat.update")) != native
    assert "musing" not in str(team.slack.calls)


@both_ways
async def test_steps_are_grouped_and_commentary_gives_way_to_the_answer(team, native):
    await team.start()
    team.model.script = [Reply("Let me look. ", calls=[SEARCH] * 3, delay=0.7)]
    hold = await held(team)
    [step] = await team.until(lambda: team.slack.replies(GENERAL)[0].steps)
    assert step.endswith("×3")
    hold.set()
    await assert_stands(team)


@pytest.mark.slack(agents=True)
@pytest.mark.parametrize("how", ["expired", "too old", "disabled"])
async def test_a_stream_that_cant_go_on_is_finished_by_edits(team, how):
    team.slack.agents_enabled = how != "disabled"
    await team.start(
        limits={
            "draft_after": 0.1,
            "append_every": 0.05,
            "stream_seconds": 0.1 if how == "too old" else 240,
        }
    )
    hold = await held(team, delay=0.6)
    if how == "expired":
        team.slack.expire_streams()
    await asyncio.sleep(0.3)
    hold.set()
    await assert_stands(team)


@both_ways
async def test_a_long_answer_is_split_on_structure(team, native):
    await team.start()
    code = "```python\n" + "".join(f"value_{n} = {n}\n" for n in range(1500)) + "```"
    hold = await held(team, f"Here it is.\n\n{code}\n\nThat is all.", delay=0.6)
    hold.set()
    await team.idle()
    replies = team.slack.replies(GENERAL)
    assert len(replies) > 1 and all(reply.text.count("```") % 2 == 0 for reply in replies)
    assert [bool(reply.footer) for reply in replies] == [False] * (len(replies) - 1) + [True]
    assert "".join(shown(team)).count("value_") == 1500


@both_ways
async def test_nothing_it_streams_pings_the_wrong_people_or_shows_a_secret(team, native):
    await team.start(limits={"draft_after": 0.01, "edit_every": 0.02, "append_every": 0.02})
    text = f"Hello <!channel> <@{GUEST}> {API_KEY} <@{BOB}> and <@{ALICE}>."
    team.model.script = [Reply(text, delay=0.8)]
    reply = await team.ask(f"greet <@{BOB}>")
    assert reply.text.endswith(f"[redacted] <@{BOB}> and <@{ALICE}>.")
    sent = str([call.args for call in team.slack.calls if call.method.startswith("chat.")])
    assert "<!channel" not in sent and f"<@{GUEST}" not in sent and API_KEY[:12] not in sent


@pytest.mark.parametrize(
    ("how", "after"), [(429, False), (500, False), (500, True), ("drop", False), ("drop", True)]
)
async def test_an_answer_stands_once_after_a_failed_post(team, how, after):
    await team.start(limits={"draft_after": 30})
    fault = team.slack.fail("chat.postMessage", how, after=after)
    await team.ask("hi")
    assert fault.hits == 1
    await assert_stands(team, "Done.")


@both_ways
async def test_a_draft_whose_fate_was_unclear_is_found_again(team, native):
    await team.start()
    team.slack.fail("chat.startStream" if native else "chat.postMessage", "drop", after=True)
    team.model.script = [Reply(LONG, delay=1)]
    await team.slack.mention(GENERAL, ALICE, "go")
    await assert_stands(team)


async def test_an_edit_in_flight_cant_overwrite_the_answer(team):
    await team.start()
    fault = team.slack.fail("chat.update", "hang")
    hold = asyncio.Event()
    team.model.script = [Reply(LONG, delay=1, hold=hold)]
    await team.slack.mention(GENERAL, ALICE, "go")
    await team.until(lambda: fault.hits)
    hold.set()
    await team.until(lambda: team.rows("SELECT 1 FROM runs WHERE state = 'done'"))
    fault.release()
    await assert_stands(team)


async def test_the_answer_is_posted_anew_if_its_draft_was_deleted(team):
    await team.start()
    hold = await held(team)
    await team.slack.delete(GENERAL, team.slack.replies(GENERAL)[0].ts)
    hold.set()
    await assert_stands(team)


@pytest.mark.parametrize("code", ["edit_window_closed", "cant_update_message"])
async def test_the_answer_is_posted_anew_if_its_draft_cant_be_edited(team, code):
    await team.start()
    hold = await held(team)
    team.slack.fail("chat.update", code, times=None)
    hold.set()
    await team.idle()
    assert shown(team)[1:] == [LONG]


async def test_refused_markup_goes_as_plain_text(team):
    await team.start(limits={"draft_after": 30})
    team.slack.fail("chat.postMessage", "invalid_blocks")
    assert "Done." in (await team.ask("hi")).text


async def test_an_answer_that_slack_refused_is_delivered_after_a_restart(team):
    await team.start(limits={"draft_after": 30})
    team.slack.fail("chat.postMessage", "missing_scope")
    await team.slack.mention(GENERAL, ALICE, "hi")
    await team.idle()
    await team.stop()
    await team.start()
    await team.until(lambda: shown(team) == ["Done."])


@pytest.fixture
def prompt_retries(monkeypatch):
    monkeypatch.setattr("tagmate.delivery.outbox.RETRY_SOONEST", 0.05)
    monkeypatch.setattr("tagmate.delivery.outbox.RETRY_LATEST", 0.05)


async def refused(team, *requests):
    await team.start(limits={"draft_after": 30})
    team.model.respond = echo_request
    fault = team.slack.fail("chat.postMessage", "not_in_channel", times=None)
    asked = [await team.say(f"<@{BOT}> {request}") for request in requests]
    hits = fault.hits
    await team.until(lambda: fault.hits >= hits + 2 * len(requests))
    return fault, asked


@pytest.mark.both_engines
async def test_refused_answers_arrive_once_the_cause_has_gone(team, prompt_retries):
    fault, asked = await refused(team, "REQ-1", "REQ-2")
    await team.slack.delete(GENERAL, asked[0])
    await team.until(lambda: team.rows("SELECT 1 FROM runs WHERE erased"))
    fault.release()
    await team.until(lambda: not team.rows("SELECT 1 FROM outbox WHERE body IS NOT NULL"))
    assert shown(team) == ["ANS-2"]


async def test_an_answer_that_is_being_retried_counts_as_on_its_way(team, prompt_retries):
    """Erasure waits for those, and takes the others to be at rest."""
    fault, _ = await refused(team, "REQ-1")
    slow = team.slack.fail("chat.postMessage", "hang")
    fault.release()
    await team.until(lambda: slow.hits)
    assert team.rows("SELECT 1 FROM outbox WHERE body IS NOT NULL AND error IS NULL")
    slow.release()
    await team.until(lambda: shown(team) == ["ANS-1"])


async def test_a_refused_answer_is_given_up_after_a_day(team, prompt_retries):
    await refused(team, "REQ-1")
    team.rows("UPDATE outbox SET created_at = created_at - 86400")
    [row] = await team.until(lambda: team.rows("SELECT error FROM outbox WHERE body IS NULL"))
    assert "/invite" in row["error"]


async def test_a_fault_in_an_adapter_does_not_lose_the_answer(team, prompt_retries, monkeypatch):
    await team.start(limits={"draft_after": 30})
    with monkeypatch.context() as broken:
        broken.setattr("tagmate.platforms.slack.blocks.content", None)
        await team.say(f"<@{BOT}> hi")
    await team.until(lambda: shown(team) == ["Done."])


async def test_a_draft_goes_if_its_request_is_deleted_with_the_answer_unsent_at_a_crash(team):
    await team.start()
    hold = await held(team)
    outage = team.slack.fail("chat.update", 500, times=None)
    hold.set()
    await team.until(lambda: team.rows("SELECT 1 FROM runs WHERE state = 'done'"))
    await team.slack.delete(GENERAL, team.slack.replies(GENERAL)[0].thread)
    await team.until(lambda: team.rows("SELECT 1 FROM runs WHERE erased"))
    await team.stop()
    outage.release()
    await team.start()
    await team.idle()
    assert not shown(team)


@both_ways
async def test_random_faults_lose_and_repeat_nothing(team, native):
    dice = random.Random(7)
    await team.start()
    for method in ("postMessage", "update", "startStream", "appendStream", "stopStream"):
        for how, after in (("drop", True), ("drop", False), (429, False), (500, True)):
            team.slack.fail(
                f"chat.{method}", how, times=2, after=after, when=lambda _: dice.random() < 0.2
            )
    team.model.respond = lambda body: Reply(f"{LONG} {echo_request(body)}", delay=dice.random())
    asked = {await team.slack.mention(GENERAL, ALICE, f"REQ-{n}"): n for n in range(16)}
    await team.idle()
    found = [(reply.thread, reply.text, reply.streaming) for reply in team.slack.replies(GENERAL)]
    assert sorted(found) == [(ts, f"{LONG} ANS-{n}", False) for ts, n in asked.items()]
