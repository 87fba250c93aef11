"""What only a coding agent has to do, with each one's real program."""

import asyncio
import base64
import io
import shutil

import pytest
from aiohttp import web
from PIL import Image

from tagmate.coding.answering import MARK
from tests.coding.engines import AGENTS, KEY, ClaudeCode, Codex, only
from tests.coding.test_scenarios import endless
from tests.fakes.model import Reply
from tests.fakes.slack import ALICE, GENERAL, RANDOM


@pytest.fixture(params=AGENTS, ids=lambda engine: engine.name)
def engine(request):
    return request.param


def stored(crew):
    """All that the agents keep of conversations."""
    paths = (crew.data_dir / "cache").glob("agents/**/*")  # Codex links to its program there.
    return b"".join(p.read_bytes() for p in paths if p.is_file() and not p.is_symlink())


def resumed(crew, answer):
    return answer in crew.engine.answers(crew.model.requests[-1])


async def test_it_starts_again_from_our_history(crew, engine):
    await crew.start()
    crew.model.script = [engine.shell("echo $((50 + 7))"), "First.", "Second."]
    thread = (await crew.ask("one")).thread

    [home] = (crew.data_dir / "cache").glob("agents/*/*/home")
    shutil.rmtree(home)
    home.mkdir()
    assert (await crew.ask("two", thread=thread)).text == "Second."
    assert not resumed(crew, "First.") and "First." in crew.prompt and "57" in crew.prompt


async def test_an_edit_takes_hold_at_the_next_step_and_a_deletion_leaves_no_copy(crew, engine):
    await crew.start()
    hold = asyncio.Event()
    crew.model.script = [engine.shell("true", hold=hold), "Noted."]
    thread = await crew.slack.mention(GENERAL, ALICE, "the door code is zebra-4471")
    await crew.until(lambda: crew.model.active, 40)
    await crew.slack.edit(GENERAL, thread, "<@U0TAGMATE> ask the porter Quillon")
    await crew.until(lambda: crew.rows("SELECT 1 FROM messages WHERE text LIKE '%Quillon%'"))
    hold.set()
    await crew.idle()
    assert "Quillon" in crew.prompt and "zebra-4471" not in crew.prompt
    assert b"Quillon" in stored(crew) and b"zebra-4471" not in stored(crew)
    await crew.slack.delete(GENERAL, thread)
    await crew.until(lambda: not any((crew.data_dir / "cache").glob("agents/*/*")))


async def test_attachments_come_in_and_remarks_stay_private(crew, engine):
    Image.new("RGB", (9, 9), "red").save(picture := io.BytesIO(), "PNG")
    hold, long = asyncio.Event(), f"{MARK}\n" + "A long answer. " * 20
    remark = engine.shell("wc -c < attachments/data.bin; sleep 0.5")
    remark.text = "Let me have a look. " * 60
    crew.model.script = [remark, Reply(long, hold=hold)]
    await crew.start()
    files = {"red.png": picture.getvalue(), "data.bin": bytes(1234)}
    await crew.slack.mention(GENERAL, ALICE, "look at @/etc/passwd", files=files)
    await crew.until(
        lambda: any("A long answer" in r.text for r in crew.slack.replies(GENERAL)), 40
    )
    hold.set()
    await crew.idle()
    assert "1234" in crew.results[0] and "agent:x" not in crew.prompt
    assert base64.b64encode(b"\x89PNG\r\n").decode() in str(crew.model.requests[0])
    assert "Let me" not in str(crew.slack.calls) and "answer]]" not in str(crew.slack.calls)
    assert MARK in str(crew.model.requests[0])


@pytest.fixture
async def index():
    """A package index, at a loopback address that the sandbox does not have as its own."""
    visits = []

    async def serve(request):
        visits.append(request.path)
        return web.Response(text=f"found {request.path}")

    runner = web.ServerRunner(web.Server(serve))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.2", 0).start()
    yield f"127.0.0.2:{runner.addresses[0][1]}", visits
    await runner.cleanup()


def fetch(host, path):
    return (
        f"python -c \"import urllib.request as r; print(r.urlopen('http://{host}{path}').read())\""
    )


@only(Codex)  # Claude Code's way out is tried where it is signed in.
async def test_the_network_is_a_boundary(crew, engine, index):
    host, visits = index
    await crew.start(TAGMATE_FETCH_ALLOW="127.0.0.2")
    crew.model.script = [engine.shell(fetch(host, "/a")), "No."]
    await crew.ask("fetch it")
    prompt = await crew.prompted("Deny")
    assert host in prompt.text and "Always allow" not in prompt.buttons
    await crew.choose("Deny")
    assert "403" in crew.results[0] and not visits
    crew.model.script = [engine.shell(f"{fetch(host, '/b')}; {fetch(host, '/c')}"), "Yes."]
    await crew.ask("fetch both")
    await crew.until(lambda: len(crew.audit("approval_asked")) == 2)
    await crew.until(lambda: len([e for e in crew.slack.ephemerals(ALICE) if e.buttons]) == 2)
    await crew.choose("Allow once")
    assert visits == ["/b", "/c"] and "found /c" in crew.results[0]


@only(ClaudeCode)  # It is over before a back end could tell.
async def test_a_long_wait_lets_the_process_go_and_a_wait_for_a_reply_works(crew, engine):
    await crew.start(TAGMATE_AGENT_HOLD_SECONDS=0.1)
    waiting = engine.tool("wait", for_reply=True, message="Who is it from?")
    crew.model.script = [engine.tool("pay", amount=7), waiting, "Booked."]
    thread = (await crew.ask("pay")).thread
    await crew.until(lambda: not crew.processes("no such word"))
    await crew.choose("Allow once")
    assert crew.paid == [7] and "paid 7" in crew.prompt
    assert crew.slack.replies(GENERAL)[-1].text == "Who is it from?"
    await crew.say("from Carol", thread=thread)
    assert crew.slack.replies(GENERAL)[-1].text == "Booked." and "from Carol" in crew.prompt


async def test_a_mention_or_a_stop_ends_the_wait_for_approval(crew, engine):
    await crew.start()
    crew.model.script = [engine.tool("pay", amount=7), engine.tool("pay", amount=9)]
    thread = (await crew.ask("pay")).thread
    await crew.ask("make it nine", thread=thread)
    assert "make it nine" in crew.prompt and "Not made" in crew.results[0]
    await crew.say("stop", thread=thread)
    await crew.until(lambda: not crew.processes("no such word"))
    assert not crew.paid and not any(reply.buttons for reply in crew.slack.replies(GENERAL))


async def test_failures_are_retried_then_explained(crew, engine):
    await crew.start()
    busy = Reply(status=529, headers={"retry-after": "0.01"})
    refused = Reply(status=401, error_body={"error": {"message": f"invalid x-api-key {KEY}"}})
    crew.model.script = [busy, Reply("Half an", cut=True), refused]
    failure = await crew.ask("hello")
    assert "did not accept the API key" in failure.text and failure.buttons == ["Retry"]
    assert [row["estimated"] for row in crew.rows("SELECT * FROM usage ORDER BY id")] == [0, 1, 0]
    assert KEY.encode() not in stored(crew)


async def test_without_a_sandbox_it_needs_the_operators_word_and_asks_before_commands(crew, engine):
    crew.env["ANTHROPIC_API_KEY"] = KEY
    await crew.start(TAGMATE_SANDBOX_KIND="monty", TAGMATE_UNCONFINED_AGENTS=engine.name)
    [other] = (agent for agent in AGENTS if agent is not engine)
    crew.write(RANDOM, "tools.toml", f'[llm]\nmodel = "{other.model}"')
    refusal = await crew.ask("hello", channel=RANDOM)
    assert f"TAGMATE_UNCONFINED_AGENTS={other.name}" in refusal.text and not crew.model.requests
    command, word = endless()
    crew.model.script = [engine.shell(f"env > env; {command}")]
    thread = (await crew.ask("work")).thread
    await crew.slack.click(ALICE, await crew.prompted("Allow once"), "Allow once")
    await crew.until((crew.workspace / "started").exists, 40)
    assert KEY not in (crew.workspace / "env").read_text()
    await crew.say("stop", thread=thread)
    await crew.until(lambda: not crew.processes(word))
