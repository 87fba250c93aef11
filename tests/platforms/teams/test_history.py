import time

import pytest

from tagmate.core.chat import Deletion, Role
from tagmate.core.errors import Unclear
from tagmate.core.platform import Button, Post
from tagmate.platforms.teams import history
from tests.fakes.teams import ALICE, BOB
from tests.fakes.teams.tenant import BOT


async def caught_up(bot, since):
    return [event async for event in bot.adapter.catch_up(since, [])]


async def test_catching_up_finds_all_that_changed(teams, bot, channel):
    group, teams.page_size = teams.add_chat("groupChat"), 2
    await bot.hears(group)
    root, edited, gone, last = [await teams.say(channel, ALICE, text) for text in "abcd"]
    await bot.stop()
    time.sleep(max(0, last.created - time.time()) + 0.002)
    await teams.edit(channel, edited, "B")
    await teams.delete(channel, gone)
    for number in range(5):
        await teams.say(channel, BOB, f"r{number}", thread=root.id)
    await teams.say(teams.add_chat("channel"), BOB, "in a new channel", mention=True)
    await teams.say(group, BOB, "in the group", files={"a.txt": b"a"})
    await bot.start()
    teams.fail("history", 429)
    events = await caught_up(bot, last.created)
    assert [e.id for e in events if isinstance(e, Deletion)] == [gone.id]
    said = {e.text.split("> ")[-1]: e for e in events if not isinstance(e, Deletion)}
    replies = [f"r{number}" for number in range(5)]
    assert sorted(said) == ["B", "in a new channel", "in the group", *replies]
    assert [text for text, e in said.items() if e.place.thread == root.id] == replies
    assert said["B"].edited_at and said["in a new channel"].addressed
    assert [file.name for file in said["in the group"].files] == ["a.txt"]


async def test_history_reads_as_it_was_heard(bot, channel):
    heard = await bot.hears(channel, text="a < b\nc", mention=True, to=[BOB.account])
    await bot.adapter.send(heard.place, Post("Yes"), "k")
    asked, answer = await bot.adapter.read_thread(heard.place)
    assert asked == heard
    assert (answer.text, answer.author.role) == ("Yes", Role.SELF)
    assert await caught_up(bot, 0) == [heard]


@pytest.mark.parametrize(
    ("kind", "quoted", "mention", "addressed", "by_reply"),
    [
        ("groupChat", BOT["id"], False, True, True),
        ("groupChat", BOT["id"], True, True, False),
        ("groupChat", BOB.account["id"], False, False, False),
        ("channel", BOT["id"], False, False, False),
    ],
)
async def test_a_missed_quote_reads_as_it_was_heard(
    teams, bot, kind, quoted, mention, addressed, by_reply
):
    quote = {"type": "quotedReply", "quotedReply": {"messageId": "17", "senderId": quoted}}
    heard = await bot.hears(teams.add_chat(kind), mention=mention, entities=[quote])
    assert (heard.addressed, heard.by_reply, heard.reply_to) == (addressed, by_reply, "17")
    assert await caught_up(bot, 0) == [heard]


async def test_a_failing_chat_holds_up_no_other_and_is_still_owed(teams, bot, channel):
    await bot.hears(channel)
    await bot.hears(teams.add_chat("channel"))
    teams.fail("history", 500)
    events = []
    with pytest.raises(Unclear):
        async for event in bot.adapter.catch_up(0, []):
            events.append(event)
    assert len(events) == 1


async def test_without_graph_there_is_no_history_and_no_error(teams, bot, channel):
    place = (await bot.hears(channel)).place
    teams.permissions.clear()
    assert await caught_up(bot, 0) == await bot.adapter.read_thread(place) == []
    assert await bot.adapter.find_sent(place, "k", 0) is None


@pytest.mark.parametrize("kind", ["channel", "groupChat", "personal"])
async def test_each_form_of_post_is_found_by_its_key_alone(teams, bot, kind):
    chat = teams.personal(ALICE) if kind == "personal" else teams.add_chat(kind)
    place, adapter = (await bot.hears(chat)).place, bot.adapter
    posts = Post("a"), Post("a", plain=True), Post("a", buttons=(Button("b", "c", "d"),))
    sent = {f"k{n}": await adapter.send(place, post, f"k{n}") for n, post in enumerate(posts)}
    if kind != "groupChat":
        sent["file"] = await adapter.upload(place, "a.txt", b"a", "file")
    await teams.say(chat, ALICE, chat.ours[0].activity["text"], thread=place.thread)
    assert {key: await adapter.find_sent(place, key, 0) for key in sent} == sent
    assert await adapter.find_sent(place, "other", 0) is None


async def test_a_backlog_goes_on_from_its_cursor(teams, bot, channel, monkeypatch):
    monkeypatch.setattr(history, "BACKLOG_PAUSE", 0)
    heard = [await bot.hears(channel, text=text) for text in "abcde"]
    teams.page_size, found, cursor = 2, [], ""
    while cursor is not None:
        page = await bot.adapter.backlog(heard[0].place.channel, heard[0].at, cursor)
        found, cursor = [*found, [message.text for message in page.messages]], page.cursor
    assert found == [["d", "e"], ["b", "c"], []]


async def test_a_reply_found_by_catching_up_gets_its_reaction(teams, bot, channel):
    root = await bot.hears(channel)
    await bot.stop()
    reply = await teams.say(channel, BOB, "and this?", thread=root.id, mention=True)
    await bot.start()
    await caught_up(bot, 0)
    await bot.adapter.react(root.place.channel, reply.id, "eyes")
    assert reply.reactions == {"1f440_eyes"}
