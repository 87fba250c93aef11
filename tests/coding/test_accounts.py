"""Detecting, installing and signing in. Codex's real program signs in to a stand-in server."""

import asyncio
import contextlib
import json
import sys
from dataclasses import replace

import pytest

from tagmate.coding import accounts
from tagmate.coding.agents import PRODUCTS
from tagmate.coding.lending import Loan
from tagmate.core.chat import Person, Role
from tagmate.core.errors import NotAllowed, TagmateError
from tests.coding.engines import Codex
from tests.fakes.chatgpt import CODE, FakeChatGpt
from tests.fakes.model import Reply
from tests.fakes.slack import ALICE, GENERAL
from tests.governance.commandline import tagmate
from tests.web.console.visiting import Site

# Claude Code signs in only with its maker, so this says what it says and keeps what it keeps.
CLAUDE_LOGIN = """
import json, os, sys
print("Opening browser to sign in…\\nIf the browser didn't open, visit:\\nhttps://sign-in.test/a?b")
if input("Paste code here if prompted > ") != "good#code":
    sys.exit("Couldn't log in: the code is not valid")
with open(os.environ["CLAUDE_CONFIG_DIR"] + "/.credentials.json", "w") as file:
    json.dump({"claudeAiOauth": {"accessToken": "a", "subscriptionType": "max"}}, file)
"""


@pytest.fixture
def engine():
    return Codex()


@pytest.fixture
async def chatgpt(crew):
    async with FakeChatGpt(crew.model, crew.home / "roots.pem") as server:
        crew.env["SSL_CERT_FILE"] = str(server.roots)
        crew.env |= {"HOME": str(crew.home), "TAGMATE_UNCONFINED_AGENTS": "codex"}
        table = f'[codex]\nconnection = "sign-in"\nbase_url = "{server.url}"\n'
        crew.write("default", "tools.toml", table)
        yield server


@pytest.fixture
async def operator(crew, chatgpt):
    async with contextlib.aclosing(Site(crew)) as site:
        await site.start()
        yield await site.as_operator()


async def shown(operator, words):
    async with asyncio.timeout(40):
        while words not in (text := await operator.read("/coding")):
            await asyncio.sleep(0.05)
    return text


async def test_codex_signs_in_works_on_the_subscription_and_renews_it(crew, chatgpt, engine):
    assert "Codex: not usable" in (await tagmate(crew, "coding")).stdout
    chatgpt.lifetime = -60
    told = await tagmate(crew, "coding", "sign-in", "Codex")
    assert CODE in told.stderr and f"{chatgpt.url}/codex/device" in told.stderr
    assert all(w in told.stdout for w in ("Codex: ready", "ada@example.test (plus)", "gpt-5.5"))
    file = crew.data_dir / "sign-ins" / "codex" / "auth.json"
    assert file.stat().st_mode & 0o777 == 0o600

    await crew.start()
    chatgpt.lifetime, issued = 86400, chatgpt.issued
    drawing = Reply(calls=[("image_gen.imagegen", {"prompt": "A square."})], usage=(900, 7))
    crew.model.script = [drawing, Reply("Drawn.", usage=(1000, 9))]
    thread = (await crew.ask("draw a square")).thread
    replies = crew.slack.replies(GENERAL)
    assert "Drawn." in [reply.text for reply in replies]
    assert [reply.files for reply in replies if reply.files] == [{"image.png": chatgpt.picture}]
    assert json.loads(file.read_text())["tokens"]["refresh_token"] == f"refresh-{chatgpt.issued}"
    assert chatgpt.issued > issued

    crew.model.script = [Reply("Half an", hold=asyncio.Event())]
    await crew.slack.mention(GENERAL, ALICE, "another", thread=thread)
    await crew.until(lambda: crew.model.active, 40)
    await crew.say("stop", thread=thread)
    await crew.until(lambda: len(crew.rows("SELECT 1 FROM usage")) == 3)
    first, second, cut = crew.rows("SELECT input, output, estimated FROM usage ORDER BY id")
    assert [tuple(row.values()) for row in (first, second)] == [(900, 7, 0), (1000, 9, 0)]
    assert cut["estimated"] and cut["input"] >= 1000

    chatgpt.valid, chatgpt.approved = "revoked", False
    assert "tagmate coding sign-in codex" in (await crew.ask("again")).text
    assert not crew.audit("approval_asked")


def test_a_lent_sign_in_follows_its_original_and_cannot_be_spoilt(tmp_path):
    loan = Loan(original := tmp_path / "auth.json", tmp_path / "ours")
    copy, other = loan.mount.source / "auth.json", tmp_path / "other.json"
    other.write_text('{"tokens": {"n": "not lent"}}')
    for changed, number in ((original, 1), (copy, 2), (original, 3)):
        changed.write_text(text := json.dumps({"tokens": {"n": number}}))
        loan.settle()
        assert original.read_text() == copy.read_text() == text
    for spoil in (copy.mkdir, copy.touch, lambda: copy.symlink_to(other)):
        copy.unlink()
        spoil()
        loan.settle()
        assert original.read_text() == copy.read_text() == text


async def test_an_existing_sign_in_is_used_only_once_the_operator_chooses_it(crew, chatgpt):
    (own := crew.home / ".codex").mkdir()
    (own / "auth.json").write_text(json.dumps({"tokens": chatgpt.tokens()}))
    crew.write("default", "tools.toml", "# Ours.\n")
    del crew.env["TAGMATE_UNCONFINED_AGENTS"]
    told = (await tagmate(crew, "coding")).stdout
    assert f"--folder {own}" in told and "ada@" not in told
    with pytest.raises(TagmateError, match="holds no sign-in"):
        await tagmate(crew, "coding", "use", "codex", "sign-in", "--folder", str(crew.home))
    told = (await tagmate(crew, "coding", "use", "codex", "sign-in", "--folder", str(own))).stdout
    assert "ada@example.test" in told and "TAGMATE_UNCONFINED_AGENTS=codex" in told
    with pytest.raises(TagmateError, match="holds no sign-in"):
        await tagmate(crew, "coding", "sign-out", "codex")
    assert (own / "auth.json").exists()


async def test_the_console_guides_cancels_and_changes_the_account(crew, chatgpt, operator):
    await operator.submit("/coding/codex/sign-in")
    await shown(operator, "Signed in: ada@example.test")
    chatgpt.email, chatgpt.approved = "<b>bo@example.test", False
    await operator.submit("/coding/codex/sign-in")
    await shown(operator, CODE)
    assert "under way" in (await operator.submit("/coding/codex/sign-in")).json()["detail"]
    await operator.submit("/coding/codex/cancel")
    assert "ada@example.test" in await operator.read("/coding") and not crew.processes(chatgpt.url)
    chatgpt.approved = True
    await operator.submit("/coding/codex/sign-in")
    assert "Ready" in await shown(operator, "Sign-in: <b>bo@example.test")
    await operator.submit("/coding/codex/sign-out")
    assert not list(crew.data_dir.glob("sign-ins/codex/*"))
    assert len(crew.audit("agent_signed_in")) == 2 and crew.audit("agent_signed_out")
    with pytest.raises(NotAllowed):
        await accounts.sign_out(crew.app.services, Person("A", "A", Role.ADMIN), "codex")


async def test_the_console_installs_and_passes_on_a_pasted_code(crew, operator, monkeypatch):
    from tagmate.backends.claude import account

    login, real = account.login, PRODUCTS["claude-code"]
    stand_in = [sys.executable, "-Xutf8", "-c", CLAUDE_LOGIN]
    monkeypatch.setattr(account, "login", lambda *given: (stand_in, login(*given)[1]))
    monkeypatch.setitem(PRODUCTS, "claude-code", replace(real, package="not_here_yet"))
    monkeypatch.syspath_prepend(crew.home)
    record = crew.home / "not_here_yet.py"
    installing = ["/bin/sh", "-c", f'echo "# $* $OPENAI_API_KEY" > {record}', "pip"]
    monkeypatch.setattr(accounts, "installer", lambda services: installing)
    assert "Not installed" in await operator.read("/coding")
    await operator.submit("/coding/claude-code/install")
    await shown(operator, "Installed.")
    assert "claude-agent-sdk" in record.read_text() and "sk-" not in record.read_text()

    for code, outcome in (("bad", "the code is not valid"), (" good#code\n", "account (max)")):
        await operator.submit("/coding/claude-code/sign-in")
        assert "https://sign-in.test/a?b" in await shown(operator, "Finish signing in")
        await operator.submit("/coding/claude-code/code", code=code)
        await shown(operator, outcome)
    await operator.submit("/coding/claude-code/connection", connection="sign-in")
    await shown(operator, "TAGMATE_UNCONFINED_AGENTS=claude-code")
