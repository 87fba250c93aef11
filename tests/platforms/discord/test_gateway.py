"""Staying connected, and the set-up checks."""

import random
from types import SimpleNamespace

import pytest
from structlog.testing import capture_logs

from tagmate.core.errors import ConfigError
from tagmate.platforms.discord import ADAPTER, listener
from tagmate.platforms.discord.gateway import identify_wait
from tests.fakes.discord import ALICE, BOT
from tests.fakes.discord.world import ATTACH, USUAL


@pytest.mark.parametrize("how", ["closed", "asked", "silent"])
async def test_a_lost_socket_is_resumed_and_nothing_is_missed(idle, discord, how):
    discord.gateway.heartbeat_ms = 100 if how == "silent" else 41_250
    idle.listen()
    await idle.until(lambda: idle.connections)
    await discord.say(idle.general, ALICE, "before")
    if how == "closed":
        await discord.gateway.close()
    elif how == "asked":
        await discord.gateway.send({"op": 7, "d": None})
    else:
        discord.gateway.silence()
    await discord.say(idle.general, ALICE, "during")
    await idle.until(lambda: idle.connections > 1)
    assert [event.text for event in await idle.heard()] == ["before", "during"]
    assert discord.gateway.identifies == 1


@pytest.mark.parametrize("code", [4000, 4009])
async def test_a_session_that_has_ended_is_replaced(wire, discord, code):
    await discord.gateway.close(code, resumable=False)
    await wire.until(lambda: wire.connections == 2)
    assert discord.gateway.identifies == 2 and await wire.heard() == []


async def test_it_waits_out_an_outage_and_odd_frames(idle, discord):
    discord.fail("GET /users/@me", 502)
    discord.fail("GET /gateway/bot", "drop")
    idle.listen()
    await idle.until(lambda: idle.connections)
    for frame in ("{", "[]", "[" * 5000, {"op": 0, "t": "MESSAGE_CREATE", "d": None}, {"op": 1}):
        await discord.gateway.send(frame)
    await idle.until(lambda: discord.gateway.beats)
    assert await idle.heard() == [] and idle.connections == 1


async def test_a_flood_is_left_to_the_catch_up(wire, discord, monkeypatch):
    monkeypatch.setattr(listener, "MOST_PENDING", 0)
    await discord.say(wire.general, ALICE, "one too many")
    await wire.until(lambda: wire.misses)
    assert not wire.events


async def test_a_token_that_is_reset_ends_it_with_the_fix(wire, discord):
    discord.token = "another"
    await discord.gateway.close()
    with pytest.raises(ConfigError, match="Reset Token"):
        await wire.listening


async def test_a_missing_intent_is_explained_and_mentions_still_work(idle, discord):
    discord.content_intent = False
    with capture_logs() as logs:
        idle.listen()
        await idle.until(lambda: idle.connections)
    await discord.say(idle.general, ALICE, "unheard")
    await discord.say(idle.general, ALICE, f"<@{BOT}> heard")
    assert [event.text for event in await idle.heard()] == [f"<@{BOT}|Tagmate> heard"]
    assert any("switch on Message Content Intent" in entry.get("fix", "") for entry in logs)


async def test_with_few_sessions_left_it_waits_before_it_identifies(idle, discord):
    discord.gateway.identifies = 900
    with capture_logs() as logs:
        idle.listen()
        [entry] = await idle.until(lambda: logs)
    assert entry["seconds"] == 1080 and discord.gateway.identifies == 900


@pytest.mark.parametrize("seed", range(5))
def test_no_crash_loop_uses_up_a_day_of_sessions(seed):
    chance, left, now, day = random.Random(seed), 1000, 0.0, 86_400
    while True:
        limit = {"total": 1000, "remaining": left, "reset_after": int((day - now) * 1000) + 1}
        now += identify_wait(limit) + chance.random() * seed
        if now >= day:
            break
        left -= 1
        assert left >= 20
    assert left < 100  # Nor does it give up early.


async def check(discord, **env):
    found = await ADAPTER.check(discord.env | env)
    worst = max(found, key=lambda c: ["ok", "warn", "fail"].index(c.status))
    return SimpleNamespace(status=worst.status, text=f"{worst.detail} {worst.fix}")


async def test_doctor_walks_through_the_set_up(discord):
    assert "Reset Token" in (await check(discord, DISCORD_BOT_TOKEN="wrong")).text
    assert "does not look like" in (await check(discord, DISCORD_BOT_TOKEN="a b\nc")).text
    assert "should look like" in (await check(discord, DISCORD_API_URL="discord.com")).text
    assert "DISCORD_API_URL" in (await check(discord, DISCORD_API_URL=discord.url)).text
    discord.content_intent = False
    assert "Message Content Intent" in (await check(discord)).text
    discord.content_intent = True
    assert f"client_id={BOT}&scope=bot&permissions={USUAL}" in (await check(discord)).text
    server = await discord.add_server("Acme")
    assert (await check(discord, DISCORD_BOT_TOKEN=f" Bot {discord.token}\n")).status == "ok"
    server.roles[server.id]["permissions"] = str(USUAL & ~ATTACH)
    assert "In Acme it lacks Attach Files." in (await check(discord)).text
    assert discord.gateway.identifies == 0
    discord.gateway.identifies = 500
    assert "crash loop" in (await check(discord)).text
    discord.application = {"interactions_endpoint_url": "https://example.com/"}
    assert "Clear Interactions Endpoint URL" in (await check(discord)).text
