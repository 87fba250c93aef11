"""Whatever an agent leaves in a worktree, saving it runs none of it and loses none of it."""

import os
import random
import shutil
import subprocess
from types import SimpleNamespace

import pytest

from tagmate.coding.confining import Confinement
from tagmate.coding.definitions import Repository
from tagmate.coding.repositories import upkeep
from tagmate.coding.repositories.mirror import Origin, folder_of
from tagmate.coding.repositories.worktree import Worktree
from tagmate.config.settings import load_settings
from tagmate.core.secrets import Redactor
from tagmate.runtime.plugins import Registry
from tests.coding.origin import ENV, Sample
from tests.tools.workspace.conftest import bubblewrap  # noqa: F401

NAMES = ("prices.py", "a b", "-rf", "näme\n2", "d", "d/x", "d/e/y", "*", ":(top)z")


@pytest.fixture
def sandbox():
    return "auto"


@pytest.fixture
async def worktree(tmp_path, sandbox, bubblewrap):  # noqa: F811
    env = {"DATA_DIR": str(tmp_path / "data"), "TAGMATE_SANDBOX_KIND": sandbox}
    settings = load_settings(environ=env)
    registry, sample = Registry(settings, Redactor(env)), Sample(tmp_path / "shop")
    repository = Repository(name="shop", path=str(sample.folder))
    worktree = Worktree(registry, Confinement(settings), folder_of(registry, 1, repository) / "key")
    worktree.folder.mkdir(parents=True)
    worktree.begin("shop", await Origin(registry, repository).fetch(worktree.mirror, 0))
    worktree.state.confined = sandbox == "auto"
    await worktree.check_out()
    return worktree


def do(worktree, script):
    subprocess.run(["sh", "-ec", script], cwd=worktree.tree, env=ENV, check=True)


async def tidy(worktree, now=True):
    async def write(*args, **more):
        pass

    return await upkeep.tidy(SimpleNamespace(db=SimpleNamespace(write=write)), 1, worktree, now=now)


def contents(tree):
    found = {}
    for folder, folders, files in os.walk(tree):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (tree / folder / name for name in (*folders, *files)):
            if path.is_symlink():
                found[path] = path.readlink()
            elif path.is_file():
                found[path] = path.read_bytes(), path.stat().st_mode & 0o100
    return found


def meddle(tree, chance):
    path = tree / chance.choice(NAMES)
    for part in (*reversed(path.relative_to(tree).parents[:-1]), path):
        if (part := tree / part).is_symlink() or part.is_file():
            part.unlink()
    shutil.rmtree(path, ignore_errors=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    if (kind := chance.random()) < 0.25:
        path.symlink_to(chance.choice(("..", "prices.py", "nowhere")))
    elif kind < 0.85:
        path.write_bytes(chance.choice((b"a\r\nb", b"", chance.randbytes(9))))
        path.chmod(chance.choice((0o644, 0o755)))


async def test_any_changes_come_back_after_clearing(worktree):
    for seed in range(6):
        chance = random.Random(seed)
        for _ in range(8):
            meddle(worktree.tree, chance)
            if chance.random() < 0.2:
                do(worktree, chance.choice(("git add -A", "git commit -qam x --allow-empty")))
        before = contents(worktree.tree)
        assert await tidy(worktree) == "" and not worktree.tree.exists()
        await worktree.check_out()
        assert contents(worktree.tree) == before, seed


@pytest.mark.parametrize("sandbox", ["auto", "monty"])
async def test_the_trees_own_hooks_and_settings_never_run(worktree, tmp_path):
    ran = tmp_path / "ran"
    settings = f"""
        mkdir -p .git/hooks; printf '#!/bin/sh\\ntouch {ran}; echo RAN' > .git/hooks/it
        chmod +x .git/hooks/it; echo '* filter=f diff=f' > .gitattributes
        for h in pre-commit post-index-change reference-transaction; do
            cp .git/hooks/it .git/hooks/$h
        done
        for key in core.fsmonitor filter.f.clean diff.f.textconv; do
            git config $key $PWD/.git/hooks/it
        done
    """
    inner = "git init -q in; cd in; echo 1 > f; git add f"
    inner += "; git -c user.name=t -c user.email=t commit -qm x"
    do(worktree, f"({inner}); git add in 2>/dev/null; (cd in; {settings} echo 2 > f); {settings}")
    do(worktree, "echo mine > new.txt")
    assert await tidy(worktree) == "it holds another repository"
    assert await worktree.mirror.git("show", f"{worktree.state.saved}:new.txt") == "mine"
    assert await worktree.export(worktree.state.head) and not ran.exists()


@pytest.mark.parametrize(
    ("script", "why"),
    [
        ("echo 1 >> prices.py; git stash -q", "it has a stash"),
        ("git switch -qc side; git commit -qm x --allow-empty; git switch -q -", "another branch"),
        ("git init -q vendored", "another repository"),
        ("echo junk > .git/index", "saving it failed"),
    ],
)
async def test_work_that_a_branch_cannot_hold_keeps_the_worktree(worktree, script, why):
    do(worktree, script)
    assert why in await tidy(worktree) and worktree.tree.exists()


async def test_a_branch_that_was_saved_and_then_left_keeps_the_worktree(worktree):
    do(worktree, "echo 1 > first; git add first; git commit -qm First")
    await worktree.save()
    do(worktree, "git switch -qc another-try origin/trunk; echo 2 > second")
    assert "another branch" in await tidy(worktree)


@pytest.mark.parametrize("script", ["git update-index --assume-unchanged prices.py", "rm -rf .git"])
async def test_changes_that_git_was_told_nothing_of_are_saved(worktree, script):
    do(worktree, f"{script}; echo changed > prices.py")
    assert await tidy(worktree) == ""
    assert await worktree.mirror.git("show", f"{worktree.state.saved}:prices.py") == "changed"


async def test_a_diff_of_a_few_very_long_lines_is_only_counted(worktree):
    state, mirror = worktree.state, worktree.mirror
    for name in "abc":
        (worktree.tree / f"{name}.min.js").write_text(name * 1_900_000)
    await worktree.save()
    changes = await mirror.changes(state.head, state.saved)
    assert changes.added == 3 and await mirror.patch(state.head, state.saved, changes) is None


async def test_one_with_changes_stays_until_it_is_due(worktree):
    worktree.state.keep_until = 2**40
    worktree.note()
    assert await tidy(worktree, now=False) == ""
    await worktree.check_out()
    do(worktree, "touch new")
    assert await tidy(worktree, now=False) == "it was used lately"
