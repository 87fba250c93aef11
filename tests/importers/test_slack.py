import json
import shutil
import zipfile
from pathlib import Path

import pytest

from tagmate.core.errors import TagmateError
from tests.fakes.slack import ALICE, BOT, GENERAL, TEAM
from tests.importers.samples import said, slack, ts

REAL = Path(__file__).parents[3] / "shared/platform-data/slack-export/export-2016.zip"


async def test_the_command_imports_a_zip_and_search_is_ready(team, folder):
    files = slack(said(1, "We chose Postgres"), said(2, "Lunch?")) | {
        "general/2023-11-15.json": "["
    }
    archive = shutil.make_archive(team.home / "export", "zip", folder(files))
    status, out, err = await team.cli("import", "slack", archive)
    assert (status, out) == (1, "Imported 2 new messages in 1 channel.\n")
    assert "general/2023-11-15.json: line 1: not valid JSON, or cut short." in err
    assert not team.rows("SELECT 1 FROM recall_pending")
    await team.start()
    [channel] = team.rows("SELECT id FROM channels WHERE key = ?", GENERAL)
    hits = await team.app.services.search.find(channel["id"], "postgres")
    assert hits[0].text == "We chose Postgres"


@pytest.mark.skipif(not REAL.exists(), reason="the real export is not part of the project")
async def test_a_real_export_goes_in_once(bring):
    with zipfile.ZipFile(REAL) as archive:
        days = [json.loads(archive.read(n)) for n in archive.namelist() if "/20" in n]
    notices = ("channel_", "bot_add", "bot_remove", "pinned")
    spoken = sum(not m.get("subtype", "").startswith(notices) for day in days for m in day)
    first, second = await bring("slack", REAL), await bring("slack", REAL)
    assert (first.added, first.problems, second.added, second.known) == (spoken, [], 0, spoken)


async def test_threads_names_and_files(bring, folder, stored):
    file = {"id": "F1", "name": "plan.pdf", "url_private": "https://files.example/x?t=xoxe-1"}
    files = slack(
        said(1, f"<@{ALICE}> a &lt; b in <#{GENERAL}>", thread_ts=ts(1)),
        said(2, "joined", subtype="channel_join"),
        said(3, "half an emoji \ud83d", files=[file]),
    )
    files["general/2023-11-15.json"] = [said(90_000, "next day", thread_ts=ts(1))]
    await bring("slack", folder({f"wrapped/{name}": body for name, body in files.items()}))
    assert stored("thread", "author_name", "text") == [
        (ts(1), "Alice", f"<@{ALICE}|Alice> a < b in #general"),
        (ts(3), "Alice", "half an emoji ?"),
        (ts(1), "Alice", "next day"),
    ]
    assert "plan.pdf" in stored("files")[1] and "xoxe" not in stored("files")[1]


async def test_private_conversations_stay_apart(bring, folder, stored):
    files = slack(said(1, "see <#G0HR>")) | {
        "groups.json": [{"id": "G0HR", "name": "layoffs"}, {"id": "G0TWO", "name": "twice"}],
        "mpims.json": [{"id": "G0SAME", "name": "twice"}],
        "dms.json": [{"id": "D0AB"}],
        "layoffs/2023-11-14.json": [said(2, "list")],
        "D0AB/2023-11-14.json": [said(3, "psst")],
        "twice/2023-11-14.json": [said(4, "whose?")],
    }
    report = await bring("slack", folder(files))
    assert stored("channel", "kind", "text") == [
        (GENERAL, "public", "see #G0HR"),
        ("G0HR", "private", "list"),
        ("D0AB", "dm", "psst"),
    ]
    assert report.problems == ["twice/: the export lists several conversations of this name."]


async def test_channels_that_are_switched_off_are_left_out(bring, folder, stored):
    report = await bring("slack", folder(slack(said(1, "hi"))), SLACK_CHANNEL_IDS="C0OTHER")
    assert not stored("text") and "SLACK_CHANNEL_IDS" in next(iter(report.notes))


@pytest.mark.parametrize("order", [(0, 1, 0), (1, 0, 1)])
async def test_the_latest_state_wins_in_any_order(bring, folder, stored, order):
    old = slack(said(1, "Friday"), said(2, "a root"), said(3, "a password"))
    new = slack(
        said(1, "Monday", edited={"ts": ts(50)}),
        said(2, "This message was deleted.", subtype="tombstone"),
        said(60, "", subtype="message_deleted", original_ts=ts(3)),
    )
    exports = folder(old), folder(new)
    for which in order:
        await bring("slack", exports[which])
    assert stored("text") == ["Monday"]


async def test_an_import_before_the_first_connection_is_the_live_channel(team, bring, folder):
    await bring("slack", folder(slack(said(1, f"<@{BOT}> the codename is HERON"))))
    await team.start()
    await team.ask("What is the codename?")
    assert "HERON" in team.prompt and len(team.model.requests) == 1
    rows = team.rows("SELECT workspace, joined FROM channels WHERE key = ?", GENERAL)
    assert rows == [{"workspace": TEAM, "joined": 1}]


async def test_beside_a_server_live_edits_and_deletions_stand(team, bring, folder, stored):
    await team.start()
    changed, removed = await team.say("Friday"), await team.say("a password")
    export = folder(slack(*team.slack.messages[GENERAL].values(), said(1, f"<@{BOT}> old")))
    await team.slack.edit(GENERAL, changed, "Monday")
    await team.slack.delete(GENERAL, removed)
    await team.idle()
    assert (await bring("slack", export)).added == 1
    assert stored("text") == [f"<@{BOT}> old", "Monday"]
    assert not team.rows("SELECT 1 FROM runs")
    assert team.rows("SELECT joined FROM channels WHERE key = ?", GENERAL) == [{"joined": 1}]


async def test_a_mention_that_the_import_saw_first_is_still_answered(team, bring, folder):
    await team.start()
    message = team.slack.store(GENERAL, ALICE, {"text": f"<@{BOT}> hello"})
    await bring("slack", folder(slack(message)))
    await team.slack.announce(GENERAL, message)
    await team.idle()
    assert len(team.slack.replies(GENERAL, message["ts"])) == 1


@pytest.mark.parametrize(
    ("name", "content", "refusal"),
    [
        ("../../x.json", b"[]", "points outside it"),
        ("/tmp/x.json", b"[]", "points outside it"),
        ("a\\..\\..\\x.txt", b"", "points outside it"),
        ("general/2023-11-16.json", None, "would unpack to over 200 times"),
    ],
)
async def test_a_hostile_zip_is_refused_whole(bring, folder, stored, name, content, refusal):
    root = folder(slack(said(1, "hi")))
    path = Path(shutil.make_archive(root, "zip", root))
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, b" " * 51_000_000 if content is None else content)
    with pytest.raises(TagmateError, match=refusal):
        await bring("slack", path)
    assert not stored("text")


async def test_what_is_no_export_is_named(bring, folder):
    root = folder({"cut.zip": b"PK\x03\x04", "notes.json": []})
    with pytest.raises(TagmateError, match="not a whole zip"):
        await bring("slack", root / "cut.zip")
    with pytest.raises(TagmateError, match=r"has no channels\.json"):
        await bring("slack", root)
