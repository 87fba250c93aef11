"""Strangers get nothing, and one platform's trouble is its own. Discord stands for the rest."""

import asyncio
import time

import pytest
from structlog.testing import capture_logs
from typer.testing import CliRunner

from tagmate.cli import build
from tagmate.core.chat import Person, Role
from tagmate.core.errors import ConfigError, NotAllowed, TagmateError
from tagmate.governance import pairing
from tagmate.store.schema import pairings
from tagmate.testing.rig import CODE, Rig, rigged
from tests.fakes.discord import ADMIN, ALICE, BOT, OTHER_BOT
from tests.fakes.discord.driver import DiscordDriver
from tests.fakes.slack.driver import SlackDriver


@pytest.fixture
async def rig(tmp_path):
    """Not yet started."""
    async with DiscordDriver() as driver, rigged(driver, tmp_path) as rig:
        yield rig


async def channels(rig, *words):
    """Run `tagmate channels …` beside the server. Returns its exit status and output."""
    result = await asyncio.to_thread(CliRunner().invoke, build(), ["channels", *words], env=rig.env)
    return result.exit_code, f"{result.output}{result.exception or ''}"


async def test_the_operator_pairs_and_unpairs_a_server(rig):
    await rig.start()
    driver, chat = rig.driver, await rig.driver.new_chat("group")
    await driver.say(chat, "admin", "REQ-1", mention=True)
    [code] = CODE.findall((await rig.shown(chat, "channels allow")).text)
    unit = f"discord:{driver.discord.rooms[chat].server.id}"
    assert await channels(rig) == (0, f"waiting\t{unit}\tTeam 0\n")
    for wrong in ("AAAA-AAAA", "", "irc:1"):
        assert (await channels(rig, "allow", wrong))[0] == 1
    assert f"Paired Team 0 ({unit})" in (await channels(rig, "allow", f" {code.lower()}."))[1]
    assert "A code works once" in (await channels(rig, "allow", code))[1]
    await rig.ask(chat)
    await rig.stop()
    await rig.start()  # Its catch-up passes the question from before the pairing.
    await rig.ask(chat)
    assert (await channels(rig, "revoke", "team 0"))[0] == 0
    before = len(driver.seen(chat))
    await driver.say(chat, "admin", "ostrich REQ-2", mention=True)
    await rig.until(lambda: len(driver.seen(chat)) > before)
    assert len(rig.model.prompts) == 2 and not rig.stored("ostrich")
    assert (await channels(rig, "allow", unit))[0] == 0
    await rig.ask(chat)
    actions = rig.rows("SELECT action FROM audit WHERE action LIKE '%paired' ORDER BY id")
    assert actions == [("paired",), ("unpaired",), ("paired",)]


async def test_nothing_that_a_stranger_does_leaves_a_trace(rig):
    app = await rig.start()
    discord = rig.driver.discord
    room = discord.rooms[await rig.driver.new_chat("group")]
    said = await discord.say(room, ALICE, "ostrich", files={"ostrich.txt": b"ostrich"})
    await discord.edit(room, said, "ostrich again")
    await discord.react(room, said, ALICE, "👍")
    await discord.say(await discord.add_thread(room, "ostrich", root=said), ALICE, "ostrich")
    await discord.say(room, OTHER_BOT, f"<@{BOT}> ostrich")
    await discord.delete(room, said)
    button = {"label": "Retry", "custom_id": "retry 1"}
    await discord.click(ADMIN, room.where | {"components": [{"components": [button]}]}, "Retry")
    await discord.say(room, ADMIN, f"<@{BOT}> help")
    notice = await rig.shown(room.id, "channels allow")
    for table in ("channels", "messages", "runs", "audit", "outbox"):
        assert not rig.rows(f"SELECT * FROM {table}"), table
    assert len(rig.driver.seen(room.id)) == 1 and not rig.model.prompts
    with pytest.raises(NotAllowed):  # Being an admin of one's own server counts for nothing.
        admin = Person(ADMIN, "Admin", Role.ADMIN)
        await app.services.db.write(pairing.allow, admin, CODE.findall(notice.text)[0])


async def test_codes_are_few_and_expire(rig, monkeypatch):
    monkeypatch.setattr(pairing, "MOST_CODES", 2)
    app, driver = await rig.start(), rig.driver
    paired = await rig.chat()
    chats = [await driver.new_chat("dm") for _ in range(3)]
    for chat in chats:
        await driver.say(chat, "alice", "hello")
    old = await rig.shown(chats[1], "channels allow")
    await rig.ask(paired)
    assert [len(driver.seen(chat)) for chat in chats] == [1, 1, 0]
    ageing = pairings.update().where(pairings.c.code.is_not(None)).values(at=time.time() - 3601)
    await app.services.db.write(lambda tx: tx.run(ageing))
    with pytest.raises(TagmateError, match="mention the bot for a new one"):
        await rig.pair(old)
    await driver.say(chats[2], "alice", "hello")
    assert (await rig.pair(await rig.shown(chats[2], "channels allow"))).name == "DM with Alice"


@pytest.mark.parametrize("trouble", ["refused", "malformed", "down"])
async def test_trouble_on_discord_leaves_slack_running(rig, tmp_path, trouble):
    env = rig.driver.env
    if trouble == "down":
        rig.driver.discord.fail("GET /users/@me", 503, times=float("inf"))
    else:
        env = env | {"DISCORD_BOT_TOKEN": "wrong" if trouble == "refused" else "two words"}
    async with SlackDriver() as slack:
        other = Rig(slack, rig.model, tmp_path)
        with capture_logs() as logs:
            try:
                serving = asyncio.create_task((await other.start(**env)).wait())
                await other.until(lambda: "discord" in str(logs).lower())
                await other.ask(await other.chat())
                assert not serving.done()
                serving.cancel()
            finally:
                await other.stop()
    assert ("Reset Token" in str(logs)) is (trouble != "down")


async def test_the_server_ends_only_when_no_platform_is_left(rig):
    async with SlackDriver() as slack:
        app = await rig.start(**slack.env | {"SLACK_BOT_TOKEN": "xoxb-wrong"})
        await rig.until(lambda: any(listener.done() for listener in app.listeners))
        await rig.ask(await rig.chat())
        rig.driver.discord.token = "another"
        await rig.driver.discord.gateway.close()
        with pytest.raises(ConfigError, match="_BOT_TOKEN"):
            await app.wait()
