"""Stop, failures and Retry."""

import asyncio

import pytest

from tests.fakes.model import Reply
from tests.fakes.slack import ALICE, BOB, GENERAL, GUEST
from tests.harness import API_KEY

OVERLOADED = Reply(status=503, headers={"Retry-After": "0.01"})


async def endless(team):
    team.model.script = [Reply("Let me think about this ", hold=asyncio.Event())]
    thread = await team.slack.mention(GENERAL, ALICE, "go")
    [draft] = await team.until(
        lambda: [r for r in team.slack.replies(GENERAL) if "think" in r.text]
    )
    return thread, draft


async def assert_stopped(team, by):
    await team.idle()
    await team.until(lambda: not team.model.active)
    [reply] = [r for r in team.slack.replies(GENERAL) if "your requests" not in r.text]
    assert reply.text.startswith("Stopped by") and by in reply.text
    assert not reply.buttons and not reply.streaming


@pytest.mark.parametrize("word", ["stop", "Please stop!", "<@U0TAGMATE> STOP, please"])
async def test_the_word_stops_it(team, word):
    await team.start()
    thread, _ = await endless(team)
    await team.say(word, BOB, thread=thread)
    await assert_stopped(team, "Bob")
    [charge] = await team.until(lambda: team.rows("SELECT * FROM usage WHERE held IS NULL"))
    assert charge["estimated"] and charge["input"] > 0 and charge["output"] > 0
    await team.ask("something else", thread=thread)
    assert "was stopped" in team.prompt


async def test_our_button_stops_it_but_not_for_a_guest(team):
    await team.start()
    _, draft = await endless(team)
    await team.slack.click(GUEST, draft, "Stop")
    await team.until(lambda: team.slack.ephemerals(GUEST))
    assert team.model.active
    await team.slack.click(BOB, draft, "Stop")
    await assert_stopped(team, "Bob")


@pytest.mark.slack(agents=True)
async def test_slacks_button_stops_it(team):
    await team.start()
    thread, draft = await endless(team)
    assert draft.streaming
    await team.slack.press_stop(GENERAL, thread, ALICE)
    await assert_stopped(team, "Alice")


async def test_stop_at_top_level_ends_only_ones_own_requests(team):
    await team.start()
    await endless(team)
    thread = await team.slack.mention(GENERAL, BOB, "stop")
    [notice] = await team.until(lambda: team.slack.replies(GENERAL, thread))
    assert notice.text == "Nothing is running here." and team.model.active
    await team.slack.mention(GENERAL, ALICE, "stop")
    await team.until(lambda: not team.model.active)


@pytest.mark.both_engines
async def test_stop_interrupts_a_tool(team):
    running, cancelled = asyncio.Event(), asyncio.Event()

    def plugin(registry):
        @registry.tool()
        async def dawdle(ctx):
            """Takes for ever."""
            running.set()
            try:
                await asyncio.Event().wait()
            finally:
                cancelled.set()

    await team.start([plugin])
    team.model.script = [Reply(calls=[("dawdle", {}), ("dawdle", {})])]
    thread = await team.slack.mention(GENERAL, ALICE, "go")
    await running.wait()
    await team.say("stop", thread=thread)
    await cancelled.wait()
    await team.ask("what happened?", thread=thread)
    assert "outcome is unknown" in team.results[0] and "not made" in team.results[1]


@pytest.mark.both_engines
async def test_a_failure_says_why_without_the_key_and_retry_works_once(team):
    await team.start()
    error = {"error": {"message": f"Incorrect API key provided: {API_KEY}"}}
    team.model.script = [Reply(status=401, error_body=error), "Back again."]
    failure = await team.ask("hi")
    assert "OPENAI_API_KEY" in failure.text and API_KEY not in str(failure.raw)
    assert failure.buttons == ["Retry"]
    for _ in range(2):
        await team.slack.click(BOB, failure, "Retry")
    await team.idle()
    notice, answer = team.slack.replies(GENERAL)
    assert (notice.buttons, answer.text) == ([], "Back again.")


async def test_passing_faults_are_retried_and_leave_no_trace_in_the_answer(team):
    await team.start()
    team.model.script = [OVERLOADED, Reply("Half an ans", cut=True), "Whole."]
    assert (await team.ask("hi")).text == "Whole."
    assert len(team.rows("SELECT * FROM usage")) == 3


async def test_the_fallback_model_takes_over_and_the_footer_says_so(team):
    await team.start(LLM_FALLBACK_MODEL="openai/gpt-4o-mini")
    team.model.script = [OVERLOADED] * 3
    assert (await team.ask("hi")).footer.startswith("gpt-4o-mini ·")


async def test_a_channel_with_its_own_model_inherits_no_fallback(team):
    team.write(GENERAL, "tools.toml", '[llm]\nmodel = "ollama/llama3"')
    await team.start(LLM_FALLBACK_MODEL="openai/gpt-4o-mini")
    team.model.respond = lambda body: OVERLOADED
    assert (await team.ask("hi")).buttons == ["Retry"]
    assert {body["model"] for body in team.model.requests} == {"llama3"}


async def test_an_empty_answer_still_ends_visibly(team):
    await team.start(TAGMATE_MODEL_ATTEMPTS=1)
    team.model.script = [Reply("")]
    assert (await team.ask("hi")).buttons == ["Retry"]


async def test_a_stalled_model_ends_the_run(team):
    await team.start()
    await team.ask("so that the model is loaded")
    await team.stop()
    await team.start(TAGMATE_IDLE_SECONDS=0.5)
    team.model.script = [Reply("Hm ", hold=asyncio.Event())]
    assert "nothing happened for 0.5 s" in (await team.ask("hi")).text


async def test_a_runaway_run_is_stopped(team):
    await team.start(TAGMATE_MAX_REQUESTS=4)
    team.model.respond = lambda body: Reply(calls=[("search_channel_history", {"query": "x"})])
    assert "after 4 steps" in (await team.ask("hi")).text
    assert len(team.model.requests) == 4


async def test_removing_it_from_the_channel_ends_its_work_there(team):
    await team.start()
    await endless(team)
    await team.slack.kick(GENERAL)
    await team.until(lambda: not team.model.active)
    assert team.rows("SELECT state FROM runs WHERE kind = 'mention'") == [{"state": "stopped"}]
