import itertools

from tagmate.core.chat import Role
from tagmate.core.platform import Post
from tests.fakes.mutants import assert_storable, mutants
from tests.fakes.telegram import ALICE, BOB, BOT, USERNAME


async def test_a_field_of_any_type_holds_up_nothing(telegram, group, idle_inbox, adapter):
    telegram.allowed = ("message", "edited_message", "message_reaction", "my_chat_member")
    asked = telegram.say(group, ALICE, f"@{USERNAME} hi", {"a.txt": b"a"})
    telegram.edit(group, telegram.say(group, BOB, f"@{USERNAME} me", reply_to=asked), "me too")
    telegram.react(group, asked, BOB, ["👍"])
    telegram.set_status(group, BOT, "administrator")
    telegram.migrate(telegram.add_chat("group"))
    click = {"id": "q", "from": {"id": ALICE}, "message": telegram.chats[group].messages[asked]}
    sound, telegram.updates[:] = (
        [*telegram.updates, {"callback_query": click | {"data": "a b"}}],
        [],
    )
    for update in mutants(sound):
        telegram.push(update | {"update_id": next(telegram.update_ids)})
    telegram.say(group, ALICE, "the last")
    async with idle_inbox.fed_by(adapter):
        await telegram.until(lambda: not telegram.updates)
    assert_storable(idle_inbox.events)
    assert len(idle_inbox.events) > 50 and idle_inbox.events[-1].text == "the last"
    telegram.violations.clear()  # It asked about people and chats that don't exist.


async def test_half_an_emoji_holds_up_nothing(telegram, group, heard):
    telegram.say(group, ALICE, "fine", quote={"text": "cut \ud83c", "position": 0})
    telegram.say(group, ALICE, "after")
    assert [message.text for message in await heard()] == ["fine", "after"]


async def test_an_id_of_any_size_goes_back_as_it_came(telegram, group, adapter, heard):
    telegram.update_ids = itertools.count(2**70)
    telegram.chats[group].numbers = itertools.count(2**70)
    telegram.say(group, ALICE, "hi")
    [message] = await heard()
    sent = await adapter.send(message.place, Post("one"), "k")
    await adapter.edit(message.place, sent, Post("two"), "k")
    assert telegram.chats[group].messages[int(sent)]["text"] == "two" and int(sent) > 2**70
    assert await adapter.upload(message.place, "a.txt", b"a", "k")
    assert (await adapter.person(message.place.channel, "9" * 30)).role == Role.OUTSIDER
