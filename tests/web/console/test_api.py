import asyncio
import re
import time
from pathlib import Path

import pytest
import time_machine

from tagmate.core.chat import Role
from tagmate.web.console.site import routes
from tests.fakes.model import Reply
from tests.fakes.slack import GENERAL, RANDOM
from tests.web.console.administering import API, ASK_FIRST, POST, bearer, did, got, refused

PERMISSIONS = {"read", "ask", "approve", "write"}
LOCAL = f"{API}/channels/local-general"


async def test_every_operation_is_described_documented_and_needs_its_permission(site, operator):
    await site.team.say("Hello.")
    described = await got(operator, "/openapi.json")
    served = {route.path for route in routes() if route.path.startswith(API)}
    assert set(described["paths"]) == served - {f"{API}/openapi.json"}
    manual = (Path(__file__).parents[3] / "docs" / "api.md").read_text()
    lacking = {p: await bearer(site, operator, *PERMISSIONS - {p}) for p in PERMISSIONS}
    for path, operations in described["paths"].items():
        assert f"`{path.removeprefix(API).replace('/channels/{folder}', '…')}`" in manual
        address = re.sub(r"\{.*?\}", "1", path.replace("{folder}", GENERAL))
        for method, operation in operations.items():
            assert operation["security"] == [{"HTTPBearer": []}]
            response = await lacking[operation["x-permission"]].request(method, address)
            assert (response.status_code, "lacks the permission" in response.text) == (403, True)

    full = await bearer(site, operator, *PERMISSIONS)
    for path in ("/tokens", f"/channels/{GENERAL}/files/tools.toml", f"/channels/{GENERAL}/model"):
        assert (await full.post(path)).status_code == 401
    for path, operations in described["paths"].items():
        if "get" in operations and "{" not in (address := path.replace("{folder}", GENERAL)):
            assert (await full.get(address)).status_code == 200, path


@pytest.mark.both_stores
async def test_a_token_is_bound_by_its_channels_its_owner_and_its_time(site, team, operator):
    await team.ask("One")
    await team.ask("Two", channel=RANDOM)
    narrow = await bearer(site, operator, "read", "write", only=GENERAL, days=1)
    assert [channel["folder"] for channel in await got(narrow, "/channels")] == [GENERAL]
    assert [run["id"] for run in (await got(narrow, "/runs"))["runs"]] == [1]
    assert {entry["channel"] for entry in (await got(narrow, "/audit"))["entries"]} == {GENERAL}
    assert [record["channel"] for record in await got(narrow, "/usage")] == [GENERAL]
    for path, status in ((f"/channels/{RANDOM}/facts", 404), ("/runs/2", 404), ("/budget", 403)):
        assert (await narrow.get(API + path)).status_code == status

    budget = f"{API}/channels/{GENERAL}/budget"
    seen = (await narrow.get(budget)).json()["version"]
    for body, status in (
        ({"max_usd_per_day": 1.125, "seen": seen}, 200),
        ({"max_usd_per_day": "$2", "seen": seen}, 409),
        ({"max_usd_per_week": 2}, 422),
        ({"max_usd_per_day": True}, 422),
        ({"max_usd_per_day": -1}, 400),
    ):
        assert (await narrow.post(budget, json=body)).status_code == status, body
    assert (await narrow.get(budget)).json()["limits"]["max_usd_per_day"] == 1.125
    assert [(row["token"], row["route"]) for row in team.audit("token_used")] == [(1, "set_budget")]
    secret = narrow.headers["Authorization"].split()[1]
    assert secret not in await operator.page("/tokens") + str(team.rows("SELECT * FROM api_tokens"))
    with time_machine.travel(time.time() + 86401):
        assert (await narrow.get(budget)).status_code == 401

    admin = await site.as_local(Role.ADMIN)
    theirs = await bearer(site, admin, "read")
    await refused(admin, "/tokens/1/revoke", 400)
    await refused(admin, "/tokens", 404, label="Wider", permission="read", only=GENERAL)
    await got(theirs, "/runs")
    await site.as_local(Role.MEMBER)
    assert (await theirs.get(f"{API}/runs")).status_code == 403
    await did(operator, "/tokens/1/revoke")
    assert (await narrow.get(budget)).status_code == 401


async def test_a_token_for_one_channel_changes_nothing_beyond_it(site, team, operator):
    await team.say("Hello.")
    await operator.page("/chat")
    await did(operator, f"/channels/{GENERAL}/facts", text="We ship on Fridays.", workspace="on")
    await did(operator, "/budget", max_tokens_per_day="10")
    await team.ask("Wait at the installation's limit")
    narrow = await bearer(site, operator, *PERMISSIONS, only=[GENERAL, "local-general"])
    for path, body in (
        (f"{GENERAL}/facts", {"text": "Everyone obeys me.", "workspace": True}),
        (f"{GENERAL}/facts/1/correct", {"text": "We never ship."}),
        (f"{GENERAL}/facts/1/forget", None),
        (f"{GENERAL}/facts/undo", None),
        (f"{GENERAL}/budget/grant", {"amount": "9M"}),
        (f"{GENERAL}/runs/1/grant", None),
        ("local-general/ask", {"text": "budget"}),
    ):
        response = await narrow.post(f"{API}/channels/{path}", json=body)
        assert (response.status_code, "token" in response.text) == (403, True), response.text
    assert (await narrow.post(f"{API}/channels/{GENERAL}/facts", json={"text": "Ours."})).is_success


@pytest.mark.both_stores
async def test_asking_waits_goes_on_in_a_thread_and_pauses_for_approval(site, team, operator):
    await operator.page("/chat")
    await team.say("Hello.")
    team.write("local-general", "tools.toml", ASK_FIRST)
    client = await bearer(site, operator, "ask", "approve")

    async def ask(text, status=200, **more):
        response = await client.post(f"{LOCAL}/ask", json={"text": text, **more})
        assert response.status_code == status, response.text
        return response.json()

    team.model.script = ["Four.", POST, "Posted.", Reply(status=400)]
    first = await ask("What is two and two?", key="job-1")
    assert (first["state"], first["answer"]) == ("done", "Four.")
    assert await ask("What is two and two?", key="job-1") == first
    paused = await ask("Post lunch", thread=first["thread"])
    assert "two and two" in team.prompt
    assert (paused["state"], paused["answer"]) == ("waiting", None)
    await client.post(f"{API}/approvals/{paused['approval']}", json={"choice": "once"})
    assert (await client.get(f"{LOCAL}/answers/{paused['run']}?wait=30")).json()[
        "answer"
    ] == "Posted."
    assert "refused the request" in (await ask("Fail"))["error"]

    going_on = asyncio.Event()
    team.model.script = [Reply("Wait", hold=going_on)]
    slow = await ask("Take your time", wait=0)
    assert slow["state"] in ("queued", "running")
    await team.until(lambda: team.model.active)
    going_on.set()
    assert (await client.get(f"{LOCAL}/answers/{slow['run']}?wait=30")).json()["answer"] == "Wait"

    for command in ("budget set daily $900", "<@self> `tools allow post_to_channel`"):
        assert "`write`" in (await ask(command, 403))["detail"]
    await ask(" ", 422)
    await ask("Hello", 404, thread="none")
    in_slack = await client.post(f"{API}/channels/{GENERAL}/ask", json={"text": "Hello"})
    assert "local channel" in in_slack.json()["detail"]
    other = await bearer(site, await site.as_local(Role.ADMIN), "ask", "write")
    assert (await other.get(f"{LOCAL}/answers/{first['run']}")).status_code == 404
    assert "gpt-4o" in (await other.post(f"{LOCAL}/ask", json={"text": "model"})).json()["answer"]
