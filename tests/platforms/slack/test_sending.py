import asyncio
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tagmate.core import platform
from tagmate.core.chat import Channel, Place, Role
from tagmate.core.errors import (
    BadMarkup,
    MessageGone,
    PlatformError,
    RateLimited,
    StreamEnded,
    Unclear,
)
from tagmate.core.platform import Button, Post, Step
from tagmate.platforms.slack import blocks
from tests.fakes.slack import ALICE, BOB, DM, GENERAL, TEAM, rules

with_agents = pytest.mark.parametrize("agents", [True])
STOP = Button("Stop", "stop", "7", "danger")


def test_it_offers_every_optional_protocol(adapter):
    for name in ("Reactions", "Streams", "Whispers", "Uploads", "Canvases"):
        assert isinstance(adapter, getattr(platform, name))


async def test_a_post_shows_all_its_parts_and_no_previews(slack, adapter, thread):
    text = f"<@{BOB}|Bob> a < b\n\n" + "x" * 11_000
    post = Post(text, (Step("1", "Searching", "done"),), "model · 2 s", (STOP, STOP))
    ts = await adapter.send(thread, post, "k1")
    await adapter.edit(thread, ts, post, "k2")
    [reply] = slack.replies(GENERAL, thread.thread)
    assert reply.text == text.replace("|Bob", "")
    assert (reply.steps, reply.footer, reply.key) == (["Searching"], "model · 2 s", "k2")
    assert reply.buttons == ["Stop", "Stop"]
    assert reply.raw["text"].startswith("@Bob a &lt; b")
    for args in slack.called("chat.postMessage") + slack.called("chat.update"):
        assert args["unfurl_links"] is args["unfurl_media"] is False


async def test_an_edit_replaces_everything(slack, adapter, thread):
    ts = await adapter.send(thread, Post(buttons=(STOP,), state="working"), "k")
    await adapter.edit(thread, ts, Post("*" * 7000, plain=True), "k")
    [reply] = slack.replies(GENERAL)
    assert (reply.text, reply.buttons) == ("*" * 7000, [])
    assert {block["text"]["type"] for block in reply.raw["blocks"]} == {"plain_text"}


words = st.text(max_size=30) | st.builds(
    str.__mul__, st.sampled_from("a<& "), st.integers(0, 11_500)
)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(words, st.lists(words.filter(bool), max_size=20), words, st.integers(0, 30), st.booleans())
def test_any_post_within_the_limit_is_valid(text, titles, footer, buttons, plain):
    steps = tuple(Step(str(n), title) for n, title in enumerate(titles))
    content = blocks.content(Post(text, steps, footer, (STOP,) * buttons, plain=plain))
    rules.check_content(content, most_text=4000)
    assert content["text"] and "<" not in content["text"]
    for chunk in blocks.chunks(text, steps):
        rules.check_chunk(chunk)


@pytest.mark.parametrize(
    ("how", "kind"),
    [
        (429, RateLimited),
        (500, Unclear),
        (503, Unclear),
        (200, Unclear),
        ("drop", Unclear),
        ("internal_error", Unclear),
        ("fatal_error", Unclear),
        ("invalid_blocks", BadMarkup),
        ("message_not_found", MessageGone),
    ],
)
async def test_failures_have_kinds_and_are_never_retried(slack, adapter, thread, how, kind):
    slack.fail("chat.postMessage", how)
    with pytest.raises(kind):
        await adapter.send(thread, Post("Hi"), "k")
    assert len(slack.called("chat.postMessage")) == 1


async def test_slacks_own_limits_come_back_as_errors(slack, adapter, thread):
    with pytest.raises(BadMarkup):
        await adapter.send(thread, Post("x" * 12_001), "k")
    slack.scopes.remove("reactions:write")
    with pytest.raises(PlatformError, match="lacks the reactions:write scope"):
        await adapter.react(thread.channel, thread.thread, "eyes")
    sends = [adapter.send(thread, Post("Hi"), str(n)) for n in range(90)]
    results = await asyncio.gather(*sends, return_exceptions=True)
    assert {r.retry_after for r in results if isinstance(r, RateLimited)} == {0.02}


async def test_identity_is_fetched_once(slack, adapter, thread):
    await asyncio.gather(*(adapter.send(thread, Post("Hi"), str(n)) for n in range(5)))
    assert len(slack.called("auth.test")) == 1


@pytest.mark.parametrize("threaded", [True, False])
async def test_an_unclear_send_is_found_by_its_key(slack, adapter, thread, threaded):
    place, since, slack.page_size = thread if threaded else Place(thread.channel), time.time(), 2
    forged = {"metadata": blocks.metadata("k")}
    for _ in range(3):
        await slack.say(GENERAL, slack.OTHER_BOT, "Noise", place.thread, **forged)
    await adapter.send(place, Post("Another"), "other")
    assert await adapter.find_sent(place, "k", since) is None
    slack.fail("chat.postMessage", "drop", after=True)
    with pytest.raises(Unclear):
        await adapter.send(place, Post("Hi"), "k")
    for _ in range(3):
        await slack.say(GENERAL, BOB, "Noise", place.thread)
    assert await adapter.find_sent(place, "k", since) == slack.replies(GENERAL)[-1].ts


async def test_reacting_and_deleting_twice_is_harmless(slack, adapter, thread):
    ts = await adapter.send(thread, Post("Hi"), "k")
    for _ in range(2):
        await adapter.react(thread.channel, thread.thread, "eyes")
        await adapter.delete(thread, ts)
    assert slack.reactions(GENERAL, thread.thread) == ["eyes"]
    with pytest.raises(MessageGone):
        await adapter.edit(thread, ts, Post("Hi"), "k")


@pytest.mark.parametrize("agents", [False, True])
async def test_threads_and_streams_depend_on_agents(adapter, thread, agents):
    dm = Place(Channel("slack", TEAM, DM, kind="dm"))
    ts = await adapter.send(dm, Post("Hi"), "k")
    assert adapter.thread_of(dm, ts) == (ts if agents else "")
    assert adapter.thread_of(Place(thread.channel), ts) == ts
    assert adapter.thread_of(thread, ts) == thread.thread
    assert (adapter.can_stream(thread), adapter.can_stream(dm)) == (agents, False)
    assert adapter.link(Place(thread.channel, "1.1"), "2.2") == (
        f"https://example.slack.com/archives/{GENERAL}/p22?thread_ts=1.1&cid={GENERAL}"
    )


@with_agents
async def test_a_stream_from_start_to_stop(slack, adapter, thread):
    ts = await adapter.start_stream(thread, ALICE, "", [Step("1", "Reading")])
    await adapter.append_stream(thread, ts, "Hello ", [])
    await adapter.append_stream(thread, ts, "", [])
    await adapter.send(thread, Post("A notice"), "notice")
    assert slack.replies(GENERAL)[0].streaming
    assert slack.status(GENERAL, thread.thread) == "processing"
    rest = Post(f"<@{BOB}|Bob>", (Step("1", "Read", "done"),), "2 s", (STOP,), "waiting")
    await adapter.stop_stream(thread, ts, rest, "k")
    reply = slack.replies(GENERAL)[0]
    assert (reply.text, reply.steps, reply.footer) == (f"Hello <@{BOB}>", ["Read"], "2 s")
    assert (reply.streaming, reply.key, reply.buttons) == (False, "k", ["Stop"])
    assert slack.status(GENERAL, thread.thread) == "suspended"
    await adapter.send(thread, Post("Done"), "last")
    assert slack.status(GENERAL, thread.thread) == "active"


@with_agents
@pytest.mark.parametrize("expired", [False, True])
async def test_a_restart_adopts_and_repairs_a_stream(slack, adapter, connect, thread, expired):
    since = time.time()
    ts = await adapter.start_stream(thread, ALICE, "Half", [])
    assert await adapter.find_sent(thread, "some other post", since) is None
    if expired:
        slack.expire_streams()
        with pytest.raises(StreamEnded):
            await adapter.append_stream(thread, ts, "more", [])
    restarted = connect()
    assert await restarted.find_sent(thread, "k", since + 60) is None
    assert await restarted.find_sent(thread, "k", since) == ts
    await restarted.edit(thread, ts, Post("Whole"), "k")
    [reply] = slack.replies(GENERAL)
    assert (reply.text, reply.streaming, reply.key) == ("Whole", False, "k")
    assert slack.status(GENERAL, thread.thread) == "active"


@with_agents
async def test_streaming_switches_itself_off(slack, adapter, thread):
    slack.agents_enabled = False
    with pytest.raises(StreamEnded):
        await adapter.start_stream(thread, ALICE, "Hi", [])
    assert not adapter.can_stream(thread)


@with_agents
async def test_slacks_stop_button(slack, adapter, heard, thread):
    ts = await adapter.start_stream(thread, ALICE, "Hi", [])
    await slack.press_stop(GENERAL, thread.thread, BOB)
    [stop] = await heard()
    assert (stop.place, stop.person.id) == (thread, BOB)
    await slack.until(lambda: slack.status(GENERAL, thread.thread) == "active")
    with pytest.raises(StreamEnded):
        await adapter.append_stream(thread, ts, "more", [])


async def test_a_click_is_answered_privately(slack, adapter, heard, thread):
    await adapter.send(thread, Post("Waiting", buttons=(Button("Review", "a:b", "42"),)), "k")
    await slack.click(BOB, slack.replies(GENERAL)[0], "Review")
    [click] = await heard()
    assert (click.place, click.action, click.value) == (thread, "a:b", "42")
    assert click.person.role is Role.MEMBER
    for _ in range(6):  # The sixth use of a response_url fails.
        await adapter.whisper(thread, BOB, Post("Secret", buttons=(STOP,)), click.token)
    assert [(w.text, w.thread) for w in slack.ephemerals(BOB)] == [("Secret", thread.thread)] * 6
    assert len(slack.called("chat.postEphemeral")) == 1
    assert slack.replies(GENERAL)[0].text == "Waiting"
    await slack.click(BOB, slack.ephemerals(BOB)[0], "Stop")
    assert [(c.place, c.action) for c in await heard()] == [(thread, "stop")]


async def test_a_whisper_goes_only_to_slack(slack, adapter, thread):
    async with type(slack)() as elsewhere:
        await adapter.whisper(thread, BOB, Post("Secret"), f"{elsewhere.api_url}anything")
    assert not elsewhere.calls
    assert slack.ephemerals(BOB)[0].text == "Secret"


async def test_a_canvas_fetches_no_images(slack, adapter, thread):
    url = await adapter.create_canvas(thread.channel, "Plan", "# Plan\n!![x](https://a.example/)")
    [(canvas_id, canvas)] = slack.canvases.items()
    assert url == f"https://example.slack.com/docs/{TEAM}/{canvas_id}"
    assert canvas["markdown"] == "# Plan\n[x](https://a.example/)"
