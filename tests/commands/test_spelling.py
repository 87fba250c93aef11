"""What is a command, and what is a sentence for the agent."""

import pytest

from tagmate.app import load_registry
from tagmate.config.settings import load_settings
from tagmate.core.secrets import Redactor
from tests.typos import typos


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("data")
    return load_registry(load_settings(environ={"DATA_DIR": str(tmp_path)}), Redactor({}))


@pytest.mark.parametrize(
    "text",
    [
        *("help me debug this", "model this for me", "model this", "model churn", "model Q3"),
        *("status of REQ-1?", "tools allow us to ship faster", "reset the staging db", "resets"),
        *("effort estimate?", "effort needed", "high effort", "mute the alert", "stop the server"),
        *("model gpt-4o versus claude, which is cheaper?", "tools like web_search", "help\nme"),
        *("tools allow read_file to see secrets?", "settings page is broken", "unmute Bob"),
        *("timezone for Priya?", "timezone handling is broken again", "timezone Berlin?"),
        *("mcp is slow", "ambient noise", "tools deny " + "a_" * 100_000, "*" * 200_000),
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
    examples |= {"<number>": "3", "<numbers>": "3", "<fact>": "x", "on|dry-run|off": "on"}
    examples |= {"allow|deny": "deny", "<server>": "wiki"}
    for command in (c for c in registry.commands if c.usage and not c.usage.startswith("fast")):
        text = space.join(examples.get(word, word) for word in command.usage.split())
        for typed in (text, text.upper(), text.capitalize()):
            assert registry.find_command(style.format(typed))[0] is command


def test_the_numbers_of_any_command_can_be_read(registry):
    typed = "memory correct 3 x", "`schedules run 3 now`", "ambient log 5", "memory undo #4"
    found = [command[1] for command in map(registry.find_command, typos(*typed)) if command]
    numbers = [int(given[key]) for given in found for key in ("number", "count") if key in given]
    assert len(numbers) > 50 and max(numbers) < 2**31
