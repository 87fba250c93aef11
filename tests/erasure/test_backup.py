import asyncio
import json
import os
import resource
import sqlite3
import sys
import time
import zipfile
from contextlib import closing

import pytest
from sqlalchemy import text

from tagmate.config.settings import load_settings
from tagmate.core.errors import TagmateError
from tagmate.erasure import backups, retention
from tagmate.store import migrate
from tagmate.store.backup import MANIFEST
from tests.fakes.model import Reply
from tests.fakes.slack import ALICE, BOB, GENERAL, RANDOM
from tests.harness import echo_request

CANARY = "zq7canary41x"


@pytest.fixture
def back_up(team, eraser):
    async def back_up(services=None, to="b.zip", **how):
        return (
            await backups.back_up(services or eraser.services, eraser.by, team.home / to, **how)
        )[0]

    return back_up


@pytest.fixture
def restore(team, eraser):
    async def restore(path, **how):
        settings = load_settings(environ=team.env)
        return await backups.restore(settings, eraser.by, path, eraser.beside, **how)

    return restore


def altered(path, change):
    with zipfile.ZipFile(path) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(files[MANIFEST])
    change(files, manifest)
    with zipfile.ZipFile(copy := path.with_name("altered.zip"), "w") as archive:
        for name, content in (files | {MANIFEST: json.dumps(manifest)}).items():
            archive.writestr(name, content)
    return copy


@pytest.mark.usefixtures("sqlite_file")
async def test_a_backup_taken_under_load_moves_to_a_new_folder(team, eraser, back_up):
    team.model.respond = echo_request
    team.write(GENERAL, "CHANNEL.md", "Be brief.")
    script = team.write(GENERAL, "workspace/bin/run ü.sh", "echo")
    script.chmod(0o755)
    (team.home / "outside.txt").write_text(CANARY)
    script.with_name("link").symlink_to(team.home)
    (team.data_dir / ".env").write_text(f"OTHER_API_KEY={CANARY}")
    await eraser.start()
    await team.ask("memory add We ship on Fridays")
    asking = asyncio.gather(*(team.slack.mention(GENERAL, ALICE, f"REQ-{n}") for n in range(15)))
    path = await back_up(to=".")
    await asking
    await team.idle()
    with zipfile.ZipFile(await back_up(secrets=True)) as archive:
        assert ".env" in archive.namelist()
    await team.stop()
    assert path.stat().st_mode & 0o777 == 0o600
    with zipfile.ZipFile(path) as archive:
        assert not any(CANARY.encode() in archive.read(name) for name in archive.namelist())

    team.data_dir = team.home / "moved"
    status, out, err = await team.cli("restore", str(path), DATA_DIR=str(team.data_dir))
    assert (status, err) == (0, "") and out.startswith("Restored the database and")
    folder = team.data_dir / "channels" / GENERAL / "workspace/bin"
    assert os.access(folder / script.name, os.X_OK) and (folder / "link").is_symlink()
    unasked = "SELECT 1 FROM messages WHERE addressed AND id NOT IN (SELECT message_id FROM runs)"
    assert not team.rows(unasked)
    before = len(team.model.requests)
    await eraser.start(DATA_DIR=team.data_dir)
    await team.until(lambda: sum("REQ" in said for said in eraser.said()) == 15)
    assert (await team.ask("REQ-99")).text == "ANS-99"
    assert "Be brief." in team.prompt and "We ship on Fridays" in team.prompt
    # What was asked after the backup is caught up with, but not answered again.
    assert len(team.model.requests) == before + 1 and len(team.slack.replies(GENERAL)) == 17
    assert await eraser.chain_holds()


@pytest.mark.usefixtures("sqlite_file")
async def test_restoring_brings_back_nothing_that_was_erased(team, eraser, back_up, restore):
    await eraser.start()
    await team.say("Kept")
    await team.say(f"Expired {CANARY}", channel=RANDOM)
    await team.say(f"Forgotten {CANARY}", BOB)
    fact = f"Deleted {CANARY} here"
    files = {"a.txt": CANARY.encode()}
    deleted = await eraser.ask(fact, ("memory_append", {"content": fact}), files=files)
    await team.until(lambda: any("MEMORY" in name for name in eraser.holding(CANARY)))
    path = await back_up()
    await team.ask("opt out", BOB)
    await eraser.forget(person=BOB)
    await eraser.delete(GENERAL, deleted)
    team.write(RANDOM, "tools.toml", "[retention]\ndays = 1")
    await retention.expire(eraser.services, time.time() + 86400)
    with pytest.raises(TagmateError, match="is running"):
        await restore(path, overwrite=True)
    await team.stop()
    with pytest.raises(TagmateError, match=r"already has channels, tagmate\.db"):
        await restore(path)
    assert team.audit("forget")

    done = await restore(path, overwrite=True)
    assert (done.erased, done.problems) == (4, [])
    assert eraser.said() == ["Kept"] and not eraser.holding(CANARY)
    await eraser.start()
    await team.say(CANARY, BOB)
    assert not eraser.holding(CANARY) and await eraser.chain_holds()


@pytest.mark.usefixtures("sqlite_file")
async def test_a_bad_backup_or_target_is_refused_and_changes_nothing(
    team, eraser, back_up, restore
):
    rules = team.write(GENERAL, "CHANNEL.md", "Old")
    async with eraser.beside() as services:
        path = await back_up(services)
        for to, why in {"b.zip": "exists", "data/b.zip": "no erasure", "no/b": "no folder"}.items():
            with pytest.raises(TagmateError, match=why):
                await back_up(services, to)
        with pytest.raises(TagmateError, match="no folder"):
            await back_up(services, "backups")
    rules.write_text("New")
    name, link = f"channels/{GENERAL}/CHANNEL.md", {"link": str(team.home)}
    for why, change in [
        ("checksum", lambda files, _: files.update({name: b"Odd"})),
        ("is missing", lambda files, _: files.pop(name)),
        ("no database", lambda _, m: m["files"].pop("tagmate.db")),
        ("newer Tagmate", lambda _, m: m.update(revision="9999")),
        ("can read", lambda _, m: m.update(format=2)),
        ("disk lacks", lambda _, m: m["files"][name].update(size=10**18)),
        ("names the path", lambda _, m: m["files"].update({"../x": m["files"][name]})),
        ("names the path", lambda _, m: m["files"].update({f"channels/{GENERAL}": link})),
    ]:
        with pytest.raises(TagmateError, match=why):
            await restore(altered(path, change), overwrite=True)
    (cut := team.home / "cut.zip").write_bytes(path.read_bytes()[:-200])
    for bad in (cut, rules, team.home, team.home / "none.zip"):
        with pytest.raises(TagmateError, match=r"not a backup|could not be unpacked"):
            backups.check(bad)
    assert rules.read_text() == "New" and not (team.data_dir / ".restoring").exists()

    (team.data_dir / "tagmate.db").write_bytes(b"damaged" * 1000)
    [problem] = (await restore(path, overwrite=True)).problems
    assert "may be back" in problem and rules.read_text() == "Old" and team.audit("restore")


@pytest.mark.usefixtures("sqlite_file")
async def test_a_migration_keeps_a_copy_until_it_expires_or_its_content_is_erased(
    team, eraser, monkeypatch
):
    await eraser.start()
    secret = await team.say(CANARY)
    await team.stop()
    path, known = team.data_dir / "tagmate.db", migrate.revisions()

    def upgrade(statement):
        with monkeypatch.context() as patch:
            patch.setattr(migrate, "revisions", lambda: [*known, "9999"])
            patch.setattr(
                migrate, "upgrade", lambda connection: connection.execute(text(statement))
            )
            migrate.migrate(path)
        return team.data_dir / "backups" / f"before-upgrade-from-{known[-1]}.db"

    with pytest.raises(TagmateError, match="is unchanged: no such table"):
        upgrade("DROP TABLE missing")
    copy = upgrade("SELECT 1")
    with closing(sqlite3.connect(copy)) as db:
        assert db.execute("SELECT text FROM messages").fetchall() == [(CANARY,)]
    os.utime(copy, (0, time.time() - migrate.COPY_SECONDS - 1))
    migrate.migrate(path)
    assert not copy.exists()
    upgrade("SELECT 1")
    await eraser.start()
    assert copy.exists()
    await eraser.delete(GENERAL, secret)
    assert not eraser.holding(CANARY)


@pytest.mark.skipif(sys.platform != "linux", reason="It sets another process's limits.")
@pytest.mark.slack(ack_seconds=0.3)
@pytest.mark.usefixtures("sqlite_file")
async def test_a_full_disk_acknowledges_nothing_and_recovers(team):
    """A limit of zero on the size of files fails all of the server's writes, like a full disk."""

    def allow(size):
        resource.prlimit(team.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    await team.spawn()
    team.model.respond = echo_request
    team.model.script = [Reply("ANS-1", hold=(hold := asyncio.Event()))]
    await team.slack.mention(GENERAL, ALICE, "REQ-1")
    await team.until(lambda: team.model.active)
    team.slack.fail(
        "chat.postMessage", "ratelimited", retry_after=1, when=lambda a: "ANS-2" in str(a)
    )
    await team.slack.mention(RANDOM, ALICE, "REQ-2")
    await team.until(lambda: team.rows("SELECT 1 FROM runs WHERE state = 'done'"))
    allow(0)
    hold.set()
    await team.slack.mention(GENERAL, BOB, "REQ-3")
    await team.until(lambda: "ANS-2" in str(team.slack.replies(RANDOM)))
    assert team.slack.unacked and not team.rows("SELECT 1 FROM messages WHERE text LIKE '%REQ-3'")
    allow(resource.RLIM_INFINITY)
    await team.until(lambda: "ANS-3" in str(team.slack.replies(GENERAL)), 40)
    await team.idle()
    answers = [reply.text for c in (GENERAL, RANDOM) for reply in team.slack.replies(c)]
    assert sorted(answers) == ["ANS-1", "ANS-2", "ANS-3"]
    await team.until(lambda: not team.rows("SELECT 1 FROM usage WHERE held IS NOT NULL"), 40)
    assert len(team.rows("SELECT 1 FROM usage")) == len(team.model.requests)
    assert team.rows("PRAGMA integrity_check") == [{"integrity_check": "ok"}]
