"""Where a project and its agents are. The hook imports this, so it loads no other module."""

# ruff: noqa: PTH110, PTH111, PTH118, PTH120
import os

SERVER = "tagmate"  # As clients call it, so its tools are mcp__tagmate__NAME.
MAIN_AGENT = "assistant"


def project_root(start: str) -> str:
    """The nearest folder with `.claude` or `.git`, or else with `.codex`, or else this one.

    Claude Code leaves `.claude` wherever it was once started. One in the home folder, or above
    several repositories, must not make one project of everything under it.
    """
    start, home = os.path.realpath(start), os.path.realpath(os.path.expanduser("~"))
    chain = [start]
    while chain[-1] != home and (parent := os.path.dirname(chain[-1])) not in (chain[-1], home):
        chain.append(parent)
    for marks in ((".claude", ".git"), (".codex",)):
        for folder in chain:
            if any(os.path.exists(os.path.join(folder, mark)) for mark in marks):
                return folder
    return start


def claude_home() -> str:
    return os.path.expanduser(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude")


def doors(data_dir: str) -> str:
    """Has a file for each running stdio server, which tells hooks how to reach it."""
    return os.path.join(data_dir, "hub-doors")
