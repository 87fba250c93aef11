"""Every route there is, found by walking the table, so that a new one is covered at once."""

import re

from tagmate.core.chat import Role
from tagmate.platforms.local.names import local_channel
from tagmate.store.channels import save_channel
from tagmate.web.console.gates import ChannelGate, gates_of
from tagmate.web.console.site import routes
from tests.fakes.slack import ALICE, GENERAL
from tests.web.console.administering import API, bearer, got

# Widening either list is a decision about who can see what.
OPEN_TO_STRANGERS = ("/sign-in", "/sign-in/{code}", "/oidc/start", "/oidc/callback")
OPEN_TO_MEMBERS = ("/", "/live", "/sign-out", "/chat")
# Each lists or acts on only what is the member's own.
OPEN_TO_MEMBERS += tuple(
    api + path
    for api in ("", "/api/v1")
    for path in ("/channels", "/approvals", "/approvals/{key}")
)


def calls(folder="local-general"):
    """Each as (method, an address for it, its route's path, its strictest gate)."""
    for route in routes():
        gate = max(gates_of(route.dependant), key=lambda g: (g.role or 0, type(g) is ChannelGate))
        address = re.sub(r"\{.*?\}", "1", route.path.replace("{folder}", folder))
        for method in route.methods:
            yield method, address, route.path, gate


async def call(visitor, method, address, **headers):
    headers = {"X-CSRF-Token": visitor.csrf} | headers
    return (await visitor.request(method, address, headers=headers)).status_code


def test_only_the_ways_in_are_open_and_members_get_nothing_beyond_a_channel_unless_listed():
    for _, _, path, gate in calls():
        assert (gate.role is None) == (path in OPEN_TO_STRANGERS), path
        if gate.role == Role.MEMBER and not isinstance(gate, ChannelGate):
            assert path in OPEN_TO_MEMBERS, path


async def test_every_route_refuses_a_stranger_a_wrong_role_and_a_forged_request(site, operator):
    team = site.team
    await team.app.services.db.write(save_channel, local_channel("general"))
    await team.say("Hello.")
    stranger = await site.stranger()
    locals_ = {role: await site.as_local(role, role.name) for role in (Role.MEMBER, Role.ADMIN)}
    not_admin = await site.from_slack(ALICE)
    changes = "SELECT count(*) FROM audit WHERE action != 'refusal'"
    written = team.rows(changes)
    for method, address, _, gate in calls():
        about = f"{method} {address}"
        assert await call(operator, method, address, Host="rebound.example") == 421, about
        if method != "GET":
            assert await call(operator, method, address, Origin="http://127.0.0.1:1") == 403, about
        if gate.role is None:
            continue
        assert await call(stranger, method, address) == 401, about
        if method != "GET":
            assert await call(operator, method, address, **{"X-CSRF-Token": "0"}) == 403, about
        for role, visitor in locals_.items():
            if role < gate.role:
                assert await call(visitor, method, address) == 403, f"{about} as {role.name}"
        if gate.role > Role.MEMBER or isinstance(gate, ChannelGate):
            assert await call(not_admin, method, address) in (403, 404), about
    for method, address, path, gate in calls(GENERAL):
        if "{folder}" in path:
            assert isinstance(gate, ChannelGate) or gate.role == Role.OPERATOR, path
            for visitor in (not_admin, *locals_.values()):
                assert await call(visitor, method, address) in (403, 404), f"{method} {address}"
    assert team.rows(changes) == written


async def test_a_refusal_is_audited_once_and_in_the_channel_that_it_names(site, operator):
    team = site.team
    await team.say("Hello.")
    member, stranger = await site.as_local(), await site.stranger()
    token = await bearer(site, operator, "read")
    for _ in range(2):
        assert await call(member, "GET", "/people") == 403
        assert await call(member, "GET", f"/channels/{GENERAL}/model") == 404
        assert await call(token, "POST", f"{API}/health/check") == 403
    assert await call(stranger, "GET", "/people") == 401
    for mistyped in ("/setup/chats/pigeon", "/channels/C0/model", "/activity/999"):
        assert await call(operator, "GET", mistyped) == 404

    entries = (await got(operator, "/audit", action="refusal"))["entries"][::-1]
    assert [(e["actor"], e["channel"] or "", e["detail"]["route"]) for e in entries] == [
        ("sam", "", "GET /people"),
        ("sam", GENERAL, "GET /channels/{folder}/model"),
        ("olive", "", f"POST {API}/health/check"),
    ]
    assert entries[0]["detail"]["reason"] == "Only the operator can do that."
    assert entries[2]["detail"]["token"] == 1
