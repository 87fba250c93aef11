"""Claude Code, through the Claude Agent SDK and the program that it bundles."""

from tagmate.backends.claude.agent import Claude

__all__ = ["Claude"]
