import asyncio
import csv
import io
import random
import re
import sqlite3
import time
from contextlib import closing

import pytest

from tagmate.core.errors import PlatformError, TagmateError
from tagmate.governance import audit
from tagmate.governance.export import csv_lines
from tagmate.governance.filters import iso, parse_span
from tagmate.store import schema
from tagmate.store.database import Database, reading
from tagmate.store.migrate import migrate
from tests.fakes.model import Reply, text_of
from tests.fakes.slack import ADMIN, ALICE, BOB, GENERAL, RANDOM
from tests.governance.commandline import as_json, tagmate
from tests.harness import API_KEY


def files(registry):
    @registry.tool()
    async def export(ctx, name: str) -> str:
        """Share a file."""
        await ctx.share_file(name, b"1,2")
        return "Shared it."

    @registry.command("try .*", "", "")
    async def fail(ctx):
        raise PlatformError(
            f"Key {API_KEY} of dana@example.com is wrong for https://llm.corp/v1 in "
            f"/home/dana/{GENERAL}, says Alice in #general."
        )


@pytest.fixture
async def worked(team):
    """Three runs: one with a tool and a file, a trivial one, and one that fails."""
    await team.start([files])
    team.model.script = [
        Reply(calls=[("export", {"name": 'Q3 "plan".csv'})], usage=(1000, 100)),
        Reply("Here is the merger plan.", usage=(2000, 200)),
        Reply("Hello.", usage=(400, 40)),
    ]
    await team.ask("export the\nmerger plan")
    await team.ask("hi", BOB, RANDOM)
    await team.ask("try the merger again")
    return team


@pytest.mark.both_stores
async def test_usage_adds_up_by_every_group(worked):
    for by in ("channel", "person", "model", "day", "month", "kind", "day,person"):
        found = await as_json(worked, "usage", "--by", by)
        assert sum(row["tokens"] for row in found) == 3740, by
        assert sum(row["usd"] for row in found) == pytest.approx(3400 * 2.5e-6 + 340 * 1e-5)
    [bob] = await as_json(worked, "usage", "--by", "person", "-c", "#random", "-p", "@bob")
    assert (bob["person"], bob["person_name"], bob["requests"]) == (BOB, "Bob", 1)
    assert await as_json(worked, "usage", "--until", "yesterday") == []
    assert await as_json(worked, "usage", "--model", "%") == []
    rows = list(csv.DictReader(io.StringIO((await tagmate(worked, "usage", "--csv")).stdout)))
    assert [(row["channel"], row["usd"]) for row in rows] == [
        (GENERAL, "0.0105"),
        (RANDOM, "0.0014"),
    ]
    table = (await tagmate(worked, "usage")).stdout
    assert table.splitlines()[-1].split() == ["Total", "3", "3,400", "0", "340", "$0.012"]
    for words, why in (
        (("--by", "colour"), "Choose from"),
        (("--since", "01/02/2027"), "no clear time"),
        (("--since", "today", "--until", "7d"), "must come after"),
        (("-p", "nobody"), "Nobody on the record"),
        (("--json", "--csv"), "Choose --json or --csv"),
    ):
        with pytest.raises(TagmateError, match=why):
            await tagmate(worked, "usage", *words)


@pytest.mark.both_stores
async def test_the_audit_record_is_filtered_exported_and_verified(worked):
    [call] = await as_json(worked, "audit", "--search", 'q3 "PLAN"')
    assert (call["action"], call["actor_name"], call["channel"]) == ("tool_call", "Alice", GENERAL)
    assert call["thread"] and call["detail"]["tool"] == "export"
    ends = await as_json(worked, "audit", "-a", "run", "-p", f"slack:{ALICE}", "--since", "1h")
    assert [entry["action"] for entry in ends] == ["run_done", "run_failed"]
    assert [e["actor"] for e in await as_json(worked, "audit", "-c", RANDOM)] == [BOB]
    assert await as_json(worked, "audit", "-n", "1") == ends[-1:]
    exported = (await tagmate(worked, "audit", "--csv")).stdout
    assert len(list(csv.reader(io.StringIO(exported)))) == ends[-1]["id"] + 1
    assert API_KEY not in exported and "file_shared" in (await tagmate(worked, "audit")).stdout
    with pytest.raises(TagmateError, match=r"On the record: .*tool_call"):
        await tagmate(worked, "audit", "-a", "tools")
    head = (await tagmate(worked, "audit", "head")).stdout
    assert head == f"{ends[-1]['id']}:{ends[-1]['hash']}\n"
    assert "is intact" in (await tagmate(worked, "audit", "verify", "--head", head)).stderr
    await worked.app.services.db.write(lambda tx: tx.run(schema.audit.update().values(actor=BOB)))
    with pytest.raises(TagmateError, match="NOT intact"):
        await tagmate(worked, "audit", "verify")


@pytest.mark.both_stores
async def test_logs_list_runs_and_summarise_only_those_that_are_not_trivial(worked):
    worked.model.respond = lambda body: "3:\n1: Exported the plan\n7: Not asked for"
    first, second, third = await as_json(worked, "logs")
    assert (first["summary"], first["summarised"]) == ("export the merger plan", False)
    assert (first["model"], first["tokens"]) == ("openai/gpt-4o", 3300)
    assert first["files_shared"] == ["Q3 _plan_.csv"]
    await worked.until(lambda: worked.rows("SELECT * FROM run_summaries WHERE text != ''"))
    await worked.idle()
    assert len(worked.model.requests) == 4 and text_of(worked.model.requests[-1]).count("{") == 1
    assert "Exported the plan" in (await tagmate(worked, "logs", "-c", GENERAL)).stdout
    assert await as_json(worked, "logs", "-c", RANDOM) == [second]
    assert await as_json(worked, "logs", "--failed") == [third]
    assert len(await as_json(worked, "usage", "--kind", "run_summary")) == 1
    steps = (await as_json(worked, "logs", "1"))["steps"]
    kinds = ["model", "tool_call", "file_shared", "tool_result", "model", "run_done"]
    assert [step["what"] for step in steps] == kinds
    assert steps[3]["detail"]["result"] == "Shared it."

    assert "Report to share" in (await tagmate(worked, "logs", "3")).stdout
    report = (await tagmate(worked, "logs", "3", "--report")).stdout
    assert "is wrong for [address] in [path], says [person] in #[channel]." in report
    assert not re.search(f"{API_KEY}|dana|llm.corp|Alice|{ALICE}|{GENERAL}|merger", report)

    [asked] = worked.rows("SELECT key FROM messages WHERE text LIKE '%export the%'")
    await worked.slack.delete(GENERAL, asked["key"])
    await worked.idle()
    assert not re.search("(?i)plan", (await tagmate(worked, "logs", "1")).stdout)


async def test_a_fault_of_our_own_is_reported_by_its_place_and_not_its_words(team):
    def broken(registry):
        @registry.command("boom", "", "")
        async def boom(ctx):
            raise KeyError("merger")

    await team.start([broken])
    await team.ask("boom")
    report = (await tagmate(team, "logs", "1", "--report")).stdout
    assert "error=KeyError" in report and " boom\n" in report and "merger" not in report


async def test_edits_of_files_and_settings_are_recorded_without_their_secrets(team):
    team.write(GENERAL, "CHANNEL.md", "Be kind.\nBe brief.")
    await team.start()
    await team.ask("settings")
    team.write(GENERAL, "CHANNEL.md", "Be kind.\r\nBe rude.")
    server = 'name = "crm"\nurl = "https://u:pw1@crm.example/s3cret"\nheaders = {X = "hunter2"}'
    team.write("C0ELSEWHERE", "tools.toml", f'[tools]\nget_key = "deny"\n[[mcp_server]]\n{server}')
    await team.ask("effort high", ADMIN)
    await team.stop()
    (team.data_dir / "channels" / GENERAL / "CHANNEL.md").unlink()
    await team.start(TAGMATE_ADMINS=BOB)
    await team.until(lambda: len(team.audit("file_edit")) == 6)
    found = {
        (e["file"].rpartition("/")[2], e["change"], e["diff"]) for e in team.audit("file_edit")
    }
    assert found == {
        ("CHANNEL.md", "found", "+Be kind.\n+Be brief."),
        ("CHANNEL.md", "edited", "-Be brief.\n+Be rude."),
        ("CHANNEL.md", "removed", "-Be kind.\n-Be rude."),
        ("tools.toml", "found", "+llm.thinking = high"),
        ("environment", "edited", f"+TAGMATE_ADMINS = {BOB}"),
        (
            "tools.toml",
            "found",
            "+tools.get_key = deny\n+mcp_server[1].name = crm\n"
            "+mcp_server[1].url = https://crm.example/…\n+mcp_server[1].headers.X = (hidden)",
        ),
    }


def test_any_change_to_the_chain_shows_and_an_erasure_does_not(tmp_path):
    def fill(tx):
        for n in range(8):
            audit.record(tx, "tool_call", f"U{n}", n, n, text=f"words {n}")
        audit.erase(tx, schema.audit.c.id == 3)
        return audit.head(tx)

    async def make():
        db = Database(path)
        head = await db.write(fill)
        await db.close()
        return head

    def verdict(*statements):
        with closing(sqlite3.connect(path)) as db, db:
            db.executescript("DELETE FROM audit; INSERT INTO audit SELECT * FROM sound;")
            db.executescript(";".join(statements))
        with reading(path) as tx:
            return audit.verify(tx, kept)

    migrate(path := tmp_path / "tagmate.db")
    kept = asyncio.run(make())
    with closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TABLE sound AS SELECT * FROM audit")
    assert verdict() == audit.Verdict(kept, erased=1)
    changes = [f"{name} = 77" for name in schema.audit.c.keys()] + ["detail = NULL", "at = 'x'"]  # noqa: SIM118
    for number in (1, 5, 9):
        assert verdict(f"DELETE FROM audit WHERE id = {number}").problem
        for change in changes:
            assert verdict(f"UPDATE audit SET {change} WHERE id = {number}").problem, change
    assert verdict("UPDATE audit SET detail = '{}' WHERE id = 3").problem


def test_no_cell_can_start_a_formula_whatever_the_separator():
    dice = random.Random(0)
    records = [
        {"a": "".join(dice.choices('=+-@＝ \t\r\n";,a1', k=6)), "b": 1e-7} for _ in range(2000)
    ]
    text = "".join(csv_lines(("a", "b"), records))
    read = list(csv.reader(io.StringIO(text, newline="")))[1:]
    assert [[a.replace("'", ""), b] for a, b in read] == [[r["a"], "0.0000001"] for r in records]
    for separator in ",;\t":
        rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
        assert not any(cell.strip().startswith(tuple("=+-@＝")) for row in rows for cell in row)


def test_times_are_read_as_people_write_them():
    for written, start, end in (
        ("2027-1-31", "2027-01-31T00:00", "2027-02-01T00:00"),
        (" 2027/12 ", "2027-12-01T00:00", "2028-01-01T00:00"),
        ("20270131", "2027-01-31T00:00", "2027-02-01T00:00"),
        ("2027-01-31 14:00", "2027-01-31T14:00", "2027-01-31T14:00"),
        ("2027-01-31t14:00:00+02:00", "2027-01-31T12:00", "2027-01-31T12:00"),
    ):
        assert [iso(at)[:16] for at in parse_span(written)] == [start, end]
    assert parse_span("2 days ago")[0] == pytest.approx(time.time() - 2 * 86400, abs=60)
    for written in ("2027-02-30", "9999-12", "", "1/2/27", "5m"):
        with pytest.raises(TagmateError):
            parse_span(written)
