"""Posting: threads, marks, markup and limits."""

import asyncio
import random
import time

import pytest

from tagmate.core.chat import Channel, Place
from tagmate.core.errors import MessageGone, NotPrivate, PlatformError, RateLimited, Unclear
from tagmate.core.platform import Button, Post, Step
from tagmate.platforms.buttons import ButtonCodes
from tagmate.platforms.discord import rendering
from tagmate.platforms.discord.adapter import Discord
from tagmate.platforms.marks import mark, unmarked
from tests.fakes.discord import ALICE, BOB, BOT, rules, spec
from tests.fakes.discord.world import FORUM, OPEN_THREADS, SEND_IN_THREADS


def place_in(room, thread=""):
    return Place(Channel("discord", room.server.id, room.id), thread)


def texts(room):
    return [unmarked(m["content"]).strip() for m in room.messages.values() if m["type"] != 21]


@pytest.fixture
async def restarted(discord):
    """An adapter that remembers nothing, and has yet to hear from the Gateway."""
    adapter = Discord(*discord.env.values())
    yield adapter
    await adapter.close()


async def test_a_thread_is_opened_once_and_named_without_secrets(wire, discord):
    root = await discord.say(wire.general, ALICE, f"<@{BOT}> is **hunter2x9** a good password?")
    [message] = await wire.heard()
    await asyncio.gather(*(wire.adapter.send(message.place, Post(n), n) for n in "ab"))
    assert discord.rooms[root].name == "is a good password?"
    assert sorted(texts(discord.rooms[root])) == ["a", "b"]


@pytest.mark.parametrize("why", [OPEN_THREADS, SEND_IN_THREADS, "full", "limited", "deleted"])
async def test_with_no_thread_to_be_had_it_replies_in_the_channel(wire, discord, restarted, why):
    root = await discord.say(wire.general, ALICE, f"<@{BOT}> hi")
    if isinstance(why, int):
        await discord.overwrite(wire.general, BOT, deny=why)
    elif why == "deleted":
        await discord.delete(wire.general, root)
    else:
        full = rules.Refusal(400, 160006, "Maximum number of active threads reached")
        discord.fail("POST /threads", full if why == "full" else rules.limited(200))
    await wire.heard()
    place = place_in(wire.general, root)
    ids = [await wire.adapter.send(place, Post(part), part) for part in "ab"]
    await restarted.edit(place, ids[1], Post("c"), "b")
    assert texts(wire.general)[-2:] == ["a", "c"] and root not in discord.rooms
    assert await restarted.find_sent(place, "a", 0) == ids[0]
    assert 403 not in [call.status for call in discord.calls]


async def test_a_post_is_found_long_after_its_nonce_is_forgotten(wire, discord, restarted):
    root = await discord.say(wire.general, ALICE, "hi")
    thread, place = (
        await discord.add_thread(wire.general, "t", root=root),
        place_in(wire.general, root),
    )
    for n in range(120):
        await discord.say(thread, BOB, f"copied {mark('k.0')}", at=time.time() - 200 + n)
    sent = await wire.adapter.send(place, Post("draft"), "k.0")
    await wire.adapter.edit(place, sent, Post("```\nfinal\n```"), "k.0")
    shared = await wire.adapter.upload(place, 'ré"port.csv', b"1,2", "f.0")
    discord.nonces.clear()
    found = [
        await restarted.find_sent(place, key, time.time() - 300) for key in ("k.0", "f.0", "k.1")
    ]
    assert found == [sent, shared, None]
    await discord.archive(thread)
    await restarted.delete(place, shared)
    with pytest.raises(MessageGone):
        await restarted.edit(place, shared, Post("x"), "f.0")
    assert [m.text for m in await restarted.read_thread(place)][::121] == ["hi", "```\nfinal\n```"]


async def test_a_nonce_repeats_nothing_and_loses_nothing(wire, discord):
    place = place_in(wire.general)
    draft = await wire.adapter.send(place, Post("draft"), "k")
    assert await wire.adapter.send(place, Post("final"), "k") == draft
    assert texts(wire.general) == ["final"]
    await discord.delete(wire.general, draft)
    await wire.adapter.send(place, Post("owed"), "k")
    assert texts(wire.general) == ["owed"]


async def test_a_message_to_a_forum_starts_a_post(wire, discord, restarted):
    place = place_in(await discord.add_room(wire.server, "help", FORUM))
    await wire.heard()
    id = await wire.adapter.send(place, Post("## Weekly digest"), "k")
    assert discord.rooms[id].name == "Weekly digest" and wire.adapter.thread_of(place, id) == id
    await restarted.edit(place, id, Post("Changed"), "k")
    assert await restarted.find_sent(place, "k", 0) == id and texts(discord.rooms[id]) == [
        "Changed"
    ]


async def test_neither_a_post_nor_an_edit_pings_a_crowd_or_previews(wire, discord):
    place, post = place_in(wire.general), Post(f"@everyone <@&1> <@{BOB}> https://example.com")
    id = await wire.adapter.send(place, post, "k")
    posted = discord.effects[id]
    await wire.adapter.edit(place, id, post, "k")
    assert posted == discord.effects[id] == {"pings_all": False, "pings": [BOB], "previews": False}


async def test_a_limit_that_was_announced_is_not_run_into(wire, discord):
    discord.rates.time_scale, place = 10, place_in(wire.general)
    for n in range(5):
        await wire.adapter.send(place, Post("hi"), str(n))
    with pytest.raises(RateLimited) as refused:
        await wire.adapter.send(place, Post("hi"), "5")
    assert 10 < refused.value.retry_after <= 50 and len(discord.called("POST /messages")) == 5
    discord.fail("POST /messages", rules.limited(30, everywhere=True))
    for call in (
        wire.adapter.send(place_in(wire.sentinel), Post("hi"), "6"),
        wire.adapter.person(place.channel, BOB),
    ):
        with pytest.raises(RateLimited):
            await call
    assert [call.status for call in discord.calls].count(429) == 1


async def test_failures_are_told_apart_and_a_bad_token_is_tried_once(wire, discord):
    place = place_in(wire.general)
    for how in (500, 200, "drop"):
        discord.fail("POST /messages", how)
        with pytest.raises(Unclear):
            await wire.adapter.send(place, Post("hi"), "k")
    with pytest.raises(NotPrivate) as expired:
        await wire.adapter.whisper(place, ALICE, Post("hi"), f"{BOT}/secret")
    assert "secret" not in str(expired.value)
    discord.token = "another"
    for _ in range(2):
        with pytest.raises(PlatformError, match="token is not valid"):
            await wire.adapter.send(place, Post("hi"), "k")
    assert [call.status for call in discord.calls].count(401) == 1


@pytest.mark.parametrize(
    ("markdown", "shown"),
    [
        ("#### Deep\n---\n- [ ] a\n+ [x] b\n+ c", "### Deep\n───\n- ☐ a\n- ☑ b\n- c"),
        ("~~~py title\n#### kept\n~~~", "```py\n#### kept\n```"),
        (
            '````json\n"``` ||hidden||"\n```\n````',
            '```json\n"``\u200b` ||hidden||"\n``\u200b`\n```',
        ),
        ("```sh\nunfinished", "```sh\nunfinished\n```"),
    ],
)
def test_markdown_that_discord_lacks_is_rewritten(markdown, shown):
    assert rendering.body(Post(markdown), "", ButtonCodes(100))["content"] == shown


def test_any_post_fits_and_keeps_its_words():
    chance, codes = random.Random(6), ButtonCodes(100)
    pieces = ["word ", "🎉", "\n", "```", "````\n", "~~~\n", "\n>\n", "- [ ] ", "*_|", " "]
    for n in range(150):
        text = "".join(chance.choices(pieces, k=chance.choice([0, 3, 900])))[: rendering.TEXT]
        steps = tuple(
            Step(str(i), "_" * chance.randrange(300)) for i in range(chance.randrange(20))
        )
        buttons = [Button("b" * 90, "act", "v" * 20 * i) for i in range(chance.randrange(30))]
        body = rendering.body(Post(text, steps, "note\n" * (n % 9), tuple(buttons)), "k", codes)
        rules.check_message(body, {})
        assert body["content"].count("word") == text.count("word") or "``" in text or "~~~" in text
        assert body["content"].endswith(mark("k"))
    assert codes.read(codes.of(Button("", "act", "v" * 500))) == ("act", "v" * 500)


@pytest.mark.skipif(not spec.SPEC.exists(), reason="Discord's OpenAPI file is not in ../shared.")
def test_the_fake_notices_a_request_that_breaks_the_spec():
    route, path = "POST /channels/{channel_id}/messages", {"channel_id": "1"}
    assert not spec.faults(route, path, {}, {"content": "hi"})
    for body in ({"contnet": "hi"}, {"components": [{"type": 1, "components": [{"type": 2}]}]}):
        assert spec.faults(route, path, {}, body)
