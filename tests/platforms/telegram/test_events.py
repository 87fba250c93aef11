import json

import pytest

from tagmate.core.chat import ChannelUpdate, Role
from tests.fakes.telegram import ADMIN, ALICE, BOB, BOT, USERNAME, spec
from tests.fakes.telegram.world import user

TAG = f"<@{BOT}|{USERNAME}>"


def entity(kind, offset, length, **more):
    return {"type": kind, "offset": offset, "length": length, **more}


@pytest.mark.skipif(not spec.SPEC.is_file(), reason="../shared/platform-data is not there.")
class TestPublishedData:
    @pytest.fixture
    def recorded(self, telegram):
        recorded = json.loads((spec.DATA / "recorded-events" / "telegram.json").read_bytes())
        telegram.me |= {"id": int(recorded["botUserId"]), "username": recorded["botName"]}
        return recorded

    async def test_recorded_updates_replay(self, telegram, recorded, heard):
        telegram.push(recorded["mention"])
        telegram.push(recorded["followUp"])
        first, second = await heard()
        assert (first.id, first.text) == ("133", "<@8765336106|vercelchatsdkbot> hi")
        assert (second.id, second.text, int(second.at)) == ("134", "how are you", 1767224901)
        assert first.place == second.place and first.addressed and second.addressed
        assert (first.place.channel.kind, first.place.channel.folder) == ("dm", "telegram-7527593")
        assert (first.author.name, first.author.role) == ("Test User", Role.MEMBER)

    def test_the_fake_would_notice_a_request_against_the_schema(self):
        keys = {"inline_keyboard": [[{"text": 1}]]}
        assert spec.faults("sendMessage", {"text": "a", "thread": 1, "reply_markup": keys}) == [
            "sendMessage.chat_id is missing",
            "sendMessage.thread is unknown",
            "sendMessage.reply_markup.inline_keyboard[][].text is no String",
        ]


async def test_entities_are_placed_in_utf16_units(telegram, group, heard):
    marks = [
        entity("mention", 5, 12),
        entity("code", 18, 2),
        entity("text_link", 21, 4, url="https://example.com"),
        entity("text_mention", 26, 3, user=user(BOB)),
    ]
    telegram.say(group, ALICE, "🎉🎉 @TagMate_Bot ls docs Bob", entities=marks)
    [message] = await heard()
    assert message.text == f"🎉🎉 {TAG} `ls` [docs](https://example.com) <@{BOB}|Bob>"
    assert message.addressed


async def test_only_the_authors_own_words_address_it(telegram, group, heard):
    said, origin = f"@{USERNAME} pay", {"type": "user", "date": 1, "sender_user": user(BOB)}
    quoted = [entity("blockquote", 0, 16), entity("mention", 0, 12)]
    telegram.say(group, ALICE, said, forward_origin=origin)
    telegram.say(group, ALICE, said, entities=quoted)
    telegram.say(group, ALICE, said, entities=[entity("code", 0, 16)])
    telegram.say(group, ALICE, f"@{USERNAME}2 pay")
    telegram.say(group, BOT + 1, said)
    messages = await heard()
    assert [message.addressed for message in messages] == [False] * 5
    assert messages[0].text.startswith("> Forwarded from Bob:\n> ")


async def test_slash_commands(telegram, group, heard):
    cases = {
        "/help": ("help", True),
        f"/MODEL@{USERNAME.upper()}  gpt-4o": ("model gpt-4o", True),
        "/ask what\nnow?": ("what\nnow?", True),
        "/ask": ("help", True),
        "/status": ("status", True),
        "/stop": ("stop", True),
        f"/start@{USERNAME} payload": ("help", True),
        f"/weather@{USERNAME}": (f"/weather@{USERNAME}", True),
        "/weather": ("/weather", False),
        "/help@other_bot": ("/help@other_bot", False),
        "/help/index.html": ("/help/index.html", False),
    }
    for typed in cases:
        telegram.say(group, ALICE, typed)
    assert [(m.text, m.addressed) for m in await heard()] == list(cases.values())
    menu = await telegram.until(lambda: telegram.menu)
    assert [entry["command"] for entry in menu] == ["ask", "stop", "help", "model"]


async def test_a_thread_id_is_a_topic_only_in_a_forum(telegram, group, heard):
    forum = telegram.add_chat(is_forum=True)
    topic = telegram.add_topic(forum, "Plans")
    telegram.say(forum, ALICE, "in a topic", topic=topic)
    telegram.say(forum, ALICE, "in General")
    root = telegram.say(group, ALICE, "first")
    telegram.say(group, BOB, "a reply", reply_to=root)
    places = [(m.place.thread, m.reply_to) for m in await heard()]
    assert places == [(str(topic), ""), ("", ""), ("1", ""), ("2", "1")]


async def test_a_reply_brings_what_it_answers(telegram, heard):
    group = telegram.add_chat(bot="member")
    unheard = telegram.say(group, BOB, f"@{USERNAME} the figures", {"q3.csv": b"1"})
    telegram.say(group, ALICE, "/ask is this right?", reply_to=unheard)
    earlier, asking = await heard()
    assert (earlier.author.name, earlier.files[0].name) == ("Bob", "q3.csv")
    assert asking.addressed and not earlier.addressed and asking.reply_to == earlier.id


async def test_roles_follow_the_group(telegram, group, heard):
    for person in (ALICE, ADMIN, 42):
        telegram.say(group, person, "hi")
    assert [m.author.role for m in await heard()] == [Role.MEMBER, Role.ADMIN, Role.OUTSIDER]
    telegram.set_status(group, ADMIN, "member")
    telegram.say(group, ADMIN, "demoted")
    assert [m.author.role for m in await heard()] == [Role.MEMBER]
    assert len(telegram.called("getChatMember")) == 3


async def test_nobody_is_trusted_behind_a_chat_or_during_an_outage(telegram, group, heard):
    telegram.say(group, ADMIN, "/help", sender_chat=telegram.chats[group].raw)
    telegram.fail("getChatMember", 502, times=2)
    telegram.say(group, ADMIN, "/help")
    anonymous, unknown = await heard()
    assert anonymous.author.role == unknown.author.role == Role.GUEST
    assert anonymous.author.id == str(group)
    telegram.say(group, ADMIN, "/help")
    assert [m.author.role for m in await heard()] == [Role.ADMIN]


async def test_a_strangers_chat_costs_no_request(telegram, group, inbox, heard):
    inbox.paired = False
    telegram.say(group, ADMIN, "/help")
    assert [m.author.role for m in await heard()] == [Role.MEMBER]
    assert not telegram.called("getChatMember")


async def test_a_group_that_anyone_can_read_counts_as_shared(telegram, group, heard):
    telegram.say(group, ALICE, "hi")
    telegram.say(telegram.add_chat(username="open_house"), ALICE, "hi")
    channels = [m.place.channel for m in await heard()]
    assert [(c.kind, c.shared) for c in channels] == [("private", False), ("public", True)]


async def test_two_edits_in_one_second_keep_their_order(telegram, group, heard):
    said = telegram.say(group, ALICE, "one")
    telegram.edit(group, said, "two")
    telegram.edit(group, said, "three")
    first, second, third = await heard()
    assert first.edited_at < second.edited_at < third.edited_at


async def test_messages_without_text(telegram, group, heard):
    sizes = [
        {"file_id": f"p{n}", "file_unique_id": "p", "width": n, "height": n} for n in (90, 1280)
    ]
    telegram.say(group, ALICE, photo=sizes)
    telegram.say(group, ALICE, location={"latitude": 59.9, "longitude": 10.7})
    telegram.say(group, ALICE, contact={"first_name": "Bob", "phone_number": "555"})
    telegram.service(group, new_chat_members=[user(42)])
    photo, *others = await heard()
    assert [(f.id, f.name, f.media_type) for f in photo.files] == [
        ("p1280", "photo-1.jpg", "image/jpeg")
    ]
    assert [m.text for m in others] == ["Location: 59.9, 10.7", "Contact: Bob, 555"]


async def test_joining_and_leaving(telegram, heard):
    group = telegram.add_chat(bot="left")
    telegram.set_status(group, BOT, "member")
    telegram.set_status(group, BOT, "kicked")
    assert [(type(e), e.channel.joined) for e in await heard()] == [
        (ChannelUpdate, True),
        (ChannelUpdate, False),
    ]


async def test_a_changed_reaction(telegram, group, heard):
    telegram.react(group, 7, BOB, ["👌"], old=["👎"])
    changes = [(reaction.emoji, reaction.added) for reaction in await heard()]
    assert changes == [("-1", False), ("white_check_mark", True)]
