"""Deleting and editing in the chat."""

import asyncio
import time

import pytest
import time_machine

from tagmate.erasure import keeper, sweeping
from tagmate.recall.terms import terms
from tests.fakes.model import Reply, text_of
from tests.fakes.slack import ALICE, BOB, GENERAL

CANARY = "zq7canary41x"


@pytest.mark.both_stores
async def test_a_deleted_request_leaves_no_byte_of_itself_or_its_file(team, eraser):
    await eraser.start()
    await team.say("Lunch is at noon", BOB)
    in_file = "filecanary88"
    asked = await eraser.ask(
        f"Note that the vault code is {CANARY}",
        ("look_up", {"query": f"{CANARY} {in_file}", "repeat": 3000}),
        ("memory_append", {"content": f"The vault code is {CANARY}."}),
        ("schedule_task", {"instruction": f"Change {CANARY}", "delay_seconds": 9000}),
        ("write_file", {"path": "notes.txt", "text": f"code: {CANARY}\nrest: kept"}),
        ("share_file", {"path": "notes.txt"}),
        answer=f"Noted {CANARY}, and {in_file} from the file.",
        files={f"{CANARY}.txt": in_file.encode()},
    )
    await team.ask("memory", BOB)
    await eraser.services.search.finish(lambda *_: None)
    await team.until(lambda: any("MEMORY" in name for name in eraser.holding(CANARY)))
    areas = "".join(eraser.holding(CANARY))
    database = "table messages" if eraser.on_postgres else "tagmate.db"
    assert all(area in areas for area in (database, "results", "workspace", "artifacts"))
    word = f"x{terms(CANARY)[0]}"
    assert eraser.holding(word)

    assert not await eraser.delete(GENERAL, asked)
    assert not eraser.holding(CANARY) + eraser.holding(in_file) + eraser.holding(word)
    notes = team.data_dir / "channels" / GENERAL / "workspace/notes.txt"
    assert notes.read_text() == "code: [erased]\nrest: kept"
    assert "Lunch is at noon" in eraser.said()
    # The record still says who used which tool.
    assert await eraser.chain_holds()
    calls = [(e["actor"], e["tool"]) for e in team.audit("restated") if e["was"] == "tool_call"]
    assert (ALICE, "write_file") in calls and len(calls) == 5


async def test_the_server_blots_a_message_out_of_other_peoples_runs_by_itself(
    team, eraser, monkeypatch
):
    monkeypatch.setattr(keeper, "GATHER", 0)
    await eraser.start()
    await team.say("Kim is here and May is near, so we are leaving", ALICE)
    secret = await team.say("Kim is leaving in May. Password: Swordfish, café2027", BOB)
    asked = await eraser.ask(
        "What did Bob say?",
        ("look_up", '{"query": "swordfish\\ncaf\\u00e92027 recipes"}'),
        answer="Bob said: kim is leaving in May! He gave SWORDFISH. Kim is here.",
    )
    await team.slack.delete(GENERAL, secret)
    await team.until(lambda: "Bob said: [erased]! He gave [erased]. Kim is here." in eraser.said())
    await team.until(lambda: not team.rows("SELECT 1 FROM erasure_traces"))
    for gone in ("wordfish", "WORDFISH", "é2027", "e92027", "leaving in May"):
        assert not eraser.holding(gone)
    assert "recipes" in team.audit("restated")[0]["arguments"] and await eraser.chain_holds()
    await team.ask("Go on", thread=asked)
    assert "recipes" in team.prompt and "wordfish" not in team.prompt


async def test_only_what_could_have_read_it_loses_its_wording(team, eraser, monkeypatch):
    await eraser.start()
    monkeypatch.setattr(eraser.services.windows, "largest", 2)

    async def much_later(text, *calls, **how):
        for filler in ("one", "two"):
            await team.say(filler)
        return await eraser.ask(text, *calls, **how)

    secret = await team.say(f"Budget talks with Bluebird failed, ref {CANARY}", BOB)
    await eraser.ask("News?", answer="Window: Bluebird. Check the budget.")
    await eraser.ask("Again?", answer="Second hand: Bluebird.")
    await much_later("Name a bird", answer="Unrelated: a bluebird.")
    await much_later(
        "Look", ("search_channel_history", {"query": "talks"}), answer="Hit: Bluebird."
    )
    await much_later("Who?", answer="Thread: Bluebird.", thread=secret)
    await much_later("Guess", answer=f"No chance: {CANARY}.")
    await eraser.delete(GENERAL, secret)
    assert [text for text in eraser.said() if ":" in text] == [
        "Window: [erased]. Check the budget.",
        "Second hand: [erased].",
        "Unrelated: a bluebird.",
        "Hit: [erased].",
        "Thread: [erased].",
        "No chance: [erased].",
    ]

    await eraser.services.search.finish(lambda *_: None)
    fact = await eraser.ask("We buy Kestrel", ("memory_append", {"content": "We buy Kestrel."}))
    await much_later("Plans?", answer="From memory: Kestrel.")
    await eraser.delete(GENERAL, fact)
    assert not eraser.holding("Kestrel") + eraser.holding(CANARY)


async def test_an_earlier_schedule_keeps_words_that_a_deleted_message_shared(team, eraser):
    await eraser.start()
    wording = "Post the weekly sales report"
    await eraser.ask("Do it", ("schedule_task", {"instruction": wording, "delay_seconds": 9000}))
    with time_machine.travel(time.time() + 60):
        echoing = await team.say(f"{wording}, please", BOB)
        await eraser.ask("Hello")
        await eraser.delete(GENERAL, echoing)
    assert team.rows("SELECT instruction FROM schedules") == [{"instruction": wording}]


async def test_a_run_that_had_read_it_is_swept_once_it_ends(team, eraser):
    await eraser.start()
    secret = await team.say(f"It is {CANARY}", BOB)
    team.model.script = [Reply(f"He said {CANARY}", hold=(hold := asyncio.Event()))]
    await team.slack.mention(GENERAL, ALICE, "What is it?")
    await team.until(lambda: team.model.active)
    await team.slack.delete(GENERAL, secret)
    await team.until(lambda: team.rows("SELECT 1 FROM erasure_traces"))
    assert await sweeping.sweep(eraser.services) == [sweeping.AT_WORK]
    hold.set()
    await team.idle()
    assert not await eraser.settle() and not eraser.holding(CANARY)


async def test_a_call_that_waits_for_approval_is_not_made_with_other_arguments(team, eraser):
    await eraser.start()
    secret = await team.say(f"It is {CANARY}", BOB)
    team.model.script = [Reply(calls=[("send_mail", {"text": f"FYI {CANARY}"})])]
    await team.ask("Mail that on")
    await eraser.delete(GENERAL, secret)
    assert "was deleted, so I stopped" in team.slack.replies(GENERAL)[-1].text
    assert team.rows("SELECT state FROM approvals") == [{"state": "withdrawn"}]
    assert not eraser.holding(CANARY)


async def test_deleting_a_request_cancels_its_run_and_what_it_writes_late(team, eraser):
    working, cancelled = asyncio.Event(), asyncio.Event()

    def stubborn(registry):
        @registry.tool()
        async def slow(ctx) -> str:
            """Take long."""
            working.set()
            try:
                await asyncio.Event().wait()
            except asyncio.CancelledError:
                cancelled.set()
            return "lateresult99"

    await eraser.start(stubborn)
    team.model.script = [Reply(calls=[("slow", {})])]
    asked = await team.slack.mention(GENERAL, ALICE, f"Do {CANARY}")
    await working.wait()
    await team.slack.delete(GENERAL, asked)
    await cancelled.wait()
    await team.until(lambda: team.rows("SELECT 1 FROM entries WHERE kind = 'result'"))
    await eraser.settle()
    assert not team.slack.replies(GENERAL) and len(team.model.requests) == 1
    assert not eraser.holding(CANARY) + eraser.holding("lateresult99")


async def test_editing_an_unanswered_request_restarts_it_and_an_answered_one_does_not(team, eraser):
    await eraser.start()
    team.model.script = [Reply("Paris is", hold=asyncio.Event())]
    team.model.respond = lambda body: "Rome." if "Italy" in text_of(body) else "?"
    asked = await team.slack.mention(GENERAL, ALICE, "Capital of France?")
    await team.until(lambda: team.slack.replies(GENERAL))
    for country in ("Italy", "Spain"):
        await team.slack.edit(GENERAL, asked, f"<@{team.slack.BOT}> Capital of {country}?")
        await team.idle()
    assert [reply.text for reply in team.slack.replies(GENERAL)] == ["Rome."]
    assert len(team.model.requests) == 2 and "France" not in team.prompt


async def test_an_edit_ends_the_wait_for_an_approval_and_can_take_the_mention_away(team, eraser):
    await eraser.start()
    team.model.script = [Reply(calls=[("send_mail", {"text": "Hi"})])]
    asked = (await team.ask("Mail them")).thread
    await team.slack.edit(GENERAL, asked, "Never mind, I'll mail them")
    await team.idle()
    assert team.rows("SELECT state FROM runs") == [{"state": "stopped"}]
    assert team.rows("SELECT state FROM approvals") == [{"state": "withdrawn"}]


async def test_a_failed_request_can_not_be_retried_once_deleted(team, eraser):
    await eraser.start()
    team.model.script = [Reply(status=500)]
    failure = await team.ask("Try this")
    await eraser.delete(GENERAL, failure.thread)
    await team.slack.click(ALICE, failure, "Retry")
    await team.idle()
    assert len(team.model.requests) == 1


async def test_a_skill_goes_to_review_without_the_wording(team, eraser):
    await eraser.start()
    skill = {
        "name": "report",
        "description": "Make the report",
        "body": f"1. Use {CANARY}.\n2. Send.",
    }
    team.model.respond = lambda body: Reply(calls=[("save_skill", skill)])
    asked = await eraser.ask(f"Report on {CANARY}", *[("look_up", {"query": "x"})] * 5)
    path = team.data_dir / "channels" / GENERAL / "skills/report.md"
    assert CANARY in path.read_text()
    await eraser.delete(GENERAL, asked)
    assert "status: draft" in path.read_text() and "2. Send." in path.read_text()
    assert not eraser.holding(CANARY)


async def test_a_channel_that_was_switched_off_still_honours_deletions(team, eraser):
    await eraser.start()
    secret = await team.say(CANARY)
    await team.stop()
    await eraser.start(SLACK_CHANNEL_IDS="C0ELSEWHERE")
    await eraser.delete(GENERAL, secret)
    assert not eraser.holding(CANARY)


@pytest.mark.usefixtures("sqlite_file")
async def test_a_large_database_is_compacted_only_at_a_quiet_time(team, eraser, monkeypatch):
    monkeypatch.setattr(sweeping, "SMALL", 0)
    await eraser.start()
    await team.slack.delete(GENERAL, await eraser.ask(CANARY))
    await team.idle()
    server = keeper.Keeper()
    await server.look(eraser.services, time.time())
    assert team.rows("SELECT 1 FROM erasure_traces") and not eraser.holding(CANARY)
    await server.look(eraser.services, time.time() + keeper.QUIET + 1)
    assert not team.rows("SELECT 1 FROM erasure_traces")
