import asyncio
import contextlib
import re
import socket
import subprocess
import sys
import time

import pytest
import time_machine

from tagmate.config.settings import load_settings
from tagmate.core.chat import Person, Role
from tagmate.core.errors import ConfigError, NotAllowed
from tagmate.web.console import listener, sessions
from tagmate.web.console.viewer import Directory, viewer_of
from tests.fakes.slack import ADMIN, ALICE, DM, GENERAL, PRIVATE, TEAM

SAM = Person("sam", "Sam", Role.MEMBER)


@pytest.mark.both_stores
async def test_a_link_survives_a_preview_works_once_and_its_session_ends(site):
    await site.start()
    link, sam, late = await site.link(SAM), await site.stranger(), await site.stranger()
    assert "tagmate console" in await sam.read("/chat")
    assert "Continue as Sam" in await late.read(link)
    sam.cookies.set("tagmate-zone", "Asia/Tokyo")
    await sam.sign_in(link)
    assert "#general" in await sam.read("/")
    assert site.team.rows("SELECT timezone FROM local_people") == [{"timezone": "Asia/Tokyo"}]
    assert (await late.submit(link)).status_code == 403
    assert "has been used" in await late.read(link, 410)

    [cookie] = [cookie for cookie in sam.cookies.jar if "session" in cookie.name]
    assert cookie.has_nonstandard_attr("HttpOnly")
    assert cookie.value not in str(site.team.rows("SELECT * FROM console_sessions"))
    assert (await late.submit(f"/sign-in/{cookie.value}")).status_code == 403
    await sam.submit("/sign-out")
    late.cookies.set(cookie.name, cookie.value)
    assert (await late.get("/chat")).status_code == 401


async def test_links_and_sessions_expire(site, operator):
    link = await site.link(SAM)
    with time_machine.travel(time.time() + sessions.LINK_SECONDS + 1):
        assert (await operator.submit(link)).status_code == 403
        assert (await operator.get("/people")).status_code == 200
    with time_machine.travel(time.time() + sessions.SESSION_SECONDS + 1):
        assert (await operator.get("/people")).status_code == 401


async def test_an_invited_person_has_their_present_role_until_removed(site, operator):
    shown = await operator.submit("/people", name=" Sam  <@Okafor> ", role="member")
    link = re.search(r'value="http[^"]*(/sign-in/\w+)"', shown.text)[1]
    assert link not in await operator.page("/people")
    assert (await operator.submit("/people", name="sam okafor")).status_code == 400
    sam = await (await site.stranger()).sign_in(link)
    [sam_id] = [row["person"] for row in site.team.audit("invited")]
    local = site.team.app.local
    assert await local.person(None, sam_id) == Person(sam_id, "Sam Okafor", Role.MEMBER)
    assert (await sam.get("/setup")).status_code == 403

    await operator.submit(f"/people/{sam_id}/role", role="operator")
    assert (await sam.get("/setup")).status_code == 200
    assert (await sam.submit(f"/people/{sam_id}/remove")).status_code == 403
    await operator.submit(f"/people/{sam_id}/remove")
    assert (await sam.get("/chat")).status_code == 401
    assert (await local.person(None, sam_id)).role == Role.OUTSIDER


async def test_a_chat_admin_gets_a_link_by_dm_that_is_stored_nowhere(site):
    team = (await site.start()).team
    await team.say("Hello.")
    assert "direct message" in (await team.ask("console", user=ADMIN)).text
    for user, dm in ((ALICE, DM), (ADMIN, team.slack.dm(ADMIN))):
        await team.say("console", user, dm)
    assert "for admins" in str(team.slack.messages[DM])
    assert "/sign-in/" not in str(team.slack.messages[DM])
    await team.until(lambda: "/sign-in/" in str(team.slack.messages[dm]))
    link = re.search(r"/sign-in/\w+", str(team.slack.messages[dm]))[0]
    await team.say(f"Is {site.url}{link} mine?", ADMIN, dm)
    assert link not in str(team.rows("SELECT text FROM messages")) + team.prompt

    admin = await (await site.stranger()).sign_in(link)
    assert "Channel admin" in await admin.read("/nowhere", 404)
    for address in ("/setup", "/people", "/chat"):
        assert (await admin.get(address)).status_code == 403


async def test_private_content_is_for_members_and_an_operator_who_looks_is_audited(site, operator):
    team = site.team
    for channel in (watched := (GENERAL, PRIVATE, DM)):
        await team.say("Hello.", channel=channel)
    team.write(PRIVATE, "tools.toml", f'[access]\nadmins = ["{ALICE}"]')
    team.slack.channels[PRIVATE]["members"] = [ALICE]
    directory = Directory(team.app.services)

    async def reach(*identity):
        viewer = await viewer_of(directory, sessions.Identity(*identity, "Name"))
        scopes = [s for s in (await viewer.scopes()).values() if s.channel.id in watched]
        return viewer, {scope.channel.id: await viewer.may_read(scope) for scope in scopes}

    assert (await reach("slack", TEAM, ADMIN))[1] == {GENERAL: True}
    assert (await reach("slack", TEAM, ALICE))[1] == {PRIVATE: True}
    assert (await reach("slack", "T0ELSEWHERE", ADMIN))[1] == {}
    assert (await reach("discord", "", ADMIN))[1] == {}
    olive, reached = await reach("local", "", "olive")
    assert reached == {GENERAL: True, PRIVATE: False, DM: False}
    looks = [await olive.open(await olive.scope(name)) for name in (GENERAL, DM, DM, PRIVATE)]
    assert looks == [False, True, True, True]
    assert [row["actor"] for row in team.audit("private_opened")] == ["olive", "olive"]
    with pytest.raises(NotAllowed):
        await (await reach("slack", TEAM, ADMIN))[0].open(await olive.scope(DM))


async def test_behind_a_proxy_it_answers_to_its_own_name_only(site):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    await site.team.start(TAGMATE_PORT=port, TAGMATE_CONSOLE_URL="HTTPS://Tagmate.example:443/")
    await site.start()
    link, visitor = await site.link(SAM), await site.stranger()
    visitor.base_url, name = f"http://127.0.0.1:{port}", "tagmate.example"
    for origin in ("null", f"https://{name}.evil.example"):
        assert (await visitor.post(link, headers={"Origin": origin})).status_code == 403
    assert (await visitor.post(link, headers={"Sec-Fetch-Site": "same-site"})).status_code == 403
    assert (await visitor.post(link, headers={"Host": f"{name}.example"})).status_code == 421
    response = await visitor.post(link, headers={"Host": name, "Origin": f"https://{name}"})
    assert re.fullmatch("__Host-.*; Secure", response.headers["Set-Cookie"])
    assert response.headers["Content-Security-Policy"].startswith("default-src 'none'")
    with pytest.raises(ConfigError, match="TAGMATE_CONSOLE_URL"):
        load_settings(environ=site.team.env | {"TAGMATE_CONSOLE_URL": "https://a.example/console"})


async def test_a_taken_default_port_gives_way_and_a_named_one_leaves_it_off(team, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        monkeypatch.setattr(listener, "DEFAULT_PORT", port)
        for named in ("", port):
            await team.start(TAGMATE_PORT=named)
            async with contextlib.aclosing(listener.Console({})) as console:
                with console.showing(team.app):
                    assert bool(console.url) == (not named)
                    assert not console.url.endswith(f":{port}")
            await team.stop()


async def test_a_start_loads_no_web_framework():
    code = "import sys, tagmate.cli.server, tagmate.web.console.plugin; print(*sys.modules)"
    loaded = await asyncio.to_thread(subprocess.check_output, (sys.executable, "-c", code))
    assert not {b"fastapi", b"starlette", b"uvicorn", b"jinja2", b"jwt"} & set(loaded.split())
