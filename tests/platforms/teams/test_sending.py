from dataclasses import replace

import pytest

from tagmate.core.chat import Place
from tagmate.core.errors import BadMarkup, MessageGone, PlatformError, RateLimited, Unclear
from tagmate.core.platform import Button, Post, Step
from tests.fakes.teams import ALICE, BOB

STOP = (Button("Stop", "stop", "7"),)


@pytest.fixture
async def thread(bot, channel):
    return (await bot.hears(channel)).place


async def test_a_reply_needs_only_the_stored_reference(teams, bot, channel, thread):
    await bot.stop()
    (bot.home / "teams/chats/damaged").write_text("{")
    await bot.start()
    teams.gate.tokens.clear()  # As when one runs out early.
    reply = await bot.adapter.send(thread, Post("Hours later"), "a")
    post = await bot.adapter.send(top := Place(thread.channel), Post("On schedule"), "b")
    assert [(m.text, m.thread) for m in channel.ours] == [
        ("Hours later", thread.thread),
        ("On schedule", ""),
    ]
    assert bot.adapter.thread_of(top, post) == post
    assert f"/{reply}?" in bot.adapter.link(thread, reply)
    with pytest.raises(PlatformError, match="Mention me there"):
        await bot.adapter.send(Place(replace(thread.channel, id="19:new")), Post("x"), "c")


async def test_markup(bot, channel, thread):
    text = "**a** <b>b</b> ![c](https://x.example/c.png) https://x.example/?a&b.\n\n```\n<i>\n```"
    await bot.adapter.send(thread, Post(text, footer="1 < 2\n3"), "k")
    assert (
        channel.ours[0]
        .activity["text"]
        .startswith(
            '<p><strong>a</strong> &lt;b&gt;b&lt;/b&gt; <a href="https://x.example/c.png">c</a> '
            '<a href="https://x.example/?a&amp;b">https://x.example/?a&amp;b</a>.</p>\n'
            "<pre>&lt;i&gt;</pre><p><i>1 &lt; 2<br>3</i>"
        )
    )


@pytest.mark.parametrize("buttons", [(), STOP])
async def test_only_a_real_mention_notifies(bot, channel, thread, buttons):
    text = f"<@{BOB.oid}|_b_ *b*> <@nobody|Eve> <at>Alice</at> `<@{ALICE.oid}|Alice>`"
    await bot.adapter.send(thread, Post(text, buttons=buttons), "k")
    [said] = channel.ours
    assert said.text.startswith("Bob @Eve <at>Alice</at>")
    assert {"id": BOB.id, "name": "Bob"} in said.mentioned and "<@" not in said.text


async def test_a_card_keeps_what_its_markdown_would_drop(bot, channel, thread):
    text = "# Plan\n\n1. Run\n\n   ```\n   rm *a* *b*\n   ```\n\n{{DATE(x)}} [go][r]\n\n[r]: https://x.example/"
    await bot.adapter.send(thread, Post(text, (Step("1", "*a*"),), buttons=STOP), "k")
    body = channel.ours[0].card["body"]
    literal = [block["inlines"][0]["text"] for block in body if block["type"] == "RichTextBlock"]
    assert literal == ["… *a*", "rm *a* *b*"] and "{{" not in str(body)
    assert "https://x.example/" in str(body)


@pytest.mark.parametrize("unit", ["🎉", "<", '"', "*a* ", "a\n\n", "\\", "\x01"])
async def test_the_longest_post_fits(bot, channel, thread, unit):
    text = unit * (bot.adapter.limits.text // len(unit) - 1) + "."
    steps = tuple(Step(str(n), "🎉" * 500) for n in range(50))
    for post in (Post(text), Post(text, steps, "footer", STOP)):
        await bot.adapter.send(thread, post, "k")
    assert len(channel.ours) == 2


async def test_failures_have_their_kinds(teams, bot, thread):
    kinds = {429: RateLimited, 412: RateLimited, 502: Unclear, "drop": Unclear, 413: BadMarkup}
    for how, kind in (kinds | {403: PlatformError}).items():
        before = teams.count("send")
        teams.fail("send", how)
        with pytest.raises(PlatformError) as raised:
            await bot.adapter.send(thread, Post("x"), "k")
        assert raised.type is kind or (kind is PlatformError and "403" in str(raised.value))
        assert teams.count("send") == before + 1
    with pytest.raises(MessageGone):
        await bot.adapter.edit(thread, "404", Post("x"), "k")
    await bot.adapter.delete(thread, "404")


async def test_a_private_note_falls_back_to_the_personal_chat(teams, bot, channel, thread):
    teams.targeting = False
    await bot.adapter.whisper(thread, BOB.oid, Post("Pay 12?", buttons=STOP))
    [note] = teams.personal(BOB).ours
    await teams.click(teams.personal(BOB), BOB, note, "Stop")
    click = bot.events[-1]
    assert (click.place, click.person.id, click.value) == (thread, BOB.oid, "7")
    assert not channel.ours


async def test_a_reply_gets_its_reaction(bot, channel, thread):
    reply = await bot.hears(channel, thread=thread.thread)
    await bot.adapter.react(thread.channel, reply.id, "eyes")
    assert channel.messages[reply.id].reactions == {"1f440_eyes"}
