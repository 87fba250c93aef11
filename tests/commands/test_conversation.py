"""`reset`, `mute`, `unmute` and `stop`."""

import asyncio

import pytest

from tests.fakes.model import Reply
from tests.fakes.slack import ALICE, BOB, DM, GENERAL


def notes(registry):
    @registry.tool(read_only=True)
    async def look(ctx) -> str:
        """Look."""
        return "WORKING-NOTE"


@pytest.fixture
async def team(team):
    return await team.start([notes])


async def test_reset_drops_the_notes_and_keeps_the_thread(team):
    team.model.script = [Reply(calls=[("look", {})]), "First answer."]
    thread = (await team.ask("first question")).thread
    assert "already starts fresh" in (await team.ask("reset")).text
    await team.ask("more", thread=thread)
    assert "WORKING-NOTE" in team.prompt
    await team.ask("reset", BOB, thread=thread)
    await team.ask("again", thread=thread)
    assert "first question" in team.prompt and "First answer." in team.prompt
    assert "WORKING-NOTE" not in team.prompt
    assert [row["actor"] for row in team.audit("reset")] == [BOB]


async def test_reset_in_a_chat_without_threads_starts_from_there(team):
    team.model.script = ["First answer."]
    for text in ("first question", "reset", "second question"):
        await team.say(text, channel=DM)
    assert "second question" in team.prompt
    assert "first question" not in team.prompt and "First answer." not in team.prompt


async def test_reset_leaves_a_run_in_progress_alone_and_a_formatted_stop_ends_it(team):
    team.model.script = [Reply("Hm", hold=asyncio.Event())]
    thread = await team.slack.mention(GENERAL, ALICE, "think")
    await team.until(lambda: team.model.active)
    await team.slack.mention(GENERAL, ALICE, "reset", thread=thread)
    await team.until(lambda: any("still on" in r.text for r in team.slack.replies(GENERAL)))
    assert team.model.active and not team.audit("reset")
    await team.ask("`stop`", thread=thread)
    assert len(team.audit("run_stopped")) == 1
    assert "Reset." in (await team.ask("reset", thread=thread)).text
    assert "Nothing is running" in (await team.ask("*stop*", thread=thread)).text


async def heard(team, thread):
    before = len(team.model.requests)
    await team.say("and another thing", thread=thread)
    return len(team.model.requests) > before


async def test_a_muted_thread_answers_only_mentions(team):
    thread, other = [(await team.ask("hello")).thread for _ in range(2)]
    await team.ask("mute", BOB, thread=thread)
    assert (await team.ask("still there?", thread=thread)).text == "Done."
    assert not await heard(team, thread) and await heard(team, other)
    assert "muted" in (status := (await team.ask("status", thread=thread)).text)
    assert "not muted" not in status
    await team.ask("unmute this thread", thread=thread)
    assert await heard(team, thread)
    assert len(team.audit("mute")) == len(team.audit("unmute")) == 1


async def test_at_top_level_mute_means_the_persons_own_threads(team):
    assert "none of your" in (await team.ask("mute")).text
    mine, bobs = [(await team.ask("hello", user)).thread for user in (ALICE, BOB)]
    await team.ask("mute")
    assert not await heard(team, mine) and await heard(team, bobs)
    await team.ask("unmute")
    assert await heard(team, mine)


async def test_a_direct_message_has_nothing_to_mute(team):
    await team.say("mute", channel=DM)
    assert "nothing to mute" in team.slack.replies(DM)[-1].text
