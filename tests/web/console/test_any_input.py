"""Whatever is typed into any address, query, form or body, the answer is never a 500."""

import itertools
import json
import random
import re
from urllib.parse import quote

import pytest

from tagmate.web.console.pages.coding import Errands
from tagmate.web.console.site import routes
from tests.fakes.discord import FakeDiscord
from tests.fakes.teams import FakeTeams
from tests.fakes.telegram import FakeTelegram
from tests.web.console.administering import API, did

ODD = [
    *("", " ", "\0", "a\0b", "\ud800", "\r\n", "é" * 150, "x" * 5000, "..", "%", "*", "{x}", "[["),
    *("0", "1", "-1", "1.5", "nan", "inf", "-inf", "1e308", "1e-320", "²", "٣", "9" * 30, "true"),
    *("0001-01-01", "9999-12-31", "9999999999d", "25:61-26:00", "* * * * *", "0 0 31 2 *", "$5"),
    *("UTC", "America", "a/b", "none", "in 99999999999 days"),
]
ODD_JSON = [None, True, -1, 10**30, 1e308, float("nan"), [], ["\ud800"], ["\0"], {"a": []}]
TRIED = 12  # Of the cases for each thing that Set-up connects.
USUAL = {"folder": "local-general", "text": "Hello", "instruction": "Report", "cron": "0 9 * * 1"}
USUAL |= {"tool": "web_search", "label": "Job", "permission": "read", "wait": "0", "amount": "5"}
USUAL |= {"choice": "once", "mode": "off", "on": "true", "approve": "true", "change": "pause"}
USUAL |= {"number": "1", "name": "CHANNEL.md", "role": "member"}
# These reach beyond Tagmate, so their test has a fake for each place.
SETUP, CODING = ("/setup/chats", "/setup/model"), ("/coding",)
LEFT_OUT = re.compile(r"/(live|sign-out)|.*/(health/check|answers/)")  # They wait, or sign out.


def fields_of(dependant):
    """The names of a route's parameters, by where each goes."""
    found = {
        "path": {field.name for field in dependant.path_params},
        "query": {field.name for field in dependant.query_params},
        "body": {field.name for field in dependant.body_params},
    }
    for inner in dependant.dependencies:
        for where, names in fields_of(inner).items():
            found[where] |= names
    return found


def cases(wanted, usual=USUAL, odd=ODD, form=()):
    """Each parameter of each route with each odd value, among usual values for the others.

    `form` names the fields of a route that reads its form itself.
    """
    for route in routes():
        if LEFT_OUT.match(route.path) or not wanted(route.path):
            continue
        fields, [method] = fields_of(route.dependant), route.methods
        if body := route.endpoint.__signature__.parameters.get("body") if shaped(route) else None:
            model = getattr(body.annotation, "__origin__", body.annotation)
            fields["body"] = set(model.model_fields)
        elif "body" in fields["body"]:
            fields["body"] = set(route.endpoint.__annotations__["body"].model_fields)
        fields["body"] |= set(form if method == "POST" and route.path.endswith("}") else ())
        for where, names in fields.items():
            as_json = where == "body" and route.path.startswith(API)
            for name in sorted(names - {"wait"}):
                for value in odd + ODD_JSON * as_json:
                    given = {w: {n: usual[n] for n in fields[w] & usual.keys()} for w in fields}
                    given["path"] = dict.fromkeys(fields["path"], "x") | given["path"]
                    given[where][name] = value
                    yield method, route.path, given


def shaped(route):
    return hasattr(route.endpoint, "__signature__")


def escaped(values):
    return {name: quote(value, safe="", errors="surrogatepass") for name, value in values.items()}


def joined(values):
    return "&".join(map("=".join, escaped(values).items()))


async def send(visitor, method, path, given):
    as_json = path.startswith(API)
    headers = {
        "X-CSRF-Token": visitor.csrf,
        "Accept": "*/*" if as_json else "text/html",
        "Content-Type": "application/json" if as_json else "application/x-www-form-urlencoded",
    }
    address = f"{path.format(**escaped(given['path']))}?{joined(given['query'])}"
    body = json.dumps(given["body"]) if as_json else joined(given["body"])
    return await visitor.request(method, address, content=body, headers=headers)


@pytest.mark.both_stores
async def test_odd_values_anywhere(operator):
    await operator.page("/chat")
    await did(operator, "/channels/local-general/facts", text="Lunch is at one")
    inward = cases(lambda path: not path.startswith(SETUP + CODING))
    for case in random.Random(0).sample(list(inward), 150):
        assert (await send(operator, *case)).status_code < 500, case


async def try_outward(site, found, before=None):
    operator = await (await site.start()).as_operator()
    for case in random.Random(0).sample(found := list(found), min(len(found), TRIED)):
        if before:
            await before(operator, case[1])
        response = await send(operator, *case)
        assert response.status_code < 500 and response.status_code != 401, case
        if site.console.restart.is_set():  # It was accepted, so Tagmate must start with it.
            await site.restart()


def saved(team, *names):
    """Moves these to the file, where Set-up can change them."""
    team.data_dir.mkdir()
    lines = (f"{name}={team.env.pop(name)}\n" for name in names)
    (team.data_dir / ".env").write_text("".join(lines))


async def test_odd_values_for_a_model_or_a_platforms_name(site, team):
    saved(team, "LLM_MODEL")
    url = team.model.url
    usual = {"provider": "compatible", "model": "mine", "key": "k-7c1e90b2d4f6a853", "url": url}
    odd = [*ODD, "http://", "http://[", "http://:1", *(f"{url}/{end}" for end in "é%{?#\\")]
    await try_outward(site, cases(lambda path: path.startswith(SETUP), usual, odd))


@pytest.mark.parametrize("name", ["slack", "discord", "telegram", "teams"])
async def test_odd_values_for_a_chat_platform(site, team, name):
    async with FakeTelegram(0.02) as telegram, FakeDiscord(0.02) as discord, FakeTeams() as teams:
        fakes = {"slack": team.slack, "telegram": telegram, "discord": discord, "teams": teams}
        for fake in fakes.values():
            team.env |= {n: v for n, v in fake.env.items() if n.endswith(("_URL", "_PORT"))}
        saved(team, "SLACK_BOT_TOKEN", "SLACK_APP_TOKEN")
        form = {n: v for n, v in fakes[name].env.items() if n not in team.env}
        # Those that begin as the real one does get past the check of its shape.
        odd = ODD + [real[:12] + value for real in form.values() for value in ODD]
        found = cases(
            lambda path: path.startswith("/setup/chats"), {"name": name} | form, odd, form
        )
        await try_outward(site, (case for case in found if case[2]["path"]["name"] == name))
        await team.stop()


async def test_odd_values_for_a_coding_agent(site, monkeypatch):
    from tagmate.backends.claude import account

    asking = ["/bin/sh", "-c", "echo https://sign-in.test; printf 'Code > '; read code"]
    monkeypatch.setattr(account, "login", lambda *_: (asking, {}))

    async def wait_for_a_code(operator, path):
        if path.endswith("/code"):
            await operator.submit("/coding/claude-code/cancel")
            await operator.submit("/coding/claude-code/sign-in")
            errand = site.team.app.services.registry.parts[Errands].of["claude-code"]
            await site.team.until(lambda: errand.asking)

    usual = {"agent": "claude-code", "connection": "sign-in", "code": "good#code"}
    odd = [*ODD, "~nobody-at-all", "${UNSET}", "${", "a/" * 3000]
    odd.remove("..")  # The client would make /sign-out of /coding/../sign-out.
    found = cases(lambda path: path.startswith(CODING), usual, odd)
    await try_outward(site, found, wait_for_a_code)


async def test_bodies_that_are_not_what_they_claim(operator):
    await operator.page("/chat")
    kinds = "application/json", "multipart/form-data", "multipart/form-data; boundary=x"
    kinds += "application/x-www-form-urlencoded; charset=zz", "multipart/form-data; boundary="
    bodies = b"", b"\xff", b"[" * 100_000, b"9" * 5000, b"--x\r\n\r\n--x--", b"a=1&" * 5000
    for path in (f"{API}/channels/local-general/facts", "/channels/local-general/facts", "/people"):
        for kind, body, csrf in itertools.product(kinds, bodies, (operator.csrf, "")):
            headers = {"X-CSRF-Token": csrf, "Content-Type": kind}
            response = await operator.post(path, content=body, headers=headers)
            assert 400 <= response.status_code < 500, (path, kind, body[:20])
