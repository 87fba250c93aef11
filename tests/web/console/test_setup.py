import json
import re
from html import unescape

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tagmate.config.text import change_env_file, read_env_file
from tagmate.platforms.slack.manifest import manifest
from tests.fakes.discord import FakeDiscord
from tests.fakes.model import Reply
from tests.fakes.teams import FakeTeams
from tests.fakes.telegram import ALICE, USERNAME, FakeTelegram
from tests.web.console.administering import did
from tests.web.console.visiting import Visitor

KEY = "k-7c1e90b2d4f6a853"


@pytest.fixture
async def operator(site):
    """Its model is named in the file, where Set-up can change it."""
    team = site.team
    team.data_dir.mkdir()
    (team.data_dir / ".env").write_text(f"# Ours.\nLLM_MODEL={team.env.pop('LLM_MODEL')}\n")
    await site.start()
    return await site.as_operator()


async def test_a_model_is_saved_only_once_it_answers_and_its_key_is_never_shown(site, operator):
    team, saved = site.team, site.team.data_dir / ".env"
    form = {"provider": "compatible", "model": "mine", "key": f" {KEY} ", "url": team.model.url}
    team.model.script = [Reply(status=401, error_body={"error": {"message": f"Bad key {KEY}"}})]
    refused = await operator.submit("/setup/model", **form)
    assert (refused.status_code, KEY in refused.text + saved.read_text()) == (400, False)
    for wrong, why in (
        ({"key": "a\nTAGMATE_ADMINS=x"}, "line break"),
        ({"url": "file:///x"}, "must be an address"),
        ({"model": ""}, "Name a model"),
        ({"provider": "openai"}, "environment"),
    ):
        assert why in (await operator.submit("/setup/model", **form | wrong)).json()["detail"]

    assert (await operator.submit("/setup/model", **form)).status_code == 204
    assert team.model.headers[-1]["Authorization"] == f"Bearer {KEY}"
    assert saved.read_text().startswith("# Ours.\nLLM_MODEL=compatible/mine\n")
    assert saved.stat().st_mode & 0o777 == 0o600
    assert team.rows("SELECT purpose FROM usage")[-1] == {"purpose": "doctor"}
    assert site.console.restart.is_set()
    await site.restart()
    pages = await operator.page("/setup") + await operator.page("/setup/model")
    assert "compatible/mine" in pages
    assert KEY not in pages + str(team.rows("SELECT detail FROM audit"))
    moved = form | {"key": "", "url": f"{team.model.url}/elsewhere"}
    assert "Paste it again" in (await operator.submit("/setup/model", **moved)).text


async def test_ollamas_models_are_offered(site, operator, monkeypatch):
    assert "ollama pull" in await operator.read("/setup/model?provider=ollama")

    async def listed(url):
        return [{"name": "qwen3:4b"}, {"name": "nomic-embed-text"}]

    monkeypatch.setattr("tagmate.models.ollama._listed", listed)
    page = await operator.page("/setup/model?provider=ollama")
    assert re.findall('<option value="(.*?)"', page) == ["qwen3:4b"]


async def test_the_slack_link_carries_the_manifest(operator):
    link = re.search(r'href="(https://api.slack.*?)"', await operator.page("/setup/chats/slack"))
    assert json.loads(httpx.URL(unescape(link[1])).params["manifest_json"]) == manifest()
    assert "environment" in (await operator.submit("/setup/chats/slack/disconnect")).text


async def test_platforms_connect_pair_and_disconnect(site, operator):
    team = site.team
    async with FakeTelegram(0.02) as telegram, FakeDiscord(0.02) as discord, FakeTeams() as teams:
        fakes = {"telegram": telegram, "discord": discord, "teams": teams}
        for fake in fakes.values():
            team.env |= {n: v for n, v in fake.env.items() if n.endswith(("_URL", "_PORT"))}
        wrong = await operator.submit("/setup/chats/telegram", TELEGRAM_BOT_TOKEN="1:wrong")
        assert wrong.status_code == 400
        assert "TELEGRAM" not in (team.data_dir / ".env").read_text()
        for name, fake in fakes.items():
            response = await operator.submit(f"/setup/chats/{name}", **fake.env)
            assert response.status_code == 204, response.text
            await site.restart()
        await team.until(lambda: telegram.connected and discord.gateway.connected)
        assert "Discord Connected Telegram Connected" in await operator.read("/setup")
        assert "oauth2/authorize" in await operator.page("/setup/chats/discord/checks")
        assert teams.secret not in await operator.page("/setup/chats/teams")
        package = await operator.get("/setup/teams-package?url=https://corp.example")
        assert package.content.startswith(b"PK")

        telegram.say(group := telegram.add_chat("supergroup"), ALICE, f"@{USERNAME} hello")
        await team.until(lambda: team.rows("SELECT * FROM pairings"))
        [code] = [row["code"] for row in team.rows("SELECT code FROM pairings")]
        page = await operator.read("/setup")
        assert ("Waiting for its code" in page, code[:4] in page) == (True, False)
        assert (await operator.submit("/setup/pair", code="AAAA-AAAA")).status_code == 400
        assert (await operator.submit("/setup/pair", code=code.lower())).status_code == 204
        assert (await operator.submit("/setup/unpair", chat=f"telegram:{group}")).status_code == 204

        await operator.submit("/setup/chats/telegram/disconnect")
        await site.restart()
        assert "Telegram Not connected" in await operator.read("/setup")
        await team.stop()


@pytest.mark.parametrize("token", ["xoxb-revoked", "of-another-kind"])
async def test_a_bad_token_is_mended_in_the_console_and_is_fatal_only_without_one(site, token):
    team = site.team
    team.data_dir.mkdir()
    (team.data_dir / ".env").write_text(f"SLACK_BOT_TOKEN={token}\n")
    good = team.env.pop("SLACK_BOT_TOKEN")
    status, _, said = await team.cli("serve", TAGMATE_CONSOLE="false")
    assert (status != 0, "SLACK_BOT_TOKEN" in said) == (True, True), said

    with (team.home / "server.log").open("ab") as log:
        team.process = await team.child("serve", env={"TAGMATE_PORT": "0"}, stdout=log, stderr=log)
    await team.until(lambda: "console is at" in team.log and "SLACK_BOT_TOKEN" in team.log, 60)
    url, path, code = (await team.cli("console"))[1].strip().partition("/sign-in")
    async with Visitor(base_url=url, timeout=60, trust_env=False) as operator:
        await operator.sign_in(path + code)
        for page in ("/", "/health"):
            words = await operator.read(page)
            assert ("SLACK_BOT_TOKEN" in words, token in words) == (True, False)
        assert "Slack can't connect" in await operator.read("/chat")
        await did(operator, "/setup/chats/slack", SLACK_BOT_TOKEN=good)
        await team.until(lambda: team.slack.connected, 60)
        assert "can't connect" not in await operator.read("/chat")
    assert (await team.ask("Hello")).text == "Done."


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.text("a#'\"\\ $={}é", min_size=1))
def test_any_value_is_saved_as_typed_in_a_file_as_people_save_it(tmp_path_factory, value):
    path = tmp_path_factory.getbasetemp() / "saved.env"
    path.write_bytes(b"\xef\xbb\xbf# Note\r\n\r\nexport a=1\r\nB='2'\r\nA=3\r\nC=4")
    change_env_file(path, {"A": value, "B": "", "D": "5"})
    assert read_env_file(path) == {"A": value, "C": "4", "D": "5"}
    assert path.read_text().startswith("# Note\n\nA=")
