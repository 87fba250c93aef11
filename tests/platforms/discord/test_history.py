"""A whole Tagmate on Discord: downtime, earlier history, and private threads."""

import time

from tagmate.core.chat import Channel, Listing, Message
from tests.fakes.discord import ALICE, BOB, BOT, OTHER_BOT
from tests.fakes.discord.world import HISTORY, OPEN_THREADS


async def test_edits_deletions_and_new_threads_are_caught_up(rig, driver, discord, general):
    answer = await rig.ask(general.id)
    thread = discord.rooms[answer.under]
    plans = await discord.say(general, BOB, "we ship on Monday")
    doomed = [
        (room, await discord.say(room, BOB, f"piano {room.id}")) for room in (general, thread)
    ]
    await rig.until(lambda: rig.stored(f"piano {thread.id}"))
    await rig.idle()
    await rig.stop()
    await discord.edit(general, plans, "we ship on Thursday")
    for room, id in doomed:
        await discord.delete(room, id)
        await discord.say(room, OTHER_BOT, "a minute later", at=time.time() + 60)
    new = await discord.add_thread(general, "later", root=plans)
    await discord.say(new, BOB, f"<@{BOT}> REQ-7")
    discord.fail("GET /threads/active", 503)
    await rig.start()
    assert (await rig.answered(general.id, "ANS-7")).under == plans
    await rig.until(lambda: not rig.stored("piano"))
    assert rig.stored("ship on Thursday") and not rig.stored("Monday")


async def test_a_private_threads_words_stay_out_of_its_parent(rig, discord, general):
    private = await discord.add_thread(general, "hush", members={ALICE, BOT})
    await rig.ask(private.id, "the merger is on")
    await rig.ask(private.id, mention=False)
    assert "merger" in rig.model.prompts[-1]
    await rig.ask(general.id)
    assert "merger" not in rig.model.prompts[-1]
    homes = "SELECT c.key FROM messages m JOIN channels c ON c.id = m.channel_id WHERE text LIKE ?"
    assert rig.rows(homes, "%merger%") == [(private.id,)]


async def test_a_reply_to_it_is_answered_and_an_old_thread_is_read(rig, discord, general):
    root = await discord.say(general, BOB, "the door is blue", at=time.time() - 9000)
    thread = await discord.add_thread(general, "doors", root=root)
    await discord.say(thread, BOB, "the key is green", at=time.time() - 8000)
    await discord.say(thread, ALICE, f"<@{BOT}> REQ-1")
    await rig.answered(general.id, "ANS-1")
    assert "door is blue" in rig.model.prompts[0] and "key is green" in rig.model.prompts[0]
    await discord.overwrite(general, BOT, deny=OPEN_THREADS)
    answer = await rig.ask(general.id)
    await discord.say(general, BOB, "REQ-2", reply_to=answer.id)
    await rig.answered(general.id, "ANS-2")


async def test_a_long_gap_is_read_in_order_and_no_history_proves_no_deletion(wire, discord):
    now = time.time()
    ids = [await discord.say(wire.general, ALICE, "hi", at=now - 500 + n) for n in range(350)]
    await discord.overwrite(wire.sentinel, BOT, deny=HISTORY)
    *messages, listing = [event async for event in wire.adapter.catch_up(now - 380.5, ())]
    assert [message.id for message in messages] == ids[120:]
    assert isinstance(listing, Listing) and listing.ids == set(ids[50:])
    assert now - 451 < listing.start < now - 449
    assert len(discord.called("GET /members/{user_id}")) == 1


async def test_a_servers_outage_is_caught_up_from_its_start(wire, discord):
    await discord.emit("GUILD_DELETE", {"id": wire.server.id, "unavailable": True})
    id = await discord.say(wire.general, ALICE, "unheard", at=time.time())
    await discord.emit("GUILD_CREATE", discord.describe(wire.server))
    assert await wire.heard() == [] and wire.misses == 1
    for expected in (True, False):
        events = [event async for event in wire.adapter.catch_up(time.time() + 3600, ())]
        assert (id in [e.id for e in events if isinstance(e, Message)]) is expected


async def test_the_backlog_has_open_threads_and_no_private_ones(wire, discord):
    now, general = time.time(), wire.general
    ids = [await discord.say(general, ALICE, "top", at=now - 500 + n) for n in range(150)]
    for name, members in (("active", None), ("archived", None), ("private", {BOT})):
        thread = await discord.add_thread(general, name, members=members)
        await discord.say(thread, BOB, name)
        await discord.archive(thread, name == "archived")
    channel, cursor, found = Channel("discord", wire.server.id, general.id), "", []
    while cursor is not None:
        page = await wire.adapter.backlog(channel, now - 470.5, cursor)
        cursor, found = page.cursor, [*found, *page.messages]
    assert sorted(m.id for m in found if m.text == "top") == ids[30:]
    assert [m.text for m in found if m.text != "top"] == ["active", "archived"]
