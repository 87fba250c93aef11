"""Nothing is lost, and nothing is done twice, when the process or its socket dies."""

import asyncio
import random
import signal

import pytest

from tests.fakes.model import Reply
from tests.fakes.slack import ALICE, BOB, DM, GENERAL, RANDOM
from tests.harness import echo_request

LEDGER = '''
import asyncio, os
from pathlib import Path

def register(registry):
    @registry.tool()
    async def book(ctx, entry: str, hang: bool = False):
        """Writes to the ledger."""
        with Path(os.environ["HOME"], "ledger").open("a") as ledger:
            ledger.write(entry + "\\n")
        await asyncio.sleep(600 * hang)
        return "booked"
'''


@pytest.fixture
def ledger(team):
    """Installs a plugin whose side effects outlive the process. Gives a way to read them."""
    info = team.home / "site" / "ledger-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: ledger\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[tagmate.plugins]\nledger = ledger:register\n")
    (info.parent / "ledger.py").write_text(LEDGER)
    team.env["PYTHONPATH"] = str(info.parent)
    (team.home / "ledger").touch()
    return lambda: (team.home / "ledger").read_text().split()


def book(entry, **more):
    return ("book", {"entry": entry, **more})


def answers(team, channel=GENERAL):
    return [reply.text for reply in team.slack.replies(channel) if reply.footer]


async def test_finished_tools_are_not_run_again_and_an_unfinished_one_is_unknown(team, ledger):
    await team.spawn()
    team.model.script = [Reply(calls=[book("a"), book("b", hang=True), book("c")]), "Booked."]
    await team.slack.mention(GENERAL, ALICE, "book them")
    await team.until(lambda: ledger() == ["a", "b"] and team.slack.replies(GENERAL))
    await team.kill()
    await team.spawn()
    await team.idle()
    assert ledger() == ["a", "b", "c"]
    assert team.results[::2] == ["booked"] * 2 and "outcome is unknown" in team.results[1]
    assert [reply.text for reply in team.slack.replies(GENERAL)] == ["Booked."]


async def test_an_approval_survives_a_kill(team, ledger):
    team.write(GENERAL, "tools.toml", '[tools]\nbook = "ask"')
    await team.spawn()
    team.model.script = [Reply(calls=[book("a")]), "Booked."]
    notice = await team.ask("book it")
    await team.kill()
    await team.spawn()
    await team.slack.click(ALICE, notice, "Review")
    prompt = (await team.until(lambda: team.slack.ephemerals(ALICE)))[-1]
    await team.slack.click(ALICE, prompt, "Allow once")
    await team.idle()
    assert ledger() == ["a"] and answers(team) == ["Booked."]


async def test_a_kill_between_posting_and_noting_it_repeats_nothing(team):
    await team.spawn()
    fault = team.slack.fail("chat.postMessage", "hang", after=True)
    await team.slack.mention(GENERAL, ALICE, "hi")
    await team.until(lambda: fault.hits)
    await team.kill()
    await team.spawn()
    await team.idle()
    assert [reply.text for reply in team.slack.replies(GENERAL)] == ["Done."]


@pytest.mark.slack(agents=True)
async def test_kills_at_random_moments(team, ledger):
    dice, asked = random.Random(11), {}

    def respond(body):
        answer = echo_request(body)
        if body["messages"][-1]["role"] != "tool":
            return Reply(calls=[book(answer)], delay=dice.random())
        return Reply(f"This took a while, but here it is: {answer}", delay=dice.random() * 2)

    async def mention():
        channel, number = dice.choice([GENERAL, RANDOM]), len(asked)
        asked[channel, await team.slack.mention(channel, ALICE, f"REQ-{number}")] = number

    team.model.respond = respond
    for _ in range(4):
        await team.spawn()
        for _ in range(6):
            await mention()
            await asyncio.sleep(dice.random() * 0.9)
        await team.kill()
        await mention()
    await team.spawn()
    await team.until(lambda: len(answers(team) + answers(team, RANDOM)) >= len(asked), 60)
    await team.idle()
    found = [
        (r.channel, r.thread, r.text) for c in (GENERAL, RANDOM) for r in team.slack.replies(c)
    ]
    expected = [(*at, f"This took a while, but here it is: ANS-{n}") for at, n in asked.items()]
    assert sorted(found) == sorted(expected)
    assert len(ledger()) == len(set(ledger()))
    assert not team.rows("SELECT * FROM spend WHERE held != 0")


async def test_sigterm_lets_a_run_finish_and_a_second_server_is_refused(team):
    await team.spawn(TAGMATE_DRAIN_SECONDS=30)
    hold = asyncio.Event()
    team.model.script = [Reply("Finished.", hold=hold)]
    await team.slack.mention(GENERAL, ALICE, "hi")
    status, _, error = await team.cli("serve")
    assert status != 0 and "already serving" in error
    await team.until(lambda: team.model.active)
    team.process.send_signal(signal.SIGTERM)
    await team.until(lambda: not team.slack.connected)
    hold.set()
    assert await team.process.wait() == 0
    assert answers(team) == ["Finished."]


async def test_what_happened_while_it_was_down_is_caught_up(team):
    await team.slack.mention(GENERAL, ALICE, "REQ-0, from before the first start")
    await team.start()
    team.model.respond = echo_request
    thread = (await team.ask("REQ-1")).thread
    await team.stop()
    await team.slack.say(GENERAL, BOB, "REQ-2", thread=thread)
    await team.slack.mention(RANDOM, BOB, "REQ-3")
    await team.slack.say(DM, ALICE, "REQ-4")
    await team.start()
    await team.until(lambda: len(team.model.requests) == 4)
    await team.idle()
    assert [answers(team, c) for c in (GENERAL, RANDOM, DM)] == [
        ["ANS-1", "ANS-2"],
        ["ANS-3"],
        ["ANS-4"],
    ]


async def test_a_mention_that_is_too_old_is_only_stored(team):
    await team.start()
    await team.stop()
    await team.slack.mention(GENERAL, ALICE, "stale")
    await team.start(TAGMATE_CATCH_UP_HOURS=1e-9)
    await team.until(lambda: team.rows("SELECT 1 FROM messages WHERE text LIKE '%stale'"))
    assert not team.rows("SELECT 1 FROM runs WHERE kind = 'mention'")


async def test_a_failed_catch_up_is_still_owed_after_newer_messages_and_a_restart(team):
    await team.start()
    await team.stop()
    await team.slack.mention(GENERAL, ALICE, "REQ-1")
    team.model.respond = echo_request
    fault = team.slack.fail("conversations.history", 500, times=None)
    await team.start()
    await team.ask("REQ-2")
    await team.stop()
    fault.release()
    await team.start()
    await team.until(lambda: sorted(answers(team)) == ["ANS-1", "ANS-2"])


async def test_a_mention_during_a_reconnection_is_answered(team):
    await team.start()
    fault = team.slack.fail("apps.connections.open", "hang")
    await team.slack.drop_socket()
    await team.until(lambda: fault.hits)
    await team.slack.mention(GENERAL, ALICE, "hi")
    fault.release()
    await team.until(lambda: answers(team) == ["Done."])
