from tests.fakes.discord import ALICE, BOT, OTHER_BOT
from tests.fakes.mutants import assert_storable, mutants


async def test_a_field_of_any_type_breaks_nothing(wire, discord, monkeypatch):
    parts = {"embeds": [{"fields": [{}]}], "poll": {"answers": [{}]}, "files": {"a.txt": b"a"}}
    sound = []

    async def keep(kind, data):
        sound.append((kind, data))

    with monkeypatch.context() as held:
        held.setattr(discord, "emit", keep)
        room = await discord.add_room(await discord.add_server("Other"), "other")
        await discord.delete_room(await discord.add_thread(room, "A thread"))
        earlier = await discord.say(wire.general, ALICE, "hi")
        await discord.say(wire.general, OTHER_BOT, f"<@{BOT}> <#1>", reply_to=earlier, **parts)
        await discord.edit(wire.general, earlier, "hello")
        await discord.react(wire.general, earlier, ALICE, "👍")
        await discord.delete(wire.general, earlier)
    for mutant in mutants([{kind: data} for kind, data in sound]):
        for kind, data in mutant.items():
            if isinstance(data, dict):  # A message from an unknown room is left to the catch-up.
                await discord.emit(kind, data | (wire.general.where if "MESSAGE" in kind else {}))
    assert_storable(events := await wire.heard())
    assert len(events) > 50 and wire.states == ["connected"]
