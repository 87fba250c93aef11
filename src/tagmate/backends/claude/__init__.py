"""Claude Code, through the Claude Agent SDK and the program that it bundles."""
