"""Servers that die or hang, and a Tagmate that is killed."""

import asyncio
import os
import signal
import sys

import pytest

from tagmate.tools.connectors import link
from tests.fakes.model import Reply
from tests.fakes.slack import ALICE, GENERAL, RANDOM
from tests.tools.connectors.rig import Desk, approve, connected, define, is_running, use

SDK_LEDGER = '''
from mcp.server import MCPServer

server = MCPServer("ledger")

@server.tool()
def book(entry: str) -> str:
    """Write to the ledger."""
    with open("ledger", "a") as ledger:
        ledger.write(entry + "\\n")
    return "booked"

server.run()
'''


async def told(team, words):
    """Ask until the model is told this of the connectors."""
    async with asyncio.timeout(30):
        while await team.ask("hi") and words not in team.prompt:
            await asyncio.sleep(0.1)


@pytest.mark.parametrize(
    ("fault", "said"), [("hang", "it is still starting"), ("crash", "it exited")]
)
async def test_a_broken_server_is_named_and_comes_back(team, desk, monkeypatch, fault, said):
    monkeypatch.setattr(link, "HOLD_SECONDS", 0.2)
    other = Desk(team.home / "other")
    (desk.folder / fault).touch()
    define(team, desk.entry(), other.entry(name="other"))
    await team.start()
    await told(team, f"- desk: {said}")
    assert f"`desk`: on, but unavailable: {said}" in (await team.ask("mcp")).text
    (desk.folder / fault).unlink()
    await connected(team)
    assert await use(team, "mcp__desk__lookup", {"text": "a"}) == "lookup did a"
    assert "- desk:" not in team.prompt


async def test_a_server_that_exits_on_the_newer_protocol_is_never_called_unavailable(team, desk):
    (desk.folder / "picky").touch()
    define(team, desk.entry())
    assert (await team.cli("mcp", "list"))[1].endswith("\t4 tools\n") and len(desk.pids) == 2


async def test_each_cause_is_named_without_an_address(team, desk, port):
    define(
        team,
        {"name": "shut", "url": f"{port.url}/mcp"},
        {"name": "typo", "command": "no-such-server --stdio"},
        desk.entry(name="unset", env={"A": "${NOT_THERE}"}),
    )
    await team.start()
    await told(team, "- shut: it can't be reached")
    await told(team, "- typo: its command was not found (its arguments go in args)")
    await told(team, "- unset: the variable NOT_THERE is not set")
    assert "127.0.0.1" not in team.prompt


async def test_a_write_that_loses_its_answer_is_not_repeated(team, desk):
    define(team, desk.entry(), tools={"mcp__desk__book": "allow"})
    await team.start()
    await connected(team)
    assert "outcome is unknown" in await use(team, "book", {"text": "die"})
    assert await use(team, "book", {"text": "next"}) == "book did next"
    assert desk.ledger == ["die", "next"]


async def test_a_call_has_a_time_limit_and_a_stuck_server_is_replaced(team, desk, monkeypatch):
    monkeypatch.setattr("tagmate.tools.connectors.session._ANSWER_SECONDS", 1)
    define(team, desk.entry(timeout_seconds=1))
    await team.start()
    await connected(team)
    [*_, stuck] = desk.pids
    assert "did not answer in 1 seconds" in await use(team, "lookup", {"text": "stall"})
    await team.until(lambda: desk.pids[-1] != stuck)
    await connected(team)
    assert await use(team, "lookup", {"text": "a"}) == "lookup did a" and not is_running(stuck)


async def test_a_call_does_not_wait_long_for_a_restart_that_hangs(team, desk, monkeypatch):
    monkeypatch.setattr(link, "PATIENCE", 0.1)
    define(team, desk.entry())
    await team.start()
    await connected(team)
    (desk.folder / "hang").touch()
    os.kill(desk.pids[-1], signal.SIGKILL)
    assert "desk is unavailable" in await use(team, "lookup")
    assert "- desk: it doesn't answer" in team.prompt


async def test_a_frozen_server_is_sent_no_call_and_is_replaced(team, desk, monkeypatch):
    define(team, desk.entry(), tools={"mcp__desk__book": "allow"})
    await team.start()
    await connected(team)
    [frozen] = desk.pids
    os.kill(frozen, signal.SIGSTOP)
    with monkeypatch.context() as patch:
        patch.setattr("tagmate.tools.connectors.session._PULSE_SECONDS", 0.2)
        assert "doesn't answer. Nothing was changed" in await use(team, "book", {"text": "a"})
    await connected(team)
    await use(team, "book", {"text": "b"})
    assert desk.ledger == ["b"]
    await team.until(lambda: not is_running(frozen))


async def test_an_idle_server_is_stopped_and_starts_again(team, desk, monkeypatch):
    define(team, desk.entry())
    await team.start()
    with monkeypatch.context() as patch:
        patch.setattr(link, "CHECK_SECONDS", 0.1)
        await connected(team)
        patch.setattr(link, "IDLE_SECONDS", 0)
        await team.until(lambda: not any(map(is_running, desk.pids)))
    assert await use(team, "lookup", {"text": "a"}) == "lookup did a"


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
async def test_no_child_outlives_tagmate(team, desk, how):
    hung = Desk(team.home / "hung")
    (hung.folder / "hang").touch()
    define(team, desk.entry())
    define(team, hung.entry(), folder=RANDOM)
    await team.spawn()
    await team.slack.mention(RANDOM, ALICE, "mcp")
    await connected(team)
    await use(team, "lookup", {"text": "fork"})
    pids = desk.pids + hung.pids
    assert len(pids) == 3 and all(map(is_running, pids))
    await team.kill(how)
    await team.until(lambda: not any(map(is_running, pids)))
    assert "Traceback" not in team.log


async def test_a_write_that_is_approved_after_a_kill_happens_once(team, desk):
    server = {"command": sys.executable, "args": ["-c", SDK_LEDGER], "cwd": str(desk.folder)}
    define(team, server | {"name": "accounts"})
    await team.spawn()
    await connected(team)
    team.model.script = [Reply(calls=[("book", {"entry": "rent"})]), "Booked."]
    notice = await team.ask("book the rent")
    await team.kill()
    await team.spawn()
    assert not desk.ledger
    await team.slack.click(ALICE, notice, "Review")
    await approve(team)
    assert desk.ledger == ["rent"] and team.results == ["booked"]
    assert team.slack.replies(GENERAL)[-1].text == "Booked."


async def test_the_sdk_is_not_imported_without_a_server(team):
    await team.spawn(PYTHONPROFILEIMPORTTIME=1)
    assert (await team.ask("hi")).text == "Done."
    assert "no connectors" in (await team.ask("mcp")).text
    imported = {line.rpartition("|")[2].strip().split(".")[0] for line in team.log.splitlines()}
    assert "sqlalchemy" in imported and not {"mcp", "ddgs", "trafilatura"} & imported


async def test_requests_that_wait_together_for_a_start_all_get_its_tools(team, desk, monkeypatch):
    monkeypatch.setattr(link, "HOLD_SECONDS", 60)
    (desk.folder / "hang").touch()
    define(team, desk.entry())
    await team.start()
    for _ in range(3):
        await team.slack.mention(GENERAL, ALICE, "hi")
    await team.until(lambda: len(team.slack.replies(GENERAL)) == 3, 60)  # Each has its draft.
    (desk.folder / "hang").unlink()
    await team.idle()
    assert ["mcp__desk__book" in str(body["tools"]) for body in team.model.requests] == [True] * 3
