"""What is a command, and what is a sentence for the agent."""

import pytest

from tagmate import commands
from tagmate.config.settings import load_settings
from tagmate.core.secrets import Redactor
from tagmate.runtime.plugins import Registry


@pytest.fixture
def registry(tmp_path):
    registry = Registry(load_settings(environ={"DATA_DIR": str(tmp_path)}), Redactor({}))
    commands.register(registry)
    return registry


@pytest.mark.parametrize(
    "text",
    [
        *("help me debug this", "model this for me", "model this", "model churn", "model Q3"),
        *("status of REQ-1?", "tools allow us to ship faster", "reset the staging db", "resets"),
        *("effort estimate?", "effort needed", "high effort", "mute the alert", "stop the server"),
        *("model gpt-4o versus claude, which is cheaper?", "tools like web_search", "help\nme"),
        *("tools allow read_file to see secrets?", "settings page is broken", "unmute Bob"),
        *("timezone for Priya?", "timezone handling is broken again", "timezone Berlin?"),
        *("mcp", "ambient noise", "tools deny " + "a_" * 100_000, "*" * 200_000),
    ],
    ids=lambda text: text[:40],
)
def test_a_sentence_is_no_command(registry, text):
    assert registry.find_command(text) is None


@pytest.mark.parametrize(
    "style",
    ["{}", "`{}`", "*{}*", "**{}**", "_{}_", "“{}”", "{}.", "`{}`!", "```{}```", "*{}.*"],
)
@pytest.mark.parametrize("space", [" ", "\u00a0", "  ", "\n"])
def test_formatting_and_case_change_nothing(registry, style, space):
    examples = {"<name>": "gpt-4o", "<level>": "high", "allow|ask|deny": "deny"}
    examples |= {"<limit>": "max_tokens_per_day", "<amount>": "500k", "<zone>": "Asia/Tokyo"}
    for command in filter(lambda command: command.usage, registry.commands):
        text = space.join(examples.get(word, word) for word in command.usage.split())
        for typed in (text, text.upper(), text.capitalize()):
            assert registry.find_command(style.format(typed))[0] is command
