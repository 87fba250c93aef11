import asyncio
import contextlib
import json
import os
import pty
import signal
from asyncio.subprocess import PIPE

from tests.fakes.model import Reply

POST = Reply("Let me post that.", calls=[("post_to_channel", {"text": "Lunch at one"})], delay=0.3)
NO_MODEL = {"LLM_MODEL": "", "OPENAI_API_KEY": "", "OPENAI_BASE_URL": ""}


@contextlib.asynccontextmanager
async def terminal(team, *args):
    """The command at a terminal. Gives the process, a way to type, and a wait for some text."""
    ours, theirs = pty.openpty()
    process = await team._child(*args, stdin=theirs, stdout=theirs, stderr=theirs)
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
    asking = await team._child("ask", "Hello", stdin=asyncio.subprocess.DEVNULL, stdout=PIPE)
    await team.until(lambda: team.model.active, 60)
    team.process.send_signal(signal.SIGTERM)
    await team.until(lambda: not (team.data_dir / "server.json").exists())
    hold.set()
    assert (await asking.communicate())[0] == b"Just in time.\n"
    assert (asking.returncode, await team.process.wait()) == (0, 0)
    assert f"DATA_DIR is {team.data_dir}" in team.log


async def test_a_chat_streams_stops_retries_and_approves_in_one_thread(team):
    team.env |= {"SLACK_BOT_TOKEN": "", "SLACK_APP_TOKEN": ""}
    rules = '[tools]\npost_to_channel = "ask"\n[approvals]\nrequester = false'
    team.write("local-general", "tools.toml", rules)
    endless = Reply("Once upon a time there was", hold=asyncio.Event())
    team.model.script = [endless, Reply(status=401), POST, "It is posted."]
    async with terminal(team) as (process, type_, expect):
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
    assert [r["state"] for r in team.rows("SELECT state FROM runs")] == [
        "stopped",
        "failed",
        "done",
    ]
    assert "Tell a story" in team.prompt


async def test_a_channel_name_cannot_leave_the_folder(team):
    status, out, err = await team.cli("ask", "--channel", "../x", "Hello")
    assert (status, out) == (1, "")
    assert err.startswith("'../x' can't name a local channel.")
