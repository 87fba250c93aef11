"""Real git against a local server, and a fake that answers as mfs-server 0.4.6 does."""

import base64
import posixpath
import subprocess

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tagmate.tools.sources.library import Library
from tagmate.tools.sources.survey import check_all
from tests.fakes.slack import GENERAL, RANDOM

TOKEN = "c0ffee-Quiet-7731"


@pytest.fixture
async def origin(shelf):
    def git(*args):
        who = ("-c", "user.name=t", "-c", "user.email=t@localhost", "-c", "commit.gpgsign=false")
        return subprocess.check_output(["git", "-C", shelf.root, *who, *args])

    def commit():
        git("add", "-A")
        git("commit", "-qm", "Change")

    async def serve(request):
        login = base64.b64decode(request.headers.get("Authorization", "")[6:]).decode()
        if not login.endswith(f":{TOKEN}"):
            return web.Response(status=401, headers={"WWW-Authenticate": "Basic realm=git"})
        pack = ("upload-pack", "--stateless-rpc")
        if request.method == "GET":
            body = b"001e# service=git-upload-pack\n0000" + git(*pack, "--advertise-refs", ".")
            return web.Response(
                body=body, content_type="application/x-git-upload-pack-advertisement"
            )
        asked = await request.read()
        body = subprocess.run(["git", *pack, shelf.root], input=asked, capture_output=True).stdout
        return web.Response(body=body, content_type="application/x-git-upload-pack-result")

    git("init", "-q")
    commit()
    app = web.Application()
    app.router.add_route("*", "/docs.git/{rest:.*}", serve)
    async with TestServer(app) as server:
        server.commit, server.address = commit, f"127.0.0.1:{server.port}/docs.git"
        yield server


@pytest.mark.parametrize(
    "entry", ['git = "http://%s"\ntoken = "${REPO}"', 'git = "http://me:${REPO}@%s"']
)
async def test_a_repository_is_cloned_refreshed_and_removed(team, shelf, origin, entry):
    shelf.give(entry % origin.address)
    await team.start(REPO=TOKEN)
    assert (await shelf.sync()).problems == []
    assert "sixteen" in await shelf.search("parental")
    assert [check.status for check in await check_all(team.app.services.registry)] == ["ok"]
    (shelf.root / "leave.md").unlink()
    shelf.write("pay.md", "Salaries go out monthly.")
    (shelf.root / "up").symlink_to("../../channels")
    origin.commit()
    await shelf.sync()
    assert shelf.indexed == "Salaries go out monthly."
    assert "no such path" in (await shelf.read(f"docs/up/{GENERAL}/tools.toml"))[0]

    await origin.close()
    assert "git failed" in (await shelf.sync()).problems[0]
    assert "monthly" in await shelf.search("salaries")
    stored = [path for path in team.data_dir.rglob("*") if path.is_file()]
    assert not [path for path in stored if TOKEN.encode() in path.read_bytes()]
    team.write(GENERAL, "tools.toml", "")
    await Library(team.app.services).tidy()
    assert not list(team.data_dir.glob("sources/*/"))


async def test_a_repository_that_cannot_be_fetched_says_why(team, shelf, origin):
    await team.start(WRONG="not-the-Token-5521")
    for entry, said in [
        (f'git = "http://{origin.address}"\ntoken = "${{WRONG}}"', "Authentication failed"),
        (f'git = "http://{origin.address}"\ntoken = "${{UNSET}}"', "UNSET is not set"),
        (f'git = "file://{shelf.root}"', "https or ssh"),
    ]:
        shelf.give(entry)
        [check] = await check_all(team.app.services.registry)
        assert said in check.detail and "5521" not in check.detail
        assert said in (await shelf.sync()).problems[0]


OBJECTS = {
    "s3://team/docs/refunds.md": "Refunds take 14 days.\npassword: CANARY-9\n",
    "s3://team/docs/.env": "Refunds CANARY",
    "s3://team/docs-private/pay.md": "Refunds CANARY",
    "file://local/srv/docs/link.md": "Refunds CANARY",
    "jira://acme/issues.jsonl": "Refunds are stuck.",
}


@pytest.fixture
async def mfs(team):
    """Like the real one, it resolves `..` and reads `.env`. Its search ignores the scope, too."""

    async def serve(request):
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            return web.json_response({"code": "unauthorized"}, status=401)
        scheme, _, rest = request.query.get("path", "").partition("://")
        uri, what = f"{scheme}://{posixpath.normpath(rest)}", request.match_info["what"]
        if what == "status":
            return web.json_response({"connectors": [{"root_uri": "file://local/srv"}]})
        if what == "search":
            places = {k: {"id": 7} if k.startswith("jira") else {"lines": [1, 3]} for k in OBJECTS}
            hits = [{"source": k, "content": v, "locator": places[k]} for k, v in OBJECTS.items()]
            return web.json_response({"results": hits})
        if what == "ls":
            names = [key[len(uri) + 1 :] for key in OBJECTS if key.startswith(f"{uri}/")]
            return web.json_response({"entries": [{"name": n, "type": "file"} for n in names]})
        if uri not in OBJECTS or (scheme == "jira" and request.query["locator"] != '{"id":7}'):
            return web.json_response({"code": "not_found"}, status=404)
        return web.json_response({"source": uri, "content": OBJECTS[uri]})

    app = web.Application()
    app.router.add_get("/v1/{what}", serve)
    async with TestServer(app) as server:
        scopes = "s3://team/docs/, jira://acme, file://local/srv/docs"
        await team.start(MFS_URL=server.make_url(""), MFS_TOKEN=TOKEN, MFS_ALLOWED_SCOPES=scopes)
        yield server


async def test_mfs_is_held_to_the_channels_scopes(team, shelf, mfs):
    shelf.give('mfs = ["s3://team/docs"]')
    found = await shelf.search("refunds")
    assert "s3://team/docs/refunds.md:1" in found and "14 days" in found
    assert "CANARY" not in found and "stuck" not in found
    assert await shelf.list("docs", "s3://team/docs") == [
        "s3://team/docs",
        "s3://team/docs/refunds.md",
    ]
    escapes = ["/.env", "/../docs-private/pay.md", "/%2e%2e/docs-private/pay.md", "-private/pay.md"]
    fine, *refused = await shelf.read(
        "s3://team/docs/refunds.md:1",
        *(f"docs/s3://team/docs{escape}" for escape in escapes),
        'docs/jira://acme/issues.jsonl#{"id":7}',
    )
    assert fine == "1\tRefunds take 14 days.\n2\tpassword: [redacted]"
    assert all("no such path" in result for result in refused)
    assert "14 days" not in await shelf.search("refunds", RANDOM)

    shelf.give('mfs = ["jira://acme"]')
    assert 'jira://acme/issues.jsonl#{"id":7}' in await shelf.search("refunds")
    assert await shelf.read('jira://acme/issues.jsonl#{"id":7}') == ["1\tRefunds are stuck."]


async def test_an_odd_answer_from_mfs_does_not_take_the_search_with_it(
    team, shelf, mfs, monkeypatch
):
    monkeypatch.setitem(OBJECTS, "jira://acme/issues.jsonl", None)
    shelf.give('mfs = ["jira://acme"]')
    await team.say("refunds were discussed")
    found = await shelf.search("refunds")
    assert "were discussed" in found and "unknown form" in found


async def test_mfs_fails_closed_and_says_so(team, shelf, mfs):
    for scope, said in [
        ("s3://team", "outside MFS_ALLOWED_SCOPES"),
        ("file://local/srv/docs", "exactly a folder"),
    ]:
        shelf.give(f'mfs = ["{scope}"]')
        found = await shelf.search("refunds")
        assert said in found and "CANARY" not in found
        assert said in (await check_all(team.app.services.registry))[0].detail
    shelf.give('mfs = ["jira://acme"]')
    await team.say("refunds were discussed")
    await mfs.close()
    found = await shelf.search("refunds")
    assert "were discussed" in found and "MFS did not answer" in found
