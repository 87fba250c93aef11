import asyncio
import csv
import io

import pytest
from sqlalchemy import update

from tagmate.core.chat import Role
from tagmate.governance import audit, audit_search
from tagmate.store import schema
from tagmate.store.database import Tx
from tests.fakes.model import Reply
from tests.fakes.slack import ADMIN, ALICE, BOB, GENERAL, PRIVATE, RANDOM
from tests.web.console.administering import API, ASK_FIRST, HOSTILE, POST, did, got, refused


@pytest.mark.both_stores
async def test_runs_are_grouped_summarised_and_opened_for_their_steps_and_context(team, operator):
    team.write(GENERAL, "CHANNEL.md", "Answer like a pirate.")
    await team.say("The printer is on floor two.", BOB)
    team.model.script = [Reply(calls=[("search_channel_history", {"query": "printer"})]), HOSTILE]
    first = await team.ask(f"Where is the printer? {HOSTILE}", files={"plan.txt": b"Floors"})
    await team.ask("Another matter", BOB, RANDOM)
    await team.ask("And the scanner?", thread=first.thread)

    team.model.script = ["1: Found the printer"]
    listed = await operator.read("/activity")
    assert listed.index("Where is") < listed.index("And the scanner") < listed.index("Another")
    assert "plan.txt" in listed
    await team.until(lambda: team.rows("SELECT 1 FROM run_summaries WHERE text IS NOT NULL"))
    assert "Found the printer Alice gpt-4o" in await operator.read("/activity")
    assert "Another matter" not in await operator.read(f"/activity?channel={GENERAL}")
    assert "Run summary" in await operator.read("/activity?show=all")
    newest = await got(operator, "/runs", limit=2)
    older = await got(operator, "/runs", limit=2, before=newest["next"])
    assert [run["id"] for run in newest["runs"] + older["runs"]] == [3, 2, 1]
    assert older["next"] is None

    steps = await operator.read("/activity/1")
    assert 'Tool call search_channel_history allowed {"query": "printer"}' in steps
    assert f"Answered {HOSTILE}" in steps
    seen = await got(operator, "/runs/1/context")
    assert "like a pirate" in seen["standing"]
    assert "floor two" in seen["window"][0]
    assert "scanner" not in str(seen["conversation"])
    assert "Where is the printer?" in str((await got(operator, "/runs/3/context"))["conversation"])
    await did(operator, f"/channels/{GENERAL}/instructions", text="Be plain.")
    assert "Some of it has changed since" in await operator.read("/activity/1/context")
    for path in ("/activity", "/activity/1", "/activity/1/context", "/audit"):
        assert HOSTILE not in await operator.page(path)
    await operator.page("/activity/99", 404)
    await operator.page(f"/activity/{10**30}", 422)


async def test_a_failure_is_retried_once_and_a_run_is_stopped(site, team, operator):
    admin = await site.from_slack(ADMIN)
    for visitor, in_name_of in ((operator, ALICE), (admin, ADMIN)):
        team.model.script = [Reply(status=400), "It works now."]
        failure = await team.ask("Try this")
        [run] = (await got(visitor, "/runs", show="failed", limit=1))["runs"]
        assert "Report to share" in await visitor.read(f"/activity/{run['id']}")
        again = await did(visitor, f"/runs/{run['id']}/retry")
        await team.idle()
        assert team.slack.replies(GENERAL, failure.thread)[-1].text == "It works now."
        assert (await got(visitor, again.replace("activity", "runs")))["run"][
            "person"
        ] == in_name_of
        assert "only once" in await refused(visitor, f"/runs/{run['id']}/retry", 400)
    assert [row["actor"] for row in team.audit("run_retried")] == ["olive", ADMIN]

    team.model.script = [Reply("Thinking", hold=asyncio.Event())]
    await team.slack.mention(GENERAL, ALICE, "Take your time")
    await team.until(lambda: team.model.active)
    [run] = (await got(admin, "/runs", show="unfinished"))["runs"]
    assert 'data-live="runs"' in await admin.page(f"/activity/{run['id']}")
    await did(admin, f"/runs/{run['id']}/stop")
    await team.until(lambda: not team.model.active)
    assert "already ended" in await refused(admin, f"/runs/{run['id']}/stop", 400)


async def test_a_private_channel_shows_its_words_only_when_opened_on_the_record(
    site, team, operator
):
    team.write(PRIVATE, "tools.toml", f'{ASK_FIRST}[approvals]\napprovers = ["olive"]')
    team.model.script = [Reply(calls=[("post_to_channel", {"text": "The zebra merger"})])]
    await team.ask("Announce the zebra merger", ALICE, PRIVATE, files={"zebra.txt": b"Terms"})
    lists = "/activity", "/approvals", "/audit", "/audit/export", "/audit/export?format=json"
    for path in (*lists, f"{API}/runs", f"{API}/approvals", f"{API}/audit"):
        assert "zebra" not in await operator.page(path), path
    assert (await got(operator, "/audit", q="zebra"))["entries"] == []
    [call] = (await got(operator, "/approvals"))["calls"]
    assert "members" in await refused(operator, f"/approvals/{call['key']}", 403, choice="once")
    assert not team.audit("private_opened")

    local_admin = await site.as_local(Role.ADMIN)
    assert (await got(local_admin, "/runs"))["runs"] == []
    assert (await got(local_admin, "/audit"))["entries"] == []
    assert await got(local_admin, "/usage") == []
    await local_admin.page("/activity/1", 404)
    await local_admin.page(f"/audit?channel={PRIVATE}", 404)
    await local_admin.page("/audit?person=Alice", 400)

    opening = ("/activity/1", f"/audit?channel={PRIVATE}&q=zebra", f"/activity?channel={PRIVATE}")
    for path in opening:
        words = await operator.read(path)
        assert "zebra merger" in words
        assert "That you opened it is in the audit record" in words
    for tab in ("instructions", "memory", "memory/history", "skills", "schedules", "ambient"):
        assert "That you opened it" in await operator.read(f"/channels/{PRIVATE}/{tab}")
    assert [row["actor"] for row in team.audit("private_opened")] == ["olive"]


async def test_approvals_are_decided_by_whoever_may_in_chat_and_limits_granted(
    site, team, operator
):
    assert "Nothing is waiting" in await operator.read("/approvals")
    team.write(GENERAL, "tools.toml", ASK_FIRST)
    team.write(RANDOM, "BUDGET.md", "max_tokens_per_day = 10")
    team.model.script = [POST, "Posted."]
    asked = await team.ask("Post lunch", ADMIN)
    waiting = await team.ask("Hello", BOB, RANDOM)
    [call] = (await got(operator, "/approvals"))["calls"]
    assert "Lunch at one" in call["arguments"]
    assert "Allow once" not in await operator.read("/approvals")
    assert "not yours" in await refused(operator, f"/approvals/{call['key']}", 403, choice="once")
    member = await site.as_local()
    assert await got(member, "/approvals") == {"calls": [], "at_limit": []}
    await refused(member, f"/approvals/{call['key']}", 404, choice="once")

    admin = await site.from_slack(ADMIN)
    words = await admin.read("/approvals")
    assert "Allow once" in words
    assert "At the limit of 10 tokens a day" in words
    await did(admin, f"/approvals/{call['key']}", choice="once")
    await team.idle()
    assert team.slack.replies(GENERAL, asked.thread)[-1].text == "Posted."
    await refused(admin, f"/approvals/{call['key']}", 404, choice="deny")
    await did(operator, f"/channels/{RANDOM}/runs/2/grant")
    await team.idle()
    assert team.slack.replies(RANDOM, waiting.thread)[-1].text == "Done."


@pytest.mark.both_stores
async def test_spend_is_charted_against_its_limits_and_the_record_is_exported(team, operator):
    assert "Nothing spent" in await operator.read("/spend")
    team.write(GENERAL, "BUDGET.md", "max_usd_per_day = 2")
    team.model.script = [Reply("A", usage=(400_000, 0)), Reply("B", usage=(200_000, 0))]
    await team.ask("One")
    await team.ask("Two", BOB, RANDOM)
    expected = {"channel": "#general: $1.00", "person": "Bob: $0.50", "kind": "Mention: $1.50"}
    for by, piece in (expected | {"model": "openai/gpt-4o: $1.50"}).items():
        assert piece in await operator.read(f"/spend?by={by}")
    words = await operator.read(f"/spend?channel={GENERAL}&days=7")
    assert "Daily limit, $2.00" in words
    assert "50% $1.00 of $2.00 a day" in words
    assert "#random: 200k" in await operator.read("/spend?unit=tokens&days=1")
    spent = list(csv.DictReader(io.StringIO(await operator.page("/spend/export?by=person"))))
    assert [(row["person_name"], row["usd"]) for row in spent] == [("Alice", "1.0"), ("Bob", "0.5")]
    assert [row["tokens"] for row in await got(operator, "/usage", by="day")] == [600_000]

    done = (await got(operator, "/audit", action="run", person="bob", since="today"))["entries"]
    assert [(entry["action"], entry["channel"]) for entry in done] == [("run_done", RANDOM)]
    assert "no clear time" in await operator.read("/audit?since=soon", 400)
    exported = list(csv.DictReader(io.StringIO(await operator.page("/audit/export"))))
    as_json = await got(operator, "/audit/export", format="json")
    assert [int(row["id"]) for row in exported] == list(range(1, len(exported) + 1))
    assert [row["hash"] for row in exported] == [row["hash"] for row in as_json[: len(exported)]]
    assert await got(operator, "/audit/export", format="json", q="absent") == []
    assert len(team.audit("audit_exported")) == 3
    aged = update(schema.audit).where(schema.audit.c.id.in_([1, 2, 4])).values(at=1)
    await did(operator, "/audit/verify")
    await team.app.services.db.write(Tx.run, aged)  # As when a clock was put back.
    lately = await got(operator, "/audit/export", format="json", since="1d")
    assert [row["id"] for row in lately[:3]] == [3, 5, 6]
    assert await got(operator, "/audit/export", format="json", since="2999-01-01") == []


async def test_a_search_for_text_goes_back_in_stretches_and_misses_nothing(team):
    await team.start()
    db = team.app.services.db

    def fill(tx):
        for n in range(40):
            audit.record(tx, "note", "test", None, None, text="needle" * (n % 7 == 0))

    await db.write(fill)
    query = audit_search.Query(text="needle")
    for limit, effort in ((1, 5), (2, 8), (50, 1), (3, 100)):
        found, before = await db.read(audit_search.search_some, query, limit, None, effort)
        while before:
            more, before = await db.read(audit_search.search_some, query, limit, before, effort)
            found += more
        assert found == await db.read(audit_search.search, query)
        assert len(found) == 6


async def test_health_runs_the_checks_of_doctor(team, operator):
    assert "Slack Connected." in await operator.read("/health")
    assert not team.model.requests
    team.write(RANDOM, "tools.toml", "[tool]")
    await did(operator, "/health/check")
    while (await got(operator, "/health"))["doctor"]["running"]:
        await asyncio.sleep(0.05)
    words = await operator.read("/health")
    assert "openai/gpt-4o answers." in words
    assert "Did you mean [tools]?" in words
