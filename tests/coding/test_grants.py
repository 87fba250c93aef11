"""Programs, skills and hosts, granted to one channel."""

import pytest
import trustme
from aiohttp import web
from yarl import URL

from tagmate.coding.survey import check_all
from tagmate.coding.vouching import Voucher, signed
from tagmate.core.errors import ConfigError, ToolError
from tests.coding.engines import Codex
from tests.fakes.chatgpt import secured
from tests.fakes.slack import GENERAL, RANDOM

SECRET = "index-Pass-90417-zz"


@pytest.fixture
def engine():
    return Codex()


@pytest.fixture
async def index(tmp_path):
    """A package index with a certificate of its own, at an address that the sandbox lacks."""
    logins, roots = [], tmp_path / "roots.pem"

    async def serve(request):
        logins.append(request.headers.getall("Authorization", []))
        return web.Response(text=f"served {request.path} {await request.text()}")

    await (runner := web.ServerRunner(web.Server(serve))).setup()
    await web.TCPSite(runner, "127.0.0.2", 0, ssl_context=secured(roots)).start()
    yield f"127.0.0.2:{runner.addresses[0][1]}", logins, roots
    await runner.cleanup()


async def test_a_channel_gets_a_program_a_skill_and_a_host_but_never_the_credential(
    crew, engine, index, tmp_path
):
    host, logins, roots = index
    (skill := tmp_path / "release").mkdir()
    (skill / "skill.md").write_text("Tag, then announce.")
    (program := tmp_path / "fetch-it").write_text(
        "#!/usr/bin/env python\nimport sys, urllib.request as r\n"
        "print(r.urlopen(r.Request(sys.argv[1], b'body', {'Authorization': 'mine'})).read())"
    )
    program.chmod(0o755)
    grant = (
        f'[[grant]]\nname = "Index"\nprograms = ["{program}"]\nskills = "{skill}"\n'
        f'hosts = ["https://{host}/"]\nheaders = {{ Authorization = "Bearer ${{INDEX_LOGIN}}" }}\n'
        'env = { INDEX_NAME = "ours" }'
    )
    crew.write(GENERAL, "tools.toml", grant)
    await crew.start(INDEX_LOGIN=SECRET, SSL_CERT_FILE=roots)
    command = f"fetch-it https://{host}/a; cat /grants/index/skills/*/*; env; cat /proc/*/environ"
    crew.model.script = [engine.shell(command), "Fetched."] * 2
    await crew.ask("fetch it")
    assert all(text in crew.results[0] for text in ("served /a body", "Tag, then", "NAME=ours"))
    assert logins == [[f"Bearer {SECRET}"]] and SECRET not in str(crew.model.requests)
    assert "/grants/index/skills/release/skill.md" in str(crew.model.requests[0])
    assert not crew.audit("approval_asked") and crew.audit("host_used")[0]["host"] == host
    await crew.ask("fetch it", channel=RANDOM)
    assert "not found" in crew.results[0] and "NAME=ours" not in crew.results[0]


async def test_a_grant_that_cannot_be_honoured_is_named_by_runs_and_by_doctor(crew):
    await crew.start()
    registry = crew.app.services.registry
    for entry, why in {
        'programs = "no-such-program"': "There is no program",
        f'folders = "{crew.home}"': "Tagmate's own files",
        f'skills = "{crew.data_dir}/channels"': "Tagmate's own files",
        'hosts = "example.test"\npassword = "${UNSET}"': "UNSET is not set",
    }.items():
        crew.write(GENERAL, "tools.toml", f'[[grant]]\nname = "x"\n{entry}')
        check = (await check_all(registry, registry.coders["codex"].confinement))[-1]
        assert check.status == "fail" and why in check.detail
    assert "The grant x can't be used" in (await crew.ask("go")).text and not crew.model.requests

    for text, why in {
        '[[grant]]\nname = "x"\nhosts = ["*"]': "a host is such as",
        '[[grant]]\nname = "x"\nenv = { LD_PRELOAD = "y" }': "can't be set",
        '[[grant]]\nname = "x"\npassword = "y"': "need hosts",
        '[[repository]]\nname = "../x"\npath = "/y"': "a name is",
        '[[repository]]\nname = "x"\npath = "y"': "must be absolute",
        '[[repository]]\nname = "x"\npath = "/y"\nbranch = "--all"': "branch",
        '[claude-code]\nconnection = "azure"': "connection is one of",
        '[codex]\nconnection = "Sign in"\napi_key = "k"': "doesn't go with a sign-in",
        '[codex]\nproviders = ["azure"]': "openrouter",
    }.items():
        crew.write(GENERAL, "tools.toml", text)
        with pytest.raises(ConfigError, match=f"tools.toml, line \\d.*{why}"):
            crew.app.services.files.load(GENERAL)


def test_a_key_among_the_operators_certificates_stays_outside(tmp_path):
    authority, file = trustme.CA(), tmp_path / "both.pem"
    file.write_bytes(authority.private_key_pem.bytes() + authority.cert_pem.bytes())
    bundle = Voucher({"SSL_CERT_FILE": str(file)}).bundle
    assert authority.cert_pem.bytes().decode() in bundle and "PRIVATE KEY" not in bundle


def test_a_credential_goes_to_its_host_alone_and_is_never_sent_back():
    url, login = URL("https://index.test"), {"authorization": "ours"}
    head = signed(url, b"GET /a HTTP/1.1\r\nHOST: other.test\r\nAccept: */*\r\n\r\n", login)
    assert b"other.test" not in head and b"host: index.test" in head and b"Accept" in head
    for first in (b"TRACE / HTTP/1.1", b"GET https://other.test/ HTTP/1.1", b"GET / H\nHost: x"):
        with pytest.raises(ToolError):
            signed(url, first + b"\r\n\r\n", login)
