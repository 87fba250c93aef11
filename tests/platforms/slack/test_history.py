import asyncio
import time

import pytest

from tagmate.core.chat import Deletion, Listing, Message, Place, Role
from tagmate.core.errors import Unclear
from tagmate.core.platform import Post, Step
from tagmate.platforms.slack import history
from tests.fakes.slack import ALICE, BOB, DM, GENERAL, PRIVATE, RANDOM, UNJOINED


async def caught_up(adapter, since, threads=()):
    return [event async for event in adapter.catch_up(since, threads)]


def texts(events, channel=None):
    messages = (event for event in events if isinstance(event, Message))
    return [m.text for m in messages if channel in (None, m.place.channel.id)]


def deleted(events, place, ts):
    listings = (e for e in events if isinstance(e, Listing) and e.place == place)
    return any(e.start <= float(ts) <= e.end and ts not in e.ids for e in listings)


async def test_it_finds_what_was_said_and_edited_meanwhile(slack, adapter, thread):
    slack.page_size = 2
    old = await slack.say(GENERAL, BOB, "old")
    await slack.say(GENERAL, BOB, "old reply", old)
    since = time.time()
    await slack.edit(GENERAL, thread.thread, "edited")
    await slack.say(GENERAL, ALICE, "reply", old, subtype="thread_broadcast")
    new = await slack.say(GENERAL, ALICE, "new")
    await slack.say(GENERAL, ALICE, "new reply", new)
    await adapter.send(thread, Post("ours"), "k")
    for channel in (DM, PRIVATE, UNJOINED):
        await slack.say(channel, ALICE, channel)
    events = await caught_up(adapter, since)
    said = texts(events, GENERAL)
    said.remove("reply")  # Threads are read side by side.
    assert said == ["edited", "new", "new reply"]
    assert {DM, PRIVATE, UNJOINED} & set(texts(events)) == {DM, PRIVATE}
    assert not slack.called("conversations.info")


async def test_a_tracked_thread_is_read_however_old_its_root(slack, adapter, thread):
    for _ in range(450):
        await slack.say(GENERAL, BOB, "chatter")
    since = time.time()
    await slack.say(GENERAL, ALICE, "late reply", thread.thread)
    events = await caught_up(adapter, since, [thread])
    assert texts(events) == ["late reply"]
    assert slack.called("conversations.history")[0]["channel"] == GENERAL
    assert not deleted(events, Place(thread.channel), thread.thread)  # It was only out of reach.


async def test_deletions_show_but_a_newer_message_is_not_taken_for_one(slack, adapter, thread):
    gone = await slack.say(GENERAL, BOB, "gone")
    gone_reply = await slack.say(GENERAL, BOB, "gone reply", thread.thread)
    ours = await adapter.send(thread, Post("ours"), "k")
    root = await slack.say(GENERAL, BOB, "root")
    await slack.say(GENERAL, BOB, "kept", root)
    for ts in (gone, gone_reply, root):
        await slack.delete(GENERAL, ts)
    top = Place(thread.channel)
    slow = slack.fail(
        "conversations.history", "hang", 1, True, when=lambda a: GENERAL in a.values()
    )
    catching_up = asyncio.create_task(caught_up(adapter, time.time(), [thread]))
    await slack.until(lambda: slow.hits)
    racing = await slack.say(GENERAL, BOB, "posted while the answer travels")
    slow.release()
    events = await catching_up
    assert deleted(events, top, gone) and deleted(events, thread, gone_reply)
    assert Deletion(thread.channel, root) in events
    assert not (deleted(events, top, racing) or deleted(events, thread, ours))


async def test_a_missed_mention_waits_for_no_thread(slack, adapter, thread):
    since = time.time()
    answered = [Place(thread.channel, await slack.say(GENERAL, BOB, "Asked")) for _ in range(5)]
    gone = await slack.say(GENERAL, BOB, "gone", answered[0].thread)
    answers = [await adapter.send(place, Post("Answered"), "k") for place in answered]
    await slack.delete(GENERAL, gone)
    await slack.say(GENERAL, BOB, "talk", thread.thread)
    await slack.say(GENERAL, ALICE, "missed")
    slow, events = slack.fail("conversations.replies", "hang"), []
    async for event in adapter.catch_up(since, answered):
        events.append(event)
        if "missed" in texts(events):
            slow.release()
    assert texts(events)[-2:] == ["missed", "talk"]
    assert [call["ts"] for call in slack.called("conversations.replies")] == [thread.thread]
    assert deleted(events, answered[0], gone) and not deleted(events, answered[0], answers[0])


async def test_it_waits_out_rate_limits(slack, adapter):
    since = time.time()
    for n in range(70):
        await slack.say(slack.add_channel(f"team{n}"), ALICE, "Hi")
    slack.fail("users.info", 429)
    slack.fail("conversations.history", 429, times=history.AT_ONCE)
    assert texts(await caught_up(adapter, since)) == ["Hi"] * 70


async def test_unreadable_channels_are_passed_over(slack, adapter):
    slack.scopes -= {"groups:history", "im:read"}
    for channel in (GENERAL, PRIVATE, DM):
        await slack.say(channel, ALICE, channel)
    assert texts(await caught_up(adapter, 0)) == [GENERAL]


async def test_an_outage_is_raised_after_the_other_channels(slack, adapter):
    slack.fail("conversations.history", 500, None, when=lambda args: args["channel"] == GENERAL)
    await slack.say(RANDOM, ALICE, "Hi")
    events = []
    with pytest.raises(Unclear):
        async for event in adapter.catch_up(0, []):
            events.append(event)
    assert texts(events) == ["Hi"]


async def test_a_thread_includes_our_whole_answers(slack, adapter, thread):
    slack.page_size = 2
    await adapter.send(thread, Post("long " * 200, (Step("1", "Step"),), "footer"), "k")
    await slack.say(GENERAL, BOB, "Thanks", thread.thread)
    assert [(m.author.role, m.text) for m in await adapter.read_thread(thread)] == [
        (Role.MEMBER, "A question"),
        (Role.SELF, "long " * 200),
        (Role.MEMBER, "Thanks"),
    ]
    assert await adapter.read_thread(Place(thread.channel, "1.1")) == []
