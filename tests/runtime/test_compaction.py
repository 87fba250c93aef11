"""Long conversations stay within the model's context."""

from tests.fakes.model import Reply, text_of
from tests.fakes.slack import BOB, DM, GENERAL

PROSE = "The quick brown fox jumps over the lazy dog. "
OVERFLOW = {"error": {"code": "context_length_exceeded", "message": "maximum context length"}}


def is_summary(body):
    return text_of(body).startswith("Summarise")


def bulky(registry):
    @registry.tool(read_only=True)
    async def page(ctx, number: int):
        """Returns a page."""
        return f"page-{number} " + PROSE * 150


async def test_a_long_run_is_compacted_and_keeps_its_request(team):
    await team.start([bulky], LLM_CONTEXT_TOKENS=16_000)
    pages = iter(range(14))

    def respond(body):
        if is_summary(body):
            return "SUMMARY of pages"
        number = next(pages, None)
        return "Read all." if number is None else Reply(calls=[("page", {"number": number})])

    team.model.respond = respond
    assert (await team.ask("read the book of foxes")).text == "Read all."
    assert max(len(text_of(body)) for body in team.model.requests) < 16_000 * 3
    # Not always the last request: long work is followed by one that learns from it.
    last = [text for text in map(text_of, team.model.requests) if text.startswith("You are")][-1]
    assert "SUMMARY of pages" in last and "read the book of foxes" in last
    assert "page-13" in last and "page-0" not in last
    assert team.rows("SELECT 1 FROM usage WHERE purpose = 'summary'")


async def test_a_long_thread_fits_even_when_the_summariser_fails(team):
    await team.start(LLM_CONTEXT_TOKENS=8000)
    thread = await team.say("Topic")
    for number in range(40):
        await team.slack.say(GENERAL, BOB, f"note-{number} " + PROSE * 30, thread=thread)
    team.model.respond = lambda body: Reply(status=400) if is_summary(body) else "Fine."
    assert (await team.ask("so?", thread=thread)).text == "Fine."
    assert len(team.prompt) < 8000 * 3 and "note-39" in team.prompt


async def test_deleting_a_summarised_message_takes_the_summary_with_it(team):
    await team.start(LLM_CONTEXT_TOKENS=8000)
    thread = await team.say("Topic")
    secret = await team.say("swordfish", thread=thread)
    for _ in range(30):
        await team.slack.say(GENERAL, BOB, PROSE * 30, thread=thread)
    team.model.respond = lambda body: (
        f"Summary: swordfish={'swordfish' in text_of(body)}" if is_summary(body) else "Fine."
    )
    await team.ask("so?", thread=thread)
    assert "swordfish=True" in team.prompt
    await team.slack.delete(GENERAL, secret)
    await team.ask("and now?", thread=thread)
    assert "swordfish=False" in team.prompt


async def test_a_provider_that_complains_of_overflow_gets_a_smaller_prompt(team):
    await team.start(LLM_CONTEXT_TOKENS=40_000)
    thread = await team.say("Topic")
    for _ in range(40):
        await team.slack.say(GENERAL, BOB, PROSE * 30, thread=thread)
    too_much = Reply(status=400, error_body=OVERFLOW)
    team.model.respond = lambda b: too_much if len(text_of(b)) > 30_000 else "Fits."
    assert (await team.ask("so?", thread=thread)).text == "Fits."


async def test_an_idle_conversation_starts_fresh_from_its_thread(team):
    await team.start([bulky], TAGMATE_THREAD_IDLE_HOURS=1e-9)
    team.model.script = [Reply(calls=[("page", {"number": 1})]), "It is about foxes."]
    await team.ask("more?", thread=(await team.ask("read page one")).thread)
    assert not team.results
    assert "read page one" in team.prompt and "(you): It is about foxes." in team.prompt


async def test_a_large_conversation_starts_fresh_from_its_thread(team):
    await team.start([bulky], TAGMATE_THREAD_TOKENS=3000)
    calls = [Reply(calls=[("page", {"number": n})]) for n in range(2)]
    team.model.respond = lambda body: "S" if is_summary(body) or not calls else calls.pop()
    await team.ask("more?", thread=(await team.ask("read two pages")).thread)
    assert not team.results and "read two pages" in team.prompt


async def test_a_thread_that_is_too_large_by_itself_is_summarised_once(team):
    await team.start(TAGMATE_THREAD_TOKENS=6000)
    thread = await team.say("Topic")
    for _ in range(30):
        await team.slack.say(GENERAL, BOB, PROSE * 30, thread=thread)
    team.model.respond = lambda body: "SUMMARY of foxes" if is_summary(body) else "Fine."
    for _ in range(3):
        await team.ask("so?", thread=thread)
        assert "SUMMARY of foxes" in team.prompt
    assert sum(map(is_summary, team.model.requests)) == 1


async def test_a_dm_starts_fresh_from_its_latest_messages(team):
    await team.start(TAGMATE_THREAD_IDLE_HOURS=1e-9, CONTEXT_WINDOW_MESSAGES=4)
    for number in range(6):
        await team.say(f"note-{number}", channel=DM)
    assert "note-3" in team.prompt and "note-2" not in team.prompt
