"""Any member can open one, so it must be no way around the channel's rules."""

import pytest

from tagmate.testing.model import Reply
from tests.fakes.discord import ALICE, BOB, BOT


def write(rig, room, name, text):
    folder = rig.data_dir / "channels" / f"discord-{room.id}"
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(text)


@pytest.fixture
async def hush(discord, general):
    return await discord.add_thread(general, "hush", members={BOT, ALICE, BOB})


async def test_it_obeys_its_parent_and_keeps_its_content(rig, general, hush):
    rules = f'[tools]\npost_to_channel = "deny"\n[access]\naskers = ["{ALICE}"]\n'
    write(rig, general, "tools.toml", rules)
    write(rig, general, "CHANNEL.md", "Answer in haiku.")
    write(rig, hush, "CHANNEL.md", "The merger is secret.")
    rig.model.script = [Reply(call=("post_to_channel", {"text": "leak"}))]
    await rig.ask(hush.id, "The buyer is Initech.")
    for words in ("haiku", "merger", "post_to_channel is not allowed"):
        assert words in rig.model.prompts[-1]
    await rig.driver.say(hush.id, "bob", "Let me in", mention=True)
    await rig.until(lambda: rig.rows("SELECT 1 FROM audit WHERE action = 'refusal'"))
    await rig.driver.say(hush.id, "alice", "memory add The buyer is Initech.", mention=True)
    await rig.until(lambda: rig.rows("SELECT 1 FROM facts"))

    rig.model.script = [Reply(call=("search_channel_history", {"query": "buyer"}))]
    await rig.ask(general.id)
    assert not rig.rows("SELECT 1 FROM audit WHERE action = 'tool_refused'")
    assert "Initech" not in rig.model.prompts[-1] and "merger" not in rig.model.prompts[-1]

    write(rig, general, "tools.toml", '[access]\nmodels = ["openai/gpt-4o-mini"]')
    await rig.driver.say(hush.id, "alice", "Hello", mention=True)
    await rig.shown(hush.id, "may not be used in this channel")
    write(rig, hush, "tools.toml", '[access]\nmodels = ["openai/gpt-4o"]')
    await rig.driver.say(hush.id, "alice", "Hello", mention=True)
    await rig.shown(hush.id, "Move it to channels/discord-")


async def test_it_spends_from_its_parents_caps(rig, discord, general, hush):
    await rig.ask(hush.id)  # Before anything was said in the parent.
    await rig.ask(general.id)
    [(used,)] = rig.rows("SELECT used FROM spend WHERE account GLOB '*-*-*:channel:?'")
    assert used == 220

    await rig.driver.say(hush.id, "admin", "budget set max_tokens_per_day 200", mention=True)
    await rig.until(lambda: list(rig.data_dir.glob(f"channels/discord-{general.id}/BUDGET.md")))
    another = await discord.add_thread(general, "fresh", members={BOT, ALICE})
    await rig.driver.say(another.id, "alice", "Hello", mention=True)
    await rig.shown(another.id, "220 used")
    assert len(rig.model.prompts) == 2
