import asyncio
import contextlib
import json
import os
import pty
import re
import signal
from asyncio.subprocess import DEVNULL, PIPE
from pathlib import Path

import pytest

from tests.fakes.model import Reply

POST = Reply("Let me post that.", calls=[("post_to_channel", {"text": "Lunch at one"})], delay=0.3)
NO_MODEL = {"LLM_MODEL": "", "OPENAI_API_KEY": "", "OPENAI_BASE_URL": ""}


def states(team):
    rows = team.rows("SELECT state FROM runs WHERE kind = 'mention' ORDER BY id")
    return [row["state"] for row in rows]


@contextlib.asynccontextmanager
async def terminal(team, *args):
    """The command at a terminal. Gives the process, a way to type, and a wait for some text."""
    ours, theirs = pty.openpty()
    process = await team.child(*args, stdin=theirs, stdout=theirs, stderr=theirs)
    seen = bytearray()
    loop = asyncio.get_running_loop()
    loop.add_reader(ours, lambda: seen.extend(os.read(ours, 65536)))

    async def expect(text):
        await team.until(lambda: text.encode() in seen, 60)
        del seen[: seen.index(text.encode()) + len(text.encode())]

    try:
        yield process, lambda text: os.write(ours, text.encode()), expect
    finally:
        print(seen.decode(errors="replace"))
        if process.returncode is None:
            process.kill()
        await process.wait()
        loop.remove_reader(ours)
        os.close(ours)
        os.close(theirs)


async def test_without_a_server_stdout_holds_only_the_final_answer(team):
    heard = []

    async def impostor(reader, writer):
        writer.write(b"0" * 32 + b"\n")
        heard.append(await reader.read())
        writer.close()

    team.model.script = [POST, Reply("A false start", cut=True, delay=0.3), "All\x1b[2J done."]
    async with await asyncio.start_server(impostor, "127.0.0.1", 0) as server:
        stale = {"port": server.sockets[0].getsockname()[1], "knock": "1" * 32, "reply": "2" * 32}
        team.data_dir.mkdir()
        (team.data_dir / "server.json").write_text(json.dumps(stale))
        status, out, err = await team.cli("ask", "-c", "Ops", "Post this", stdin=b"Lunch\r\nnow")
    assert (status, out) == (0, "All[2J done.\n"), err
    assert "Posted in #ops: Lunch at one" in err
    assert "thinking" in err
    assert "Post this\n" in team.rows("SELECT text FROM messages")[0]["text"]
    assert team.rows("SELECT text FROM messages")[0]["text"].endswith("Lunch\nnow")
    assert heard == [b"1" * 32 + b"\n"]


async def test_asks_go_through_a_running_server(team):
    await team.spawn()
    door = team.data_dir / "server.json"
    assert door.stat().st_mode & 0o777 == 0o600
    reader, writer = await asyncio.open_connection(
        "127.0.0.1", json.loads(door.read_text())["port"]
    )
    writer.write(b"0" * 32 + b"\n")
    assert await reader.read() == b""
    writer.close()

    team.write("local-general", "tools.toml", '[tools]\npost_to_channel = "ask"')
    team.model.script = [POST, "I was not allowed."]
    status, out, err = await team.cli("ask", "-", stdin=b"Post it", **NO_MODEL)
    assert (status, out) == (0, "I was not allowed.\n"), err
    assert err.count("so it is denied") == 1
    assert [row["decision"] for row in team.audit("approval")] == ["denied"]

    team.model.script = [Reply(status=401)]
    status, out, err = await team.cli("ask", "Hello", **NO_MODEL)
    assert (status, out) == (1, "")
    assert "⚠️" in err

    status, _, err = await team.cli("serve")
    assert status == 1
    assert "already serving" in err
    assert "Traceback" not in err
    assert door.exists()


async def test_a_draining_server_still_answers_its_terminal(team):
    await team.spawn(TAGMATE_DRAIN_SECONDS=20)
    team.model.script = [Reply("Just in time.", hold=(hold := asyncio.Event()))]
    asking = await team.child("ask", "Hello", stdin=DEVNULL, stdout=PIPE)
    await team.until(lambda: team.model.active, 60)
    team.process.send_signal(signal.SIGTERM)
    await team.until(lambda: not (team.data_dir / "server.json").exists())
    hold.set()
    assert (await asking.communicate())[0] == b"Just in time.\n"
    assert (asking.returncode, await team.process.wait()) == (0, 0)
    assert f"DATA_DIR is {team.data_dir}" in team.log


async def test_a_chat_streams_stops_retries_and_approves_in_one_thread(team):
    team.env |= {"SLACK_BOT_TOKEN": "", "SLACK_APP_TOKEN": ""}
    team.write("local-general", "tools.toml", '[tools]\npost_to_channel = "ask"')
    endless = Reply("Once upon a time there was", hold=asyncio.Event())
    team.model.script = [endless, Reply(status=401), POST, "It is posted."]
    async with terminal(team, "chat") as (process, type_, expect):
        await expect("> ")
        type_("Tell a story\n")
        await expect("Once upon")
        process.send_signal(signal.SIGINT)
        await expect("Stopped by @")
        await expect("> ")
        type_("Post lunch\n")
        await expect("Choose 1-2: ")
        type_("1\n")
        await expect("Choose 1-5: ")
        type_("1\n")
        await expect("Posted in #general: Lunch at one")
        await expect("It is posted.")
        await expect("> ")
        type_("\x04")
        assert await process.wait() == 0
    assert states(team) == ["stopped", "failed", "done"]
    assert "Tell a story" in team.prompt


async def test_a_channel_name_cannot_leave_the_folder(team):
    status, out, err = await team.cli("ask", "--channel", "../x", "Hello")
    assert (status, out) == (1, "")
    assert err.startswith("'../x' can't name a local channel.")


async def test_a_call_that_only_others_may_approve_ends_the_request(team):
    rules = '[tools]\npost_to_channel = "ask"\n[approvals]\nrequester = false\n'
    team.write("default", "tools.toml", rules)
    team.model.script = [POST]
    status, out, err = await team.cli("ask", "Post it", LOGNAME="ada")
    assert (status, out) == (1, "")
    assert 'add "local:ada" to approvers' in err
    assert states(team) == ["stopped"]

    team.write("local-general", "tools.toml", '[approvals]\napprovers = ["local:ada"]')
    team.model.script = [POST]
    team.env["LOGNAME"] = "ada"
    async with terminal(team, "ask", "Post it") as (process, type_, expect):
        await expect("Choose 1-5: ")
        type_("1\n")
        await expect("Posted in #general")
        assert await process.wait() == 0


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=str)
async def test_an_ended_ask_leaves_nothing_for_the_next_server(team, how):
    team.model.script = [Reply("Hm", hold=asyncio.Event())]
    asking = await team.child("ask", "Hello", stdin=DEVNULL, stdout=PIPE, stderr=PIPE)
    await team.until(lambda: team.model.active, 60)
    asking.send_signal(how)
    out, err = await asking.communicate()
    assert (asking.returncode, out) == (128 + how, b""), err
    assert states(team) == ["stopped"]


async def test_input_that_comes_late_is_not_dropped_quietly(team):
    team.model.script = [Reply("Fine.", hold=(hold := asyncio.Event()))]
    asking = await team.child("ask", "Review", stdin=PIPE, stdout=PIPE, stderr=PIPE)
    await team.until(lambda: team.model.active, 60)
    asking.stdin.write(b"the diff")
    await asking.stdin.drain()
    hold.set()
    _, err = await asking.communicate()
    assert asking.returncode == 1
    assert b"came late" in err


async def test_files_go_in_and_come_out(team):
    (team.home / "q3 sales.csv").write_text("month,total\nJuly,4711\n")
    status, out, err = await team.cli("ask", "-f", "q3 sales.csv", "Read it")
    assert (status, out) == (0, "Done.\n"), err
    assert "July,4711" in team.prompt

    (team.home / "note.txt").write_text("The code is 8152.")
    write = ("write_file", {"path": "out.txt", "text": "Made here."})
    team.model.script = [Reply(calls=[write]), Reply(calls=[("share_file", {"path": "out.txt"})])]
    typed = b"/attach missing.txt\n/attach '~/note.txt'\nUse it\n"
    status, out, err = await team.cli("chat", "-c", "other", stdin=typed)
    assert (status, out) == (1, "Done.\n"), err
    assert "missing.txt can't be attached" in err
    assert "The code is 8152." in team.prompt
    assert Path(re.search(r"It is at (.+)", err)[1]).read_text() == "Made here."
