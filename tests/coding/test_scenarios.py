"""One set of scenarios for every back end."""

import asyncio
import secrets

import pytest

from tagmate.runtime.at_cap import look_again
from tests.coding.engines import ENGINES, KEY
from tests.fakes.model import Reply
from tests.fakes.slack import ALICE, BOB, GENERAL, RANDOM


@pytest.fixture(params=ENGINES, ids=lambda engine: engine.name)
def engine(request):
    return request.param


def endless():
    """A command that leaves its process group, and a word that finds it."""
    word = f"600.{secrets.randbelow(10**9)}"
    return f"setsid sleep {word} & touch started; wait", word


async def test_answer_tool_and_resume(crew, engine):
    await crew.start()
    crew.model.script = [
        engine.shell("echo $((6 * 7)) | tee answer.txt", reasoning="A private thought."),
        engine.tool("share_file", path="answer.txt"),
        Reply("It is 42.", model="claude-sonnet-4-6-20270101"),
    ]
    thread = await crew.slack.mention(GENERAL, ALICE, "what is six times seven?")
    await crew.idle()
    replies = crew.slack.replies(GENERAL, thread)
    [answer] = [reply for reply in replies if not reply.files]
    assert answer.text == "It is 42." and "claude-sonnet-4-6-20270101 ·" in answer.footer
    assert [reply.files for reply in replies if reply.files] == [{"answer.txt": b"42\n"}]
    assert [call["tool"] for call in crew.audit("tool_call")] == ["run_shell", "share_file"]
    usage = crew.rows("SELECT * FROM usage")
    assert len(usage) == 3 and all(u["input"] and u["cost"] and not u["estimated"] for u in usage)
    assert all(KEY in str(headers) for headers in crew.model.headers)

    crew.write(GENERAL, "CHANNEL.md", "Always mention herons.")
    await crew.ask("and doubled?", BOB, thread=thread)
    assert crew.prompt.count("six times seven") == crew.prompt.count("and doubled?") == 1
    assert "It is 42." in engine.answers(crew.model.requests[-1]) and "42" in crew.results[0]
    assert "Always mention herons." in str(crew.model.requests[-1])


async def test_allow_and_deny(crew, engine):
    crew.write(GENERAL, "tools.toml", '[tools]\nrun_shell = "ask"')
    await crew.start()
    calls = [engine.tool("pay", amount=5), engine.shell("touch no"), engine.shell("touch yes")]
    crew.model.script = [*calls, "Paid."]
    notice = await crew.ask("pay, then tidy up")
    assert notice.buttons == ["Review", "Stop"] and not crew.paid
    for label in ("Allow once", "Deny", "Allow once"):
        await crew.choose(label)
    assert crew.paid == [5] and "paid 5" in crew.results[0] and "denied" in crew.results[1]
    assert (crew.workspace / "yes").exists() and not (crew.workspace / "no").exists()
    *notices, answer = crew.slack.replies(GENERAL)
    assert answer.text == "Paid." and not any(n.buttons for n in (*notices, answer))
    assert ["denied by" in notice.text for notice in notices] == [False, True, False]


async def test_a_deny_rule_holds_from_the_moment_that_it_is_written(crew, engine):
    def forbid(body):
        crew.write(GENERAL, "tools.toml", '[tools]\nrun_shell = "deny"\npay = "deny"')
        crew.model.script = [engine.tool("pay", amount=1), "I may not."]
        return engine.shell("touch made")

    await crew.start()
    crew.model.respond = forbid
    assert (await crew.ask("go")).text == "I may not."
    assert [row["tool"] for row in crew.audit("tool_denied")] == ["run_shell", "pay"]
    assert not crew.paid and not (crew.workspace / "made").exists()


async def test_stop_leaves_no_process(crew, engine):
    command, word = endless()
    await crew.start()
    crew.model.script = [engine.shell(command), "Fine."]
    thread = await crew.slack.mention(GENERAL, ALICE, "work for ever")
    await crew.until((crew.workspace / "started").exists, 40)
    assert crew.processes(word)
    await crew.until(lambda: any("command" in str(r.steps) for r in crew.slack.replies(GENERAL)))
    await crew.say("stop", thread=thread)
    await crew.until(lambda: not crew.processes(word))
    assert "Stopped by" in crew.slack.replies(GENERAL)[-1].text
    assert (await crew.ask("hello?", thread=thread)).text == "Fine."
    assert "was stopped" in crew.prompt


async def test_steer(crew, engine):
    await crew.start()
    hold = asyncio.Event()
    crew.model.script = [engine.shell("true", hold=hold), "Both done."]
    thread = await crew.slack.mention(GENERAL, ALICE, "do this")
    await crew.until(lambda: crew.model.active, 40)
    await crew.slack.mention(GENERAL, BOB, "and also that", thread=thread)
    await crew.until(lambda: len(crew.rows("SELECT 1 FROM runs WHERE kind = 'mention'")) == 2)
    hold.set()
    await crew.idle()
    assert [reply.text for reply in crew.slack.replies(GENERAL)] == ["Both done."]
    assert len(crew.model.requests) == 2 and crew.prompt.count("and also that") == 1


async def test_the_answer_waits_for_a_sub_agent(crew, engine):
    async def respond(body):
        read = engine.conversation(body)
        if "the hens, please" not in read:
            await asyncio.sleep(0.3)
            return "There are 17 hens."
        return "17, I am told." if "17 hens" in read else "I'll report back."

    await crew.start()
    crew.model.script, crew.model.respond = [engine.sub_agent("Count the hens.")], respond
    await crew.ask("the hens, please")
    await crew.until(lambda: not crew.rows("SELECT 1 FROM runs WHERE state = 'waiting'"))
    await crew.idle()
    assert [reply.text for reply in crew.slack.replies(GENERAL)] == ["17, I am told."]
    assert len(crew.rows("SELECT 1 FROM usage")) == len(crew.model.requests)


async def test_overspending_is_stopped_before_it_happens(crew, engine):
    def respond(body):
        allowed = body.get("max_tokens") or body["max_output_tokens"]
        return engine.shell(f"echo {len(crew.model.requests)}", usage=(1000, allowed))

    crew.write(GENERAL, "BUDGET.md", "max_tokens_per_day = 100_000")
    await crew.start()
    crew.model.respond = respond
    await crew.ask("never stop")
    notice = next(r for r in crew.slack.replies(GENERAL) if "Stop" in r.buttons)
    assert "limit of 100,000 tokens" in notice.text
    usage = crew.rows("SELECT * FROM usage")
    assert 0 < len(usage) == len(crew.model.requests)
    assert 30_000 < sum(row["input"] + row["output"] for row in usage) <= 100_000
    crew.model.respond = lambda body: "Finished."
    crew.write(GENERAL, "BUDGET.md", "max_tokens_per_day = 900_000")
    await crew.app.services.db.write(look_again)
    await crew.until(lambda: crew.slack.replies(GENERAL)[-1].text == "Finished.", 40)


async def test_sigkill_and_restart(crew, engine):
    command, word = endless()
    crew.model.script = [engine.shell(command), "I was interrupted."]
    await crew.spawn()
    await crew.slack.mention(GENERAL, ALICE, "work for ever")
    await crew.until((crew.workspace / "started").exists, 60)
    await crew.kill()
    await crew.until(lambda: not crew.processes(word))
    await crew.start()
    await crew.idle()
    assert [reply.text for reply in crew.slack.replies(GENERAL)] == ["I was interrupted."]
    assert "outcome is unknown" in crew.prompt and len(crew.audit("tool_call")) == 1


async def test_an_approval_given_across_a_restart_is_honoured_once(crew, engine):
    crew.write(GENERAL, "tools.toml", '[tools]\nrun_shell = "ask"')
    await crew.start()
    call = engine.shell("echo once >> log")
    # The native loop makes the approved call itself. An agent has to make it again.
    crew.model.script = [call] * (2 if engine.name == "native" else 3)
    await crew.ask("write it down")
    await crew.prompted("Allow once")
    await crew.stop()
    await crew.start()
    await crew.choose("Allow once")
    assert (crew.workspace / "log").read_text() == "once\n"
    assert [row["state"] for row in crew.rows("SELECT * FROM approvals ORDER BY id")] == [
        "allowed",
        "pending",
    ]


async def test_isolation(crew, engine, monkeypatch):
    monkeypatch.setenv("SERVER_ONLY", "kept-by-the-server")
    private = [
        crew.write(RANDOM, "workspace/plans.txt", "another channel's"),
        crew.write(GENERAL, "tools.toml", "# The rules.\n"),
        crew.write("..", ".env", "SOME_TOKEN=from-the-file\n"),
        crew.data_dir / "tagmate.db",
    ]
    await crew.start()
    port = crew.model.url.split(":")[2].split("/")[0]
    looks = [f"test -e {path.resolve()} && echo SEEN {path}" for path in private]
    looks += [f"(: > /dev/tcp/127.0.0.1/{port}) 2>/dev/null && echo SEEN the model"]
    looks += ["cat /proc/*/environ /proc/*/cmdline | tr '\\0' '\\n' | sort -u > seen", "echo over"]
    crew.model.script = [engine.shell("\n".join(looks)), "Nothing."]
    await crew.ask("look around")
    assert "over" in crew.results[0] and "SEEN" not in crew.results[0]
    seen = (crew.workspace / "seen").read_text()
    secrets_ = (KEY, "kept-by-the-server", "from-the-file", crew.env["SLACK_BOT_TOKEN"])
    assert "HOME=" in seen and not any(secret in seen for secret in secrets_)
