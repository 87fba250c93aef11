"""Erasing by person, channel and date; retention; opting out."""

import asyncio
import random
import re
import time
from dataclasses import replace

import pytest
import typer

from tagmate.cli.commands import forget
from tagmate.core.chat import Channel, Message, Person, Place, Role
from tagmate.core.errors import NotAllowed, TagmateError
from tagmate.core.report import Report
from tagmate.erasure import applying, changes, keeper, retention, sweeping
from tagmate.erasure.people import Who
from tagmate.importers.storing import store_all
from tagmate.recall.terms import terms
from tagmate.store.channels import find_channel, save_channel
from tests.erasure.columns import (
    CONTENT,
    KEPT,
    ONLY_POSTGRES,
    ONLY_SQLITE,
    PASSING,
    PERSONAL,
    REWRITTEN,
    listed,
)
from tests.fakes.model import Reply
from tests.fakes.slack import ALICE, BOB, GENERAL, RANDOM

CANARY, DAY = "zq7canary41x", 86400


async def bring(services, lines):
    """Import (author, days ago, text) into #general.

    Only what is over 30 days old is safe from the catch-up, which finds that Slack lacks it.
    """
    _, channel = await services.db.read(find_channel, GENERAL)
    today, found = time.time() // DAY * DAY, []
    for author, days, text in lines:
        key = f"{today - days * DAY:.6f}"
        person = Person(author, f"Name {author}", Role.MEMBER)
        found.append(Message(Place(channel, key), key, person, text, float(key)))
    await store_all(services, found, Report(), lambda: None)


async def remember(eraser, text, **where):
    return await eraser.ask(text, ("memory_append", {"content": text}), **where)


def facts(team):
    return [row["text"] for row in team.rows("SELECT text FROM fact_versions WHERE text != ''")]


@pytest.mark.both_stores
async def test_every_text_column_has_an_erasure_rule(team, eraser):
    async with eraser.beside():
        found = eraser.columns()
    numbers = re.compile("INT|BOOL|DOUBLE|FLOAT|REAL")
    columns = {(table, name) for table, name, kind in found if not numbers.search(kind)}
    ruled = set(listed(CONTENT, REWRITTEN, PERSONAL, PASSING, KEPT))
    new = ", ".join(map(".".join, sorted(columns - ruled)))
    assert not new, f"Erase these if need be, and list them in tests/erasure/columns.py: {new}"
    assert ruled - columns == set(listed(ONLY_SQLITE if eraser.on_postgres else ONLY_POSTGRES))


@pytest.mark.both_stores
async def test_forgetting_a_channel_empties_every_column_and_folder_of_content(team, eraser):
    handbook = team.home / "handbook"
    handbook.mkdir()
    (handbook / "page.md").write_text(f"From the handbook: {CANARY}")
    team.write(GENERAL, "tools.toml", f'[[source]]\nname = "book"\npath = "{handbook}"')
    team.write(GENERAL, "CHANNEL.md", "Be brief.")
    team.write(GENERAL, "MEMORY.md", f"# On {CANARY}\n- By hand: {CANARY}\n")
    mine = team.write(GENERAL, "skills/mine.md", "---\ndescription: Mine\n---\nSteps.")
    await eraser.start()
    skill = {"name": "report", "description": "Make the report", "body": f"Use {CANARY}."}
    team.model.respond = lambda body: Reply(calls=[("save_skill", skill)])
    await eraser.ask(
        "Do the lot",
        ("look_up", {"query": CANARY, "repeat": 3000}),
        ("look_up", {"query": "more"}),
        ("schedule_task", {"instruction": CANARY, "cron": "0 9 * * *"}),
        ("write_file", {"path": f"{CANARY}/a.txt", "text": CANARY}),
        ("share_file", {"path": f"{CANARY}/a.txt"}),
        files={"a.txt": CANARY.encode()},
    )
    await team.ask(f"memory add It is {CANARY}")
    team.model.script = [Reply(calls=[("send_mail", {"text": CANARY})])]
    await team.ask("Mail it")
    await team.until(lambda: team.rows("SELECT 1 FROM recall_documents WHERE kind = 'source'"))
    await eraser.services.search.finish(lambda *_: None)

    def filled():
        here = set(listed(CONTENT)).intersection(column[:2] for column in eraser.columns())
        query = "SELECT 1 FROM {0} WHERE CAST({0}.{1} AS text) != ''"
        return {table for table, name in here if team.rows(query.format(table, name))}

    assert filled() >= {"schedules", "skill_versions", "fact_versions", "approvals", "source_files"}
    assert not (await eraser.forget(channel="#general")).left
    await team.idle()
    assert not filled() and not eraser.holding(CANARY) and await eraser.chain_holds()
    assert mine.exists() and not mine.with_name("report.md").exists()
    team.model.respond = lambda body: "Still here."
    assert (await team.ask("Hello")).text == "Still here." and "Be brief." in team.prompt


async def test_forgetting_a_person_spares_the_others_and_nothing_brings_it_back(team, eraser):
    team.slack.add_person("Quentin Zabriskie", "U0QZ")
    await eraser.start()
    await team.say(f"I am {CANARY}", "U0QZ", RANDOM)
    await remember(eraser, f"My badge is {CANARY}", user="U0QZ")
    await remember(eraser, "We ship on Fridays", answer="Thanks, as Quentin Zabriskie would say.")
    old = [("U0QZ", 39, f"Old {CANARY}"), (BOB, 38, "Old news")]
    await bring(eraser.services, old[1:])
    what = await changes.target(eraser.services, eraser.by, person="@quentin zabriskie")
    shares = await changes.preview(eraser.services, eraser.by, what)
    assert sorted((s.channel.id, s.messages, s.runs) for s in shares) == [
        (GENERAL, 2, 1),
        (RANDOM, 1, 0),
    ]
    outcome = await changes.forget(eraser.services, eraser.by, what)
    assert (outcome.count.messages, outcome.count.runs, outcome.left) == (3, 1, [])

    await bring(eraser.services, old)  # This one was never stored.
    await team.slack.redeliver()
    await team.slack.drop_socket()
    await team.until(lambda: team.slack.connected)
    await team.say("I am back", "U0QZ")
    assert not eraser.holding(CANARY) and facts(team) == ["We ship on Fridays"]
    assert "Thanks, as [erased] would say." in eraser.said()
    assert {"Old news", "I am back"} < set(eraser.said())
    assert not team.rows("SELECT 1 FROM runs WHERE requester_name LIKE 'Quentin%'")


@pytest.mark.usefixtures("sqlite_file")
async def test_no_stale_copy_of_a_row_outlives_a_large_erasure(team, eraser):
    """SQLite's own zeroing misses rows that once moved to another page."""
    await eraser.start()
    await team.say("Hello")
    rng = random.Random(1)
    authors = rng.choices((ALICE, BOB), k=3000)
    lines = [(a, 40 + n / 100, f"{a}said{'x' * rng.randrange(300)}") for n, a in enumerate(authors)]
    await bring(eraser.services, lines)
    await eraser.services.search.finish(lambda *_: None)
    assert (await eraser.forget(person=BOB)).count.messages == authors.count(BOB)
    assert not eraser.holding(f"{BOB}said") and len(eraser.said()) == authors.count(ALICE) + 1
    words = "SELECT count(*) AS n FROM recall_words_idx GROUP BY segid"
    assert len(team.rows(words)) == 1


async def test_a_full_name_that_the_chat_does_not_display_leads_to_the_person(team, eraser):
    team.slack.add_person("dana", "U0DANA")
    await eraser.start()
    await team.say("Hello", "U0DANA")
    await team.say("Hello", BOB)
    with pytest.raises(TagmateError, match=r"Similar: slack:U0DANA \(dana\)\. "):
        await eraser.forget(person="Dana Lee")


async def test_dates_and_a_channel_narrow_it(team, eraser):
    await eraser.start()
    await team.say("Today")
    lines = [(ALICE, 40 + days, f"Day {days}") for days in (5, 4, 3, 2)]
    await bring(eraser.services, lines)
    today = time.time() // DAY * DAY - 40 * DAY
    await eraser.forget(channel=GENERAL, since=today - 4 * DAY, before=today - 2 * DAY)
    await bring(eraser.services, [*lines, (BOB, 43.5, "Never stored")])
    assert eraser.said() == ["Day 5", "Day 2", "Today"]


async def test_unclear_or_unauthorised_requests_erase_nothing(team, eraser):
    for id_ in ("U0SAM1", "U0SAM2"):
        team.slack.add_person("Sam", id_)
    await eraser.start()
    for id_ in ("U0SAM1", "U0SAM2"):
        await team.say("Hi", id_)
    for typed, why in [
        ({}, "Say what to forget"),
        ({"person": "sam"}, "slack:U0SAM1"),
        ({"person": "nobody"}, "No stored message"),
        ({"person": " "}, "No stored message"),
        ({"person": "slack:"}, "No stored message"),
        ({"channel": ""}, "No channel"),
        ({"since": 20, "before": 10}, "no time"),
        ({"before": 0}, "no time"),
        ({"since": time.time() + DAY}, "no time"),
    ]:
        with pytest.raises(TagmateError, match=why):
            await eraser.forget(**typed)
    admin = replace(eraser.by, role=Role.ADMIN)
    with pytest.raises(NotAllowed):
        await changes.forget(eraser.services, admin, changes.Target(channel_id=1))
    with pytest.raises(NotAllowed):
        await changes.set_opted_out(eraser.services, admin, Who("slack", BOB), out=True)
    assert eraser.said() == ["Hi", "Hi"]


async def test_a_broken_plugin_stops_it_and_the_server_finishes_later(team, eraser, monkeypatch):
    monkeypatch.setattr(applying, "AT_ONCE", 1)
    told, broken = [], True

    def plugin(registry):
        @registry.eraser
        def erase(tx, services, gone):
            if broken and "One" in told:
                raise OSError("its folder is read-only")
            told.extend([*(m.text for m in gone.messages), *filter(None, [gone.rest])])

    await eraser.start(plugin)
    for text in ("One", "Two"):
        await team.say(text, BOB)
    with pytest.raises(TagmateError, match="could not erase its part: OSError: its folder"):
        await eraser.forget(person=BOB)
    assert eraser.said() == ["Two"]
    broken = False
    assert not await keeper.Keeper().look(eraser.services, time.time())
    assert not eraser.said() and "Two" in told and told[-1].person == BOB


async def test_forgetting_from_another_process_cancels_the_servers_run(team, eraser):
    await eraser.start()
    team.model.script = [Reply(f"On {CANARY} now ", hold=asyncio.Event())]
    await team.slack.mention(GENERAL, BOB, f"Do {CANARY}")
    await team.until(lambda: team.slack.replies(GENERAL))
    async with eraser.beside() as services:
        await eraser.forget(services, person=f"slack:{BOB.lower()}")
    await team.until(lambda: not team.slack.replies(GENERAL) and not team.model.active)
    assert not eraser.holding(CANARY)


@pytest.mark.parametrize("keep_learned", [False, True])
async def test_retention_erases_what_is_older_than_the_channels_period(team, eraser, keep_learned):
    team.write(
        GENERAL, "tools.toml", f"[Retention]\r\ndays = 60\r\nkeep_learned = {keep_learned}".lower()
    )
    await eraser.start()
    await team.say("No period here", channel=RANDOM)
    await remember(eraser, "We ship on Fridays")
    await eraser.ask("Daily", ("schedule_task", {"instruction": "Report", "cron": "0 9 * * *"}))
    assert "for 60 days" in (await team.ask("privacy")).text
    await bring(eraser.services, [(BOB, 61, CANARY), (BOB, 58, "Recent")])
    assert (await changes.finish(eraser.services, eraser.by)).count.messages == 1
    await bring(eraser.services, [(BOB, 70, CANARY)])
    assert not eraser.holding(CANARY) and "Recent" in eraser.said()

    await retention.expire(eraser.services, time.time() + 61 * DAY)
    assert eraser.said() == ["No period here"] and team.rows("SELECT 1 FROM schedules")
    assert facts(team) == ["We ship on Fridays"] * keep_learned


@pytest.mark.parametrize("days", ["-1", "true", '"30"', "1.5"])
async def test_a_period_that_is_unclear_erases_nothing(team, eraser, days):
    async with eraser.beside() as services:
        await services.db.write(save_channel, Channel("slack", "T1", GENERAL))
        await bring(services, [(BOB, 400, "Old")])
        team.write(GENERAL, "tools.toml", f"[retention]\ndays = {days}")
        [problem] = (await changes.finish(services, eraser.by)).left
    assert "line 2: retention.days" in problem and eraser.said() == ["Old"]


async def test_whoever_opts_out_is_not_stored_but_can_still_ask(team, eraser):
    await eraser.start()
    await team.say("Before", BOB)
    assert "You have opted out" in (await team.ask("*Opt-out*", BOB)).text
    await team.say(f"Never {CANARY}", BOB, RANDOM)
    assert not eraser.holding(CANARY)
    await eraser.ask(f"What is {CANARY}?", answer=f"{CANARY} is a code.", user=BOB)
    assert team.slack.replies(GENERAL)[-1].text == f"{CANARY} is a code."
    assert "You have opted out" in (await team.ask("privacy", BOB)).text
    await team.ask("opt in", BOB)
    await team.say("After", BOB)
    await eraser.time_passes(1000)
    await team.slack.redeliver()
    await team.idle()
    await eraser.settle()
    assert not eraser.holding(CANARY) and {"Before", "After"} < set(eraser.said())
    assert team.audit("opt_out")[0]["actor"] == team.audit("opt_in")[0]["actor"] == BOB


async def test_the_command_previews_and_erases_only_when_told_to(team, eraser):
    await eraser.start()
    await team.say(CANARY, BOB)
    asked = "forget", "--person", "bob", "--since", "2020/1/5"
    status, out, err = await team.cli(*asked)
    assert status == 1 and f"{GENERAL} (#general): 1 message, 0 runs" in out and "--yes" in err
    assert eraser.said() == [CANARY]
    status, out, err = await team.cli(*asked, "--yes", "--opt-out")
    assert (status, err) == (0, "") and "Erased 1 message and 0 runs." in out
    await team.say(CANARY, BOB)
    assert not eraser.holding(CANARY)


@pytest.mark.usefixtures("sqlite_file")
async def test_it_is_no_success_until_the_file_is_compacted(team, eraser, capsys, monkeypatch):
    monkeypatch.setattr(sweeping, "SMALL", 0)
    await eraser.start()
    await team.say(CANARY, BOB)
    await eraser.services.search.finish(lambda *_: None)
    with pytest.raises(typer.Exit) as ended:
        forget.report(await eraser.forget(person=BOB), on_postgres=False)
    out, err = capsys.readouterr()
    assert ended.value.exit_code == 3 and "not every trace yet" in out and "Erased" not in out
    assert "still in the bytes" in err and "within about a day" in err
    word = f"x{terms(CANARY)[0]}"
    assert eraser.holding(word)
    forget.report(await changes.finish(eraser.services, eraser.by, compact=True), on_postgres=False)
    assert not eraser.holding(word) + eraser.holding(CANARY)


@pytest.mark.both_stores
@pytest.mark.parametrize(("typed", "gone"), [({"person": "bob"}, 5), ({"channel": GENERAL}, 7)])
async def test_the_preview_counts_what_will_be_erased(team, eraser, typed, gone):
    await eraser.start()
    await team.say("Morning", BOB)
    await eraser.ask("Split it", ("start_subtask", {"instruction": "Count"}), user=BOB)
    await team.ask("privacy", BOB)
    await team.ask("Hello", ALICE)
    await team.idle()
    what = await changes.target(eraser.services, eraser.by, **typed)
    [share] = await changes.preview(eraser.services, eraser.by, what)
    count = (await eraser.forget(**typed)).count
    assert (share.messages, share.runs) == (count.messages, count.runs) == (gone, (gone + 1) // 2)


@pytest.mark.both_stores
async def test_the_preview_counts_another_persons_run_that_read_the_file(team, eraser):
    await eraser.start()
    thread = await team.say("The plan", BOB, files={"plan.txt": CANARY.encode()})
    await eraser.ask("Read it", ("read_attachment", {"name": "plan.txt"}), thread=thread)
    what = await changes.target(eraser.services, eraser.by, person="bob")
    [share] = await changes.preview(eraser.services, eraser.by, what)
    count = (await eraser.forget(person="bob")).count
    assert (share.messages, share.runs) == (count.messages, count.runs) == (2, 1)
