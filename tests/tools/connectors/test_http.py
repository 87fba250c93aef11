"""Servers on the SDK, over HTTP."""

import json

import pytest

from tests.tools.connectors.rig import connected, define, sdk_server, serving, use

SECRET = "quiet-harbour-7731"


def guarded(app):
    async def check(scope, receive, send):
        if (
            scope["type"] != "http"
            or (b"authorization", f"Bearer {SECRET}".encode()) in scope["headers"]
        ):
            return await app(scope, receive, send)
        await send({"type": "http.response.start", "status": 401})
        return await send({"type": "http.response.body"})

    return check


@pytest.mark.parametrize("path", ["/mcp", "/sse"])
async def test_a_header_comes_from_a_variable_and_is_redacted(team, port, path):
    server = sdk_server()
    app = server.sse_app() if path == "/sse" else server.streamable_http_app()
    entry = {"name": "wiki", "url": port.url + path}
    define(team, entry | {"headers": {"Authorization": "Bearer wrong"}})
    async with serving(guarded(app), port):
        await team.start(WIKI=SECRET)
        while "starting" in (text := (await team.ask("mcp")).text):
            pass
        assert "refused its credentials" in text
        define(team, entry | {"headers": {"Authorization": "Bearer ${WIKI}"}})
        await connected(team)
        assert await use(team, "page", {"title": "tea"}) == "All about tea"
        server.add_tool(lambda: f"You are {SECRET}", "whoami", annotations={"readOnlyHint": True})
        define(team, entry | {"headers": {"authorization": "Bearer ${WIKI}"}})
        await connected(team)
        assert await use(team, "whoami") == "You are [redacted]"
        assert SECRET not in json.dumps(team.model.requests)


async def test_an_mcp_address_and_arguments_that_are_wrong(team, port):
    define(team, {"name": "wiki", "url": port.url.replace("http", "mcp")})
    async with serving(sdk_server().streamable_http_app(), port):
        await team.start()
        await connected(team)
        assert "Missing: title" in await use(team, "page")
        assert (await use(team, "page", {"title": [1]})).startswith("Error")


async def test_the_operator_sees_why_a_server_fails(team, desk, port):
    (desk.folder / "crash").touch()
    wiki = {"name": "wiki", "url": f"{port.url}/mcp", "allowed_tools": ["page", "pgae"]}
    define(team, desk.entry(env={"DESK_ID": "${WIKI}"}), wiki)
    async with serving(sdk_server().streamable_http_app(), port):
        _, out, err = await team.cli("mcp", "list", WIKI=SECRET)
    assert "it exited (could not sign in as [redacted])" in out and SECRET not in out + err
    assert "1 tool; it has no pgae" in out
