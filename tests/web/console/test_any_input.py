"""Whatever is typed into any address, query, form or body, the answer is never a 500."""

import itertools
import json
import random
import re
from urllib.parse import quote

import pytest

from tagmate.web.console.site import routes
from tests.web.console.administering import API, did

ODD = [
    *("", " ", "\0", "a\0b", "\ud800", "\r\n", "é" * 150, "x" * 5000, "..", "%", "*", "{x}", "[["),
    *("0", "1", "-1", "1.5", "nan", "inf", "-inf", "1e308", "1e-320", "²", "٣", "9" * 30, "true"),
    *("0001-01-01", "9999-12-31", "9999999999d", "25:61-26:00", "* * * * *", "0 0 31 2 *", "$5"),
    *("UTC", "America", "a/b", "none", "in 99999999999 days"),
]
ODD_JSON = [None, True, -1, 10**30, 1e308, float("nan"), [], ["\ud800"], ["\0"], {"a": []}]
USUAL = {"folder": "local-general", "text": "Hello", "instruction": "Report", "cron": "0 9 * * 1"}
USUAL |= {"tool": "web_search", "label": "Job", "permission": "read", "wait": "0", "amount": "5"}
USUAL |= {"choice": "once", "mode": "off", "on": "true", "approve": "true", "change": "pause"}
USUAL |= {"number": "1", "name": "CHANNEL.md", "role": "member"}
# These wait, end the session, or reach beyond Tagmate.
LEFT_OUT = re.compile(r"/(live|sign-out|coding|setup/(chats|model))|.*/(health/check|answers/)")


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


def cases():
    """Each parameter of each route with each odd value, among usual values for the others."""
    for route in routes():
        if LEFT_OUT.match(route.path):
            continue
        fields, [method] = fields_of(route.dependant), route.methods
        if body := route.endpoint.__signature__.parameters.get("body") if shaped(route) else None:
            model = getattr(body.annotation, "__origin__", body.annotation)
            fields["body"] = set(model.model_fields)
        elif "body" in fields["body"]:
            fields["body"] = set(route.endpoint.__annotations__["body"].model_fields)
        for where, names in fields.items():
            as_json = where == "body" and route.path.startswith(API)
            for name in sorted(names - {"wait"}):
                for value in ODD + ODD_JSON * as_json:
                    given = {w: {n: USUAL[n] for n in fields[w] & USUAL.keys()} for w in fields}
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
    for case in random.Random(0).sample(list(cases()), 150):
        assert (await send(operator, *case)).status_code < 500, case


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
