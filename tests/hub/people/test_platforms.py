"""A question and its answer on the other chat platforms, where people reply in other ways."""

import asyncio
import re
from importlib import import_module

import pytest

from tagmate.testing.model import Model
from tagmate.testing.rig import Rig
from tests.fakes import discord, teams
from tests.fakes.teams.tenant import BOT


async def by_reply_chain(driver, chat, question):
    await driver.say(chat, "alice", "Tomorrow", after=question)


async def by_reply_that_pings(driver, chat, question):
    room, pinged = driver.discord.rooms[chat], [question.raw["author"]]
    await driver.discord.say(room, discord.ALICE, "Tomorrow", reply_to=question.id, mentions=pinged)


async def under_the_post(driver, chat, question):
    await driver.teams.say(driver.teams.chats[chat], teams.ALICE, "Tomorrow", thread=question.id)


async def by_quoting(driver, chat, question):
    quote = {"messageId": question.id, "senderId": BOT["id"]}
    entities = [{"type": "quotedReply", "quotedReply": quote}]
    await driver.teams.say(driver.teams.chats[chat], teams.ALICE, "Tomorrow", entities=entities)


@pytest.mark.parametrize(
    ("platform", "answer"),
    [
        ("telegram", by_reply_chain),
        ("discord", by_reply_that_pings),
        ("teams", under_the_post),
        ("teams", by_quoting),
    ],
)
async def test_a_question_and_its_answer(platform, answer, place, tmp_path):
    builder = await place.agent("api", "builder")
    async with import_module(f"tests.fakes.{platform}.driver").DRIVER() as driver, Model() as model:
        rig = Rig(driver, model, tmp_path)
        try:
            await rig.start()
            unthreaded = answer is by_quoting
            chat = driver.teams.add_chat("groupChat").id if unthreaded else await rig.chat()
            await driver.say(chat, "alice", "Good morning")
            await rig.until(lambda: rig.stored("Good morning"))
            [(folder,)] = rig.rows(
                "SELECT platform || '-' || channels.key FROM channels "
                "JOIN messages ON channels.id = channel_id WHERE text = 'Good morning'"
            )
            await place.cli("bridge", "api:dev", folder)
            asking = asyncio.create_task(builder.ask_team(question="Ship it?", timeout_seconds=20))
            await answer(driver, chat, await rig.answered(chat, "Ship it?"))
            heard = await asking
            assert "(person)" in heard and heard.endswith("Tomorrow")
            await builder.say("dev", "Understood", thread_id=re.search(r"\d+", heard)[0])
            await rig.answered(chat, "Understood")
            threads = "SELECT DISTINCT thread FROM messages WHERE author_id = 'relayed' AND "
            assert len(rig.rows(f"{threads} (instr(text, 'Ship') OR instr(text, 'Underst'))")) == 1
            assert not rig.rows("SELECT 1 FROM runs") and not driver.violations
        finally:
            await rig.stop()
