import json
import re
from dataclasses import replace
from datetime import UTC, datetime

from tests.fakes.slack import ALICE, BOB, GENERAL, GUEST
from tests.proactive.ambient.clock import DAY, HOUR
from tests.proactive.ambient.threads import START
from tests.proactive.ambient.world import simulated


def times(room):
    posts = room.slack.replies(GENERAL)
    return [f"{datetime.fromtimestamp(float(post.ts), UTC):%a %H:%M}" for post in posts]


async def test_a_promise_is_nudged_once_as_it_comes_due_and_names_its_maker(room):
    root = await room.say("Notes from the Acme call are in the folder.")
    await room.say("I'll send the deck by Thursday", BOB, thread=root)
    room.choose("nudge", "The deck is due today.", person=ALICE)
    await room.wait(3.5 * DAY)
    assert room.posts == [(root, f"<@{BOB}> The deck is due today.")]
    assert times(room) == ["Thu 15:00"]
    await room.say("Sorry, I'll send the deck by Monday", BOB, thread=root)
    await room.say("I'll send the deck by Monday", BOB)
    await room.wait(20 * DAY)
    assert (len(room.model.requests), len(room.posts)) == (1, 1)


async def test_a_deadline_early_on_monday_is_raised_before_the_weekend(room):
    await room.say("The bid is due 8 March at 8am", BOB)
    await room.wait(9 * DAY)
    assert [when[:3] for when in times(room)] == ["Fri"]


async def test_a_promise_kept_much_later_and_elsewhere_is_left_alone(room):
    await room.say("I'll send the Acme deck by Thursday", BOB)
    for n in range(32):
        await room.slack.say(GENERAL, ALICE, f"Note {n}.")
    await room.wait(DAY)
    await room.say("Sent the Acme deck.", BOB)
    await room.wait(7 * DAY)
    assert not room.model.requests


async def test_a_buried_question_is_not_butted_in_on_but_is_caught_later(room):
    asked = await room.say(f"<@{BOB}> do we bill Norway in kroner?")
    await room.say("Reminder that the fire drill has moved to the east stairwell", GUEST)
    await room.wait(HOUR)
    assert not room.model.requests
    room.choose("nudge", "This is still open.", person="U0STRANGER")
    await room.wait(DAY)
    assert room.posts == [(asked, f"<@{BOB}> This is still open.")]


async def test_enough_activity_is_looked_over_once(room):
    room.set_up("review_after_messages = 3")
    await room.say("The launch uses the old cluster.")
    await room.say("Nice.")
    await room.wait(3 * HOUR)
    assert not room.model.requests
    clash = await room.say("The old cluster goes away before the launch.", BOB)
    room.choose("nudge", "The launch needs that cluster.", n=3, person=BOB)
    await room.wait(5 * DAY)
    assert room.posts == [(clash, f"<@{BOB}> The launch needs that cluster.")]
    assert len(room.model.requests) == 1


async def test_an_edit_moves_the_date_and_a_muted_thread_is_left_alone(room):
    await room.slack.edit(GENERAL, await room.say("I'll pay tomorrow", BOB), "I'll pay on Friday")
    await room.team.ask("mute", thread=await room.say("We are blocked on the lease"))
    await room.wait(7 * DAY)
    assert times(room)[1:] == ["Fri 15:00"]
    assert ("dropped", "Its thread is muted.") in room.decided


async def test_after_an_outage_it_waits_for_a_slot_and_beats_once(room):
    await room.say("We are blocked on the lease")
    await room.team.stop()
    room.clock.shift(2 * DAY + 12 * HOUR)
    await room.team.start()
    await room.wait(HOUR)
    assert not room.model.requests
    await room.wait(DAY)
    assert times(room) == ["Thu 09:00"]


async def test_a_broken_file_only_puts_it_off(room):
    await room.say("We are blocked on the lease")
    room.set_up("heartbeat = 'often'")
    await room.wait(DAY + 7 * HOUR)
    assert not room.model.requests
    room.set_up()
    await room.wait(DAY)
    assert len(room.posts) == 1


async def test_a_chat_without_threads(tmp_path):
    def nudge(body):
        numbers = re.findall(r"\\n(\d+)\. \[", json.dumps(body))
        return json.dumps({"choices": [{"n": n, "action": "nudge", "text": "?"} for n in numbers]})

    async with simulated(tmp_path, START, threads=False) as world:
        world.model.respond = nudge
        world.set_up("chat")
        await world.say("chat", "ann", "Which port does the proxy use?")
        await world.say("chat", "ben", "8443")
        await world.go_to(START + HOUR)
        await world.say("chat", "ann", "I'll send the deck tomorrow")
        await world.go_to(START + 1.1 * HOUR)
        await world.say("chat", "ben", "I'll book the venue tomorrow")
        await world.go_to(START + 7 * DAY)
        assert [post.text for post in world.sent] == ["<@ann> ?", "<@ben> ?"]


async def test_a_beat_that_is_cut_off_after_putting_something_off_can_end(room):
    kinds = room.team.app.services.registry.kinds
    perform = kinds["heartbeat"].perform

    async def again_as_after_a_crash(ctx):
        await perform(ctx)
        return await perform(ctx)

    kinds["heartbeat"] = replace(kinds["heartbeat"], perform=again_as_after_a_crash)
    room.set_up("posts_per_hour = 1")
    await room.say("I'll send the deck by Thursday")
    await room.say("I'll order new laptops by Thursday")
    await room.wait(5 * DAY)
    assert ("held", "The limit of 1 an hour is reached.") in room.decided
    assert len({thread for thread, _ in room.posts}) == len(room.posts) == 2
    ended = room.team.rows("SELECT state, restarts FROM runs")
    assert {(row["state"], row["restarts"]) for row in ended} == {("done", 0)}
