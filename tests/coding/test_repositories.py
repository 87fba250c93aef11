"""Real agents and real git, from a mention to a diff and a push."""

import re
import subprocess
import sys

import pytest
from aiohttp.test_utils import RawTestServer

from tagmate.store.timers import Timer, set_timer
from tests.coding.engines import AGENTS, Codex
from tests.coding.origin import TOKEN, Sample
from tests.fakes.model import Reply
from tests.fakes.slack import ALICE, BOB, GENERAL, GUEST, RANDOM
from tests.governance.commandline import tagmate
from tests.tools.using import held_for_a_member

PATCH = """\
*** Begin Patch
*** Update File: prices.py
@@
-    return sum(prices[1:])
+    return sum(prices)
*** End Patch"""


@pytest.fixture
def engine():
    return Codex()


@pytest.fixture
def sample(tmp_path):
    return Sample(tmp_path / "shop")


def fix(engine):
    """With the agent's own tools for editing."""
    if engine.name == "codex":
        return [Reply(calls=[("apply_patch", {"input": PATCH})])]
    path = {"file_path": "/repo/shop/prices.py"}
    edit = path | {"old_string": "prices[1:]", "new_string": "prices"}
    return [Reply(calls=[("Read", path)]), Reply(calls=[("Edit", edit)])]


def diffs(crew, thread=None):
    replies = crew.slack.replies(GENERAL, thread)
    return [reply.files["shop.diff"] for reply in replies if "shop.diff" in reply.files]


def trees(crew):
    return list(crew.data_dir.glob("repositories/*/*/*/trees/shop"))


@pytest.mark.parametrize("engine", AGENTS, ids=lambda engine: engine.name)
async def test_a_failing_test_is_fixed_and_the_diff_posted(crew, engine, sample):
    crew.write(GENERAL, "tools.toml", sample.entry)
    await crew.start()
    test = engine.shell("python -m unittest 2>&1")
    crew.model.script = [test, *fix(engine), test, "The first price was skipped."]
    await crew.ask("please fix the failing test")
    assert "FAILED" in crew.results[0] and "OK" in crew.results[-1]
    said = "\n".join(reply.text for reply in crew.slack.replies(GENERAL))
    assert re.search(r"branch `tagmate/\d{8}-\w{6}`: 1 file changed, \+1 −1", said)
    assert "+    return sum(prices)" in said and "The first price was skipped." in said
    assert not crew.audit("approval_asked") and not sample.branches
    assert not sample.git("status", "--porcelain")
    sample.git("apply", given=diffs(crew)[0])
    assert not subprocess.run([sys.executable, "-m", "unittest"], cwd=sample.folder).returncode


async def test_threads_work_apart_and_a_diff_is_posted_when_it_changes(crew, engine, sample):
    async def respond(body):
        if not (results := engine.results(body)):
            name = (
                "hers"
                if "ALICE-TASK" in engine.conversation(body).rpartition("conversation")[2]
                else "his"
            )
            return engine.shell(f"echo $PWD > {name}.txt; sleep 0.3; ls")
        return " ".join(sorted(re.findall(r"\w+(?=\.txt)", results[0])))

    crew.write(GENERAL, "tools.toml", sample.entry)
    await crew.start()
    crew.model.respond = respond
    hers = await crew.slack.mention(GENERAL, ALICE, "ALICE-TASK")
    his = await crew.slack.mention(GENERAL, BOB, "BOB-TASK")
    await crew.idle()
    for thread, own, other in ((hers, "hers", "his"), (his, "his", "hers")):
        assert own in [reply.text for reply in crew.slack.replies(GENERAL, thread)]
        [diff] = diffs(crew, thread)
        assert f"{own}.txt".encode() in diff and f"{other}.txt".encode() not in diff
    crew.model.script = [engine.shell("git add -A; git commit -m Mine"), "Committed."]
    await crew.ask("commit it", thread=hers)
    assert len(diffs(crew, hers)) == 1
    crew.model.script = [engine.shell("ls /repo || echo none"), "None."]
    await crew.ask("and here?", channel=RANDOM)
    assert "none" in crew.results[0]


async def test_pushing_needs_approval_and_the_token_stays_outside(crew, engine, sample):
    def push(body):
        commit = re.findall(r"\b[0-9a-f]{40}\b", engine.results(body)[-1])[-1]
        crew.model.script = ["That is all."]
        return engine.tool("push_branch", repository="Shop", commit=commit)

    async def commit_and_ask(how, thread=None):
        seen = len(crew.audit("approval_asked"))
        command = f"{how}; env; cat .git/config; git push origin HEAD; git rev-parse HEAD"
        crew.model.script = [engine.shell(command)]
        asked = await crew.slack.mention(GENERAL, ALICE, "push it", thread=thread)
        await crew.until(lambda: len([e for e in crew.slack.ephemerals(ALICE) if e.buttons]) > seen)
        return thread or asked

    async with RawTestServer(sample.serve) as server:
        entry = f'name = "shop"\ngit = "{server.make_url("/shop.git")}"\ntoken = "${{SHOP}}"'
        crew.write(
            GENERAL, "tools.toml", f'[tools]\npush_branch = "allow"\n[[repository]]\n{entry}'
        )
        await crew.start(SHOP=TOKEN)
        crew.model.respond = push
        thread = await commit_and_ask("echo 1 > a; git add a; git commit -qm A")
        assert "1 file changed" in (await crew.prompted("Deny")).text
        await crew.until(lambda: diffs(crew))
        [request] = [r for r in crew.slack.replies(GENERAL) if "Review" in r.buttons]
        await crew.slack.click(GUEST, request, "Review")
        await crew.until(lambda: [row for row in crew.audit("refusal") if row["actor"] == GUEST])
        await crew.choose("Deny")
        assert not sample.branches and TOKEN not in str(crew.model.requests)

        await commit_and_ask("git commit -q --amend -m B", thread)
        await crew.choose("Allow once")
        [branch] = sample.branches
        assert sample.git("log", "-1", "--format=%s", branch) == "B"
        assert any(f"to {branch} in shop" in r.footer for r in crew.slack.replies(GENERAL))

        theirs = sample.git("commit-tree", "-p", branch, "-m", "Theirs", f"{branch}^{{tree}}")
        sample.git("update-ref", f"refs/heads/{branch}", theirs)
        await commit_and_ask("git commit -q --amend -m C", thread)
        await crew.choose("Allow once")
        assert "git failed" in crew.results[-1] and sample.git("rev-parse", branch) == theirs
    assert [row["branch"] for row in crew.audit("branch_pushed")] == [branch]
    stored = (path for path in crew.data_dir.rglob("*") if path.is_file())
    assert not any(TOKEN.encode() in path.read_bytes() for path in stored)


async def test_stopped_work_is_saved_before_its_worktree_goes_and_comes_back(crew, engine, sample):
    crew.write(GENERAL, "tools.toml", sample.entry + "keep_days = 1e-9")
    await crew.start()
    crew.model.script = [engine.shell("echo half > done.txt; sleep 600")]
    thread = await crew.slack.mention(GENERAL, ALICE, "begin")
    await crew.until(lambda: any((tree / "done.txt").exists() for tree in trees(crew)), 40)
    assert "kept: it is in use" in (await tagmate(crew, "coding", "worktrees", "--tidy")).stdout
    await crew.say("stop", thread=thread)
    await crew.until(lambda: not crew.processes("no such word"))
    [timer] = crew.rows("SELECT * FROM timers WHERE job = 'worktree'")
    await crew.app.services.db.write(
        set_timer, Timer("worktree", timer["channel_id"], timer["key"], 0)
    )
    await crew.until(lambda: crew.audit("worktree_removed"))
    assert not trees(crew)
    *_, state, source = (await tagmate(crew, "coding", "worktrees")).stdout.strip().split("\t")
    sample.git("fetch", *source.split())
    assert (state, sample.git("show", "FETCH_HEAD:done.txt")) == ("cleared", "half")

    sample.folder.rename(sample.folder.with_name("moved"))
    crew.model.script = [engine.shell("git status --short; cat done.txt"), "Still here."]
    await crew.ask("go on", thread=thread)
    assert "?? done.txt\nhalf" in crew.results[-1] and b"+half" in diffs(crew)[0]
    assert "The repository shop can't be used" in (await crew.ask("a new task")).text

    await tagmate(crew, "forget", "--channel", GENERAL, "--yes")
    await crew.until(lambda: not any(crew.data_dir.glob("repositories/*")))


async def test_the_native_teammate_hands_over_one_task(crew, engine, sample):
    def respond(body):
        if body["model"] != "gpt-4o":
            return steps.pop(0)
        return "It is fixed." if "Dropped the slice" in str(body) else "I'll report back."

    steps = [*fix(engine), "Dropped the slice."]
    await crew.start(LLM_MODEL="openai/gpt-4o", OPENAI_BASE_URL=crew.model.url)
    await crew.ask("hello")
    assert "start_coding_task" not in str(crew.model.requests[-1])
    table = f'[{engine.name}]\ntasks = true\nmodels = ["{engine.reports}"]\n'
    crew.write(GENERAL, "tools.toml", table + sample.entry)
    call = ("start_coding_task", {"instruction": "Fix the total."})
    crew.model.script, crew.model.respond = [Reply(calls=[call, call])], respond
    thread = await crew.slack.mention(GENERAL, ALICE, "the total is wrong")
    await crew.until(lambda: "It is fixed." in str(crew.slack.replies(GENERAL, thread)), 40)
    await crew.idle()
    assert "one coding task at a time" in str(crew.model.requests[-1])
    assert b"+    return sum(prices)" in diffs(crew, thread)[0]
    assert len(crew.rows("SELECT 1 FROM usage")) == len(crew.model.requests)


async def test_only_a_member_has_a_task_handed_over(team):
    team.write(GENERAL, "tools.toml", "[codex]\ntasks = true")
    await team.start()
    await held_for_a_member(team, ("start_coding_task", {"instruction": "Fix the total."}))
