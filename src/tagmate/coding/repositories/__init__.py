"""Repositories that the operator grants to a channel, with a worktree for each thread.

repositories/<channel>/<repository>/mirror.git    ours: the agent can only read it
repositories/<channel>/<repository>/<thread>/     state.json, which is ours, and the worktree

A worktree has a git folder of its own that borrows the mirror's objects. Once an agent has had it,
git is never run on it outside a sandbox.
"""

from pathlib import Path

from tagmate.config.settings import Settings

TIDY = "worktree"  # The timer that clears one away.


def root_of(settings: Settings) -> Path:
    return settings.data_dir / "repositories"
