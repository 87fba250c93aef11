import traceback

import pytest

from tagmate.core.chat import File, Place, Role
from tagmate.core.errors import (
    BadMarkup,
    MessageGone,
    NotPrivate,
    PlatformError,
    RateLimited,
    Unclear,
)
from tagmate.core.platform import Button, Post
from tagmate.platforms.telegram.ids import channel_of
from tests.fakes.telegram import ALICE, BOB


@pytest.fixture
def place(telegram):
    return lambda chat, thread="": Place(channel_of(telegram.chats[chat].raw), str(thread))


@pytest.mark.parametrize(
    ("how", "kind"),
    [
        (429, RateLimited),
        (502, Unclear),
        ("drop", Unclear),
        ("Bad Request: can't parse entities", BadMarkup),
        ("Bad Request: TOPIC_CLOSED at {token}", PlatformError),
    ],
)
async def test_failures_have_their_kind_and_no_token(telegram, adapter, group, place, how, kind):
    telegram.fail("sendMessage", how.format(token=telegram.token) if isinstance(how, str) else how)
    with pytest.raises(kind) as raised:
        await adapter.send(place(group), Post("Hi"), "k")
    assert telegram.token.partition(":")[2] not in "".join(traceback.format_exception(raised.value))


async def test_edits_and_deletions(telegram, adapter, group, place):
    stop = Button("Stop", "stop", "1", "danger")
    sent = await adapter.send(place(group), Post("a", buttons=(stop,)), "k")
    for _ in range(2):  # Telegram refuses an edit that changes nothing.
        await adapter.edit(place(group), sent, Post("See https://example.com"), "k")
    [message] = telegram.replies(group)
    assert "reply_markup" not in message
    assert telegram.called("editMessageText")[0]["link_preview_options"] == {"is_disabled": True}
    assert adapter.link(place(group), sent) == f"https://t.me/c/{str(group)[4:]}/{sent}"
    for _ in range(2):
        await adapter.delete(place(group), sent)
    with pytest.raises(MessageGone):
        await adapter.edit(place(group), sent, Post("b"), "k")


async def test_an_answer_outlives_its_question_and_its_topic(telegram, adapter, group, place):
    forum = telegram.add_chat(is_forum=True)
    for chat in (group, forum):
        await adapter.send(place(chat, 99), Post("Hi"), "k")
        assert len(telegram.replies(chat)) == 1


async def test_a_plugins_long_button_comes_back_whole(telegram, adapter, group, place, heard):
    await adapter.send(place(group), Post("?", buttons=(Button("Go", "vote", "é " * 60),)), "k")
    query = telegram.click(BOB, telegram.replies(group)[0], "Go")
    [click] = await heard()
    assert (click.action, click.value, click.person.name) == ("vote", "é " * 60, "Bob")
    await telegram.until(lambda: "answer" in query)


async def test_a_private_note_is_never_posted_openly(telegram, adapter, place):
    group = telegram.add_chat(bot="member")
    with pytest.raises(NotPrivate):
        await adapter.whisper(place(group), str(ALICE), Post("secret"))
    await adapter.whisper(place(group), str(group), Post("secret"))
    [notice] = telegram.chats[group].shown
    assert "under your own name" in notice["text"] and "secret" not in notice["text"]


async def test_files(telegram, adapter, group, place):
    await adapter.upload(place(group), 'Zürich "Q3"\r\n.csv', b"1,2", "k")
    sent = telegram.replies(group)[0]["document"]
    assert sent["file_name"] == "Zürich _Q3___.csv"
    channel, file = place(group).channel, File(sent["file_id"], "a.csv")
    assert await adapter.download(channel, file, 3) == b"1,2"
    with pytest.raises(PlatformError, match="larger than the limit"):
        await adapter.download(channel, file, 2)
    with pytest.raises(PlatformError, match="limit of 20,971,520 bytes"):
        await adapter.download(channel, File("x", "big.zip", size=21 * 2**20), 2**30)
    with pytest.raises(PlatformError, match="empty"):
        await adapter.upload(place(group), "empty.txt", b"", "k")


async def test_an_outage_is_not_taken_for_someone_leaving(telegram, adapter, group, place):
    telegram.fail("getChatMember", 502)
    with pytest.raises(Unclear):
        await adapter.person(place(group).channel, str(BOB))
    bob = await adapter.person(place(group).channel, str(BOB))
    assert (bob.name, bob.role) == ("Bob", Role.MEMBER)
