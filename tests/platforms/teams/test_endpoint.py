"""Whose requests count, and what is promised by answering one."""

import time

import aiohttp
import jwt
import pytest
import time_machine

from tagmate.platforms.teams import auth
from tagmate.platforms.teams.settings import Settings
from tagmate.platforms.urls import parse_url
from tests.fakes.teams import ALICE, APP, TENANT, FakeTeams


@pytest.fixture
def hello(teams, channel):
    return teams.activity(channel, ALICE, id="1767224924615", text="hello")


async def test_only_a_current_token_from_teams_for_this_bot_counts(teams, bot, hello):
    claims = jwt.decode(teams.token(), options={"verify_signature": False})
    tokens = {
        "none": "",
        "nonsense": "a.b.c",
        "unsigned": jwt.encode(claims, None, "none", {"kid": "k1"}),
        "another key": teams.token(key="other"),
        "unknown key": teams.token(kid="k9"),
        "another channel's key": teams.token(kid="webchat"),
        "another bot's": teams.token(aud=TENANT),
        "another issuer": teams.token(iss="someone"),
        "expired": teams.token(exp=time.time() - 330),
        "early": teams.token(nbf=time.time() + 330),
        "endless": teams.token(exp=None),
        "for any service URL": teams.token(serviceurl=None),
    }
    statuses = {name: await teams.post(hello, token) for name, token in tokens.items()}
    assert statuses == dict.fromkeys(tokens, 401)
    assert not bot.events and not list(bot.home.iterdir()) and teams.count("list_keys") == 1
    for token in (teams.token(exp=time.time() - 200), teams.token(aud=f"api://botid-{APP}")):
        assert await teams.post(hello, token) == 200
    assert len(bot.events) == 2


async def test_a_token_that_once_passed_still_runs_out(teams, bot, hello):
    assert await teams.post(hello) == await teams.post(hello) == 200
    with time_machine.travel(time.time() + 4000):
        assert await teams.post(hello) == 401


async def test_tenant_and_service_url_must_match(teams, bot, hello):
    other_tenant = {"tenant": {"id": APP}}
    for changed in (
        {"serviceUrl": f"{teams.url}/emea/"},
        {"channelId": "webchat"},
        {"channelData": other_tenant},
        {"channelData": other_tenant, "conversation": hello["conversation"] | {"tenantId": APP}},
        {"channelData": {}, "conversation": {"id": hello["conversation"]["id"]}},
    ):
        assert await teams.post(hello | changed) == 403
    assert await teams.post([]) == 400
    async with FakeTeams() as other:
        token = teams.token(serviceurl=other.service_url)
        assert await teams.post(hello | {"serviceUrl": other.service_url}, token) == 403
        assert not other.calls and not bot.events


def test_where_the_token_may_go():
    """Only judges the addresses."""
    trusted = {
        "https://smba.trafficmanager.net/amer/": True,
        "https://smba.infra.gcc.teams.microsoft.com/teams": True,
        "http://smba.trafficmanager.net/": False,
        "https://smba.trafficmanager.net:8443/": False,
        "https://other.trafficmanager.net/": False,
        "https://xsmba.trafficmanager.net/": False,
        "https://smba.trafficmanager.net.example/": False,
        "https://smba.trafficmanager.net@host.example/": False,
        "https://smba.trafficmanager.net:x/": False,
        "https://[/": False,
        "": False,
    }
    settings = Settings(APP, "secret", TENANT)
    assert {url: settings.is_connector(parse_url(url)) for url in trusted} == trusted


async def test_keys_rotate_and_outlast_an_outage(teams, bot, hello, monkeypatch):
    monkeypatch.setattr(auth, "KEYS_PAUSE", 0)
    teams.fail("list_keys", 500)
    assert (await teams.post(hello), bot.misses) == (503, 1)
    assert await teams.post(hello) == 200
    teams.gate.keys = {"k2": ["msteams"]}
    assert await teams.post(hello, teams.token(kid="k2")) == 200
    assert await teams.post(hello) == 401
    monkeypatch.setattr(auth, "KEYS_FRESH", 0)
    teams.fail("list_keys", 500)
    assert await teams.post(hello, teams.token(kid="k2")) == 200


async def test_only_what_was_stored_is_acknowledged(teams, bot, hello):
    teams.fail("member", 500, times=4)
    assert (await teams.post(hello), bot.misses) == (503, 1)
    teams.fail("member", 429, times=3)
    bot.failures = [OSError("The disk is full.")]
    assert (await teams.post(hello), bot.misses) == (503, 2)
    assert await teams.post(hello) == 200 and len(bot.events) == 1


async def test_no_field_of_the_wrong_type_breaks_it(teams, bot, channel):
    said = await teams.say(channel, ALICE, "hi", mention=True)
    whole = teams.activity(channel, ALICE, id=said.id, **said.activity)
    for kind in ("message", "messageReaction", "conversationUpdate", "invoke"):
        for field in [*whole, "value", "membersRemoved", "reactionsAdded"]:
            for odd in (7, [None, {"type": 1}], {"id": [], "tenant": 1}):
                assert await teams.post(whole | {"type": kind, field: odd}) in (200, 403), field


async def test_the_playground_takes_only_direct_local_requests(teams, bot, hello):
    await bot.stop()
    await bot.start({"TEAMS_PLAYGROUND": "1"})
    typing = hello | {"type": "typing"}
    async with aiohttp.ClientSession(teams.port.url) as client:
        for headers, status in (
            ({}, 200),
            ({"X-Forwarded-For": "192.0.2.1"}, 401),
            ({"Origin": "https://site.example"}, 401),
            ({"Host": "tunnel.example"}, 401),
            ({"Content-Type": "text/plain"}, 401),
        ):
            async with client.post("/teams/messages", json=typing, headers=headers) as response:
                assert response.status == status
