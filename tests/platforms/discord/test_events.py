"""What people do on Discord, as Tagmate's events."""

import json

import pytest

from tagmate.core.chat import (
    Channel,
    ChannelUpdate,
    Click,
    Deletion,
    Listing,
    Message,
    Reaction,
    Role,
)
from tagmate.core.errors import PlatformError
from tagmate.platforms.discord import directory
from tests.fakes.discord import ADMIN, ALICE, BOB, BOT, OTHER_BOT, OWNER, spec
from tests.fakes.discord.world import ADMINISTRATOR, FORUM, VIEW, VOICE, Room


async def test_only_the_bots_own_role_counts_as_a_mention(wire, discord):
    own, managers = wire.server.bot_role, wire.server.members[ADMIN][0]
    await discord.emit(
        "GUILD_MEMBER_UPDATE",
        wire.server.member(BOT) | {"guild_id": wire.server.id, "roles": [own, managers]},
    )
    for text in (f"<@&{own}> help", f"<@&{managers}> help", "@everyone help", f"<@!{BOT}> help"):
        await discord.say(wire.general, ALICE, text)
    assert [(m.text, m.addressed) for m in await wire.heard()] == [
        (f"<@{BOT}|Tagmate> help", True),
        ("@Managers help", False),
        ("@everyone help", False),
        (f"<@{BOT}|Tagmate> help", True),
    ]


async def test_roles_follow_the_servers(wire, discord):
    for who in (ALICE, ADMIN, OWNER, OTHER_BOT, BOT):
        await discord.say(wire.general, who, "hi")
    await discord.say(wire.general, OWNER, "hi", webhook_id="1")
    roles = [message.author.role for message in await wire.heard()]
    assert roles == [Role.MEMBER, Role.ADMIN, Role.ADMIN, Role.BOT, Role.BOT]
    managers = wire.server.members[ADMIN][0]
    for bits, role in ((0, Role.MEMBER), (ADMINISTRATOR, Role.ADMIN)):
        changed = {"id": managers, "permissions": str(bits)}
        await discord.emit("GUILD_ROLE_UPDATE", {"guild_id": wire.server.id, "role": changed})
        await discord.say(wire.general, ADMIN, "hi")
        [message] = await wire.heard()
        assert message.author.role is role
    del wire.server.members[BOB]
    assert (await wire.adapter.person(message.place.channel, BOB)).role is Role.OUTSIDER


async def test_each_kind_of_room_is_a_conversation_of_the_right_channel(wire, discord):
    general, dm = wire.general, discord.direct_chat()
    forum = await discord.add_room(wire.server, "help", FORUM)
    voice = await discord.add_room(wire.server, "lounge", VOICE)
    await wire.heard()
    root = await discord.say(general, ALICE, "root")
    thread = await discord.add_thread(general, "open", root=root)
    private = await discord.add_thread(general, "hush", members={ALICE, BOT})
    post = await discord.add_thread(forum, "Printer is on fire")
    for room in (thread, private, post, voice, dm):
        await discord.say(room, ALICE, "hi")
    heard = sorted(await wire.heard(), key=lambda message: message.place.channel.kind == "dm")
    assert [(m.place.channel.id, m.place.channel.kind, m.place.thread) for m in heard] == [
        (general.id, "public", root),
        (general.id, "public", root),
        (private.id, "private", private.id),
        (forum.id, "public", post.id),
        (voice.id, "public", ""),
        (dm.id, "dm", ""),
    ]
    assert heard[3].text == "Printer is on fire\nhi"
    links = [wire.adapter.link(m.place, m.id).split("/")[4:6] for m in heard]
    homes = general, thread, private, post, voice
    assert links == [*([wire.server.id, room.id] for room in homes), ["@me", dm.id]]
    channel = heard[2].place.channel
    assert [await wire.adapter.has_member(channel, who) for who in (ALICE, BOB)] == [True, False]


async def test_a_channel_is_followed_as_it_is_closed(wire, discord):
    server, general = wire.server, wire.general
    await discord.overwrite(general, server.bot_role, allow=VIEW)
    await discord.overwrite(general, server.members[ADMIN][0], allow=VIEW)
    assert await wire.heard() == []
    await discord.overwrite(general, server.id, deny=VIEW)
    [update] = await wire.heard()
    channel = update.channel
    assert (channel.kind, channel.joined) == ("private", True)
    inside = [await wire.adapter.has_member(channel, who) for who in (ALICE, ADMIN, OWNER)]
    assert inside == [False, True, True]
    await discord.overwrite(general, BOT, deny=VIEW)
    await discord.add_room(server, "never-seen", overwrites={server.id: (0, VIEW)})
    assert [(e.channel.name, e.channel.joined) for e in await wire.heard()] == [("general", False)]
    await discord.kick_bot(server)
    [left] = await wire.until(lambda: wire.events)
    assert (left.channel.name, left.channel.joined) == ("sentinel", False)


async def test_deletions_of_many_messages_and_of_threads(wire, discord):
    ids = [await discord.say(wire.general, ALICE, "spam") for _ in range(2)]
    private = await discord.add_thread(wire.general, "hush", members={BOT})
    await wire.heard()
    await discord.delete(wire.general, *ids)
    await discord.delete_room(private)
    one, two, listing, closed = await wire.heard()
    assert [one, two] == [Deletion(one.channel, id) for id in ids]
    assert isinstance(listing, Listing) and listing.place.thread == private.id and not listing.ids
    assert isinstance(closed, ChannelUpdate) and not closed.channel.joined


async def test_what_a_reader_sees_is_what_it_reads(wire, discord):
    hidden = await discord.add_room(wire.server, "layoffs", overwrites={ALICE: (0, VIEW)})
    earlier = await discord.say(wire.general, BOB, "the vault code is 4711")
    await wire.heard()
    embeds = [{"title": "Disk full", "fields": [{"name": "host", "value": "db1"}]}]
    layout = [{"type": 17, "components": [{"type": 10, "content": "Ack it"}]}]
    poll = {"question": {"text": "Lunch?"}, "answers": [{"poll_media": {"text": "Pho"}}]}
    tags = f"<#{wire.general.id}> <#{hidden.id}> <a:wave:12> <t:1700000000:R> \ud83c"
    await discord.say(wire.general, ALICE, tags, embeds=embeds)
    await discord.say(wire.general, OTHER_BOT, "", embeds=embeds, components=layout)
    await discord.say(
        wire.general, ALICE, "", message_snapshots=[{"message": {"content": f"<@{BOT}>"}}]
    )
    await discord.say(wire.general, ALICE, "", poll=poll, sticker_items=[{"name": "Cat"}])
    await discord.say(wire.general, ALICE, "", type=7)
    await discord.say(wire.general, ALICE, f"<@{BOT}> true?", reply_to=earlier)
    *others, reply = await wire.heard()
    assert [m.text for m in others if not m.addressed] == [
        f"#general <#{hidden.id}> :wave: 2023-11-14 22:13 UTC ?",
        "> Disk full\n> host: db1\n> Ack it",
        f"> Forwarded:\n> <@{BOT}>",
        "> Poll: Lunch?\n> - Pho\n[sticker: Cat]",
    ]
    assert reply.reply_to == earlier and "Bob's message" in reply.text and "4711" not in reply.text


async def test_a_slow_look_up_keeps_the_order(wire, discord):
    thread = Room(discord.new_id(), 11, "unannounced", wire.server, wire.general)
    discord.rooms[thread.id] = thread
    id = await discord.say(thread, ALICE, "first")
    await discord.say(wire.general, ALICE, "second")
    await discord.react(thread, id, BOB, "✅", added=False)
    one, two, three = await wire.heard()
    assert (one.text, two.text) == ("first", "second")
    assert (three.emoji, three.added, three.person.name) == ("white_check_mark", False, "Bob")


async def test_a_strangers_server_costs_no_request(wire, discord):
    elsewhere = await discord.add_room(await discord.add_server("Elsewhere"), "general")
    wire.strangers.add(elsewhere.server.id)
    made = len(discord.calls)
    id = await discord.say(elsewhere, ALICE, "hi")
    await discord.react(elsewhere, id, BOB, "👍", added=False)
    await discord.say(Room("77", 11, "unannounced", elsewhere.server, elsewhere), ALICE, "hi")
    await wire.heard()
    assert len(discord.calls) == made
    assert [
        e async for e in wire.adapter.catch_up(0, ()) if e.place.channel.id == elsewhere.id
    ] == []
    assert not any(elsewhere.server.id in call.path.values() for call in discord.calls)


async def test_files_are_fetched_only_from_discord_and_within_the_limit(wire, discord):
    id = await discord.say(wire.general, ALICE, "", files={"a b.txt": b"12345"})
    [message] = await wire.heard()
    [file], channel = message.files, message.place.channel
    assert "signed" not in file.id and await wire.adapter.download(channel, file, 5) == b"12345"
    [attachment] = wire.general.messages[id]["attachments"]
    discord.files[attachment["id"]] *= 2
    with pytest.raises(PlatformError, match="larger than the limit"):
        await wire.adapter.download(channel, file, 5)
    attachment["url"] = attachment["url"].replace("127.0.0.1", "localhost")
    with pytest.raises(PlatformError, match="not stored at Discord"):
        await wire.adapter.download(channel, file, 50)


RECORDED_BOT, RECORDED_ROLE = "1457469483726668048", "1457473602180878604"
THREAD, ME = "1457536551830421524", f"<@{BOT}|Chat SDK Demo>"
# Any recorded event that is not listed must give none.
EXPECTED = {
    "gatewayMention": (f"{ME} Hey", THREAD, True),
    "gatewayAIMention": (f"{ME} AI What is love", "1457536647464747051", True),
    "gatewayRoleMention": (f"<@{BOT}|Demo> AI Still there?", "1457536600000000001", True),
    "gatewaySubscribedMessage": ("Hey", THREAD, False),
    "gatewayDMRequest": ("DM me", THREAD, False),
    "gatewayThreadUserHey": ("Hey", THREAD, False),
    "gatewayThreadDMRequest": ("DM me", THREAD, False),
    "gatewayThreadNum1": ("1", THREAD, False),
    "gatewayThreadNice": ("Nice", THREAD, False),
    "gatewayReactionAdd": ("+1", "1457536955662471180", "Test User"),
    "buttonClickHello": ("hello", THREAD, "Test User"),
    "buttonClickMessages": ("messages", THREAD, "Test User"),
    "buttonClickInfo": ("info", THREAD, "Test User"),
    "buttonClickGoodbye": ("goodbye", THREAD, "Test User"),
    "differentUser": ("hello", THREAD, "Different Nick"),
    "dmButtonClick": ("dm-action", "", "Test User"),
    "mention": (f"{ME} Test", "1473118766652199044", True),
    "channel_post_action": ("channel-post", "1473118766652199044", "Test User"),
}


def summary(event):
    match event:
        case Message():
            return event.text, event.place.thread, event.addressed
        case Reaction():
            return event.emoji, event.message_id, event.person.name
        case Click():
            return event.action, event.place.thread, event.person.name


async def test_recorded_events_replay(idle, discord):
    folder = spec.PLATFORM_DATA / "recorded-events"
    if not folder.is_dir():
        pytest.skip("Discord's recorded events are not in ../shared/platform-data.")
    recorded = {}
    for name in ("discord.json", "channel_discord.json"):
        recorded |= json.loads((folder / name).read_text().replace(RECORDED_BOT, BOT))
    idle.listen()
    await idle.until(lambda: idle.connections)
    server = {"id": recorded["guildId"], "roles": [{"id": RECORDED_ROLE, "name": "Demo"}]}
    server["roles"][0]["tags"] = {"bot_id": BOT}
    server["channels"] = [
        {"id": of["channelId"], "type": 0} for of in (recorded, recorded["metadata"])
    ]
    server["threads"] = [
        recorded[n]["channel"] for n in ("buttonClickHello", "channel_post_action")
    ]
    await discord.emit("GUILD_CREATE", server)
    for name, event in recorded.items():
        if isinstance(event, dict) and "type" in event:
            if "custom_id" in event["data"]:  # Another bot's buttons, so they have no value.
                event["data"]["custom_id"] += " "
                event["id"] = discord.new_id()
                await discord.emit("INTERACTION_CREATE", event)
            else:
                await discord.emit(event["type"].removeprefix("GATEWAY_"), event["data"])
        if name in EXPECTED:
            await idle.until(lambda: idle.events)
        expected = [EXPECTED[name]] if name in EXPECTED else []
        assert list(map(summary, await idle.heard())) == expected, name
    assert EXPECTED.keys() <= recorded.keys() and not idle.misses


async def test_a_process_that_does_not_listen_notices_a_closed_channel(idle, discord, monkeypatch):
    channel = Channel("discord", idle.server.id, idle.general.id)
    assert await idle.adapter.has_member(channel, ALICE)
    await discord.overwrite(idle.general, ALICE, deny=VIEW)
    monkeypatch.setattr(directory, "UNHEARD_SECONDS", 0)
    assert not await idle.adapter.has_member(channel, ALICE)
