import time

from tests.fakes.mutants import assert_storable, mutants
from tests.fakes.teams import ALICE, BOB


async def test_a_field_of_any_type_breaks_nothing(teams, bot, channel, monkeypatch):
    sound = []

    async def keep(activity):
        sound.append(activity)

    with monkeypatch.context() as held:
        held.setattr(teams, "deliver", keep)
        said = await teams.say(channel, ALICE, "hi", mention=True, to=[BOB.account])
        await teams.say(teams.personal(ALICE), ALICE, "a file", files={"a.txt": b"a"})
        await teams.edit(channel, said, "hello")
        await teams.react(channel, BOB, said, "like")
        await teams.update(channel, membersAdded=[BOB.account])
        await keep(teams.activity(channel, BOB, value={"action": "a", "value": "b"}))
        await teams.delete(channel, said)
    assert {await teams.post(activity) for activity in mutants(sound)} <= {200, 403}
    assert_storable(bot.events)
    assert len(bot.events) > 50 and not bot.misses
    assert (await bot.hears(channel, text="the last")).text == "the last"
    teams.violations.clear()  # It asked about people and chats that don't exist.


async def test_half_an_emoji_loses_no_message(teams, bot, channel):
    since = time.time() - 1
    assert (await bot.hears(channel, text="cut \ud83c")).text == "cut ?"
    assert [event.text async for event in bot.adapter.catch_up(since, [])] == ["cut ?"]
