"""The hub's parsers, given what is almost right. Each answers, or names what is wrong."""

import json
import random
import tomllib
from contextlib import suppress
from dataclasses import replace

import pytest

from tagmate.core.errors import ConfigError
from tagmate.core.report import Report
from tagmate.hub import protocol, quick_json
from tagmate.hub.agent_files import read_agent, with_tools, with_wishes, without_tools
from tagmate.hub.install import Setup, codex
from tagmate.hub.moving import config
from tagmate.hub.rules import load_rules
from tests.fakes.mutants import mutants
from tests.hub.place import SERVER, request

PIECES = [*" \t\n\r\0#,:-[]{}\"'\\&*|", "- ", "!!int ", '"\\ud83d"', '"\\UFFFFFFFF"', "2024-13-45"]
AGENT = """\
---
description: Use when: asked
tools: Read, Grep # mine
channels:
  global: [a, b]
  project:
    - qa # why
dm_policy: closed
---
"""
OLD = """\
default_channels:
  global:
    - {name: general, access_type: Open}
settings:
  message_retention_days: "90"
"""


def garbled(text, count):
    rng = random.Random(1)
    for _ in range(count):
        at = rng.choice([rng.randrange(len(text)), text.rfind(": ", 0, rng.randrange(200)) + 2])
        yield text[:at] + rng.choice(PIECES) + text[at + rng.choice([0, 0, 1, 4]) :]


def test_an_edit_of_any_agent_file_changes_only_what_was_asked(tmp_path):
    path, edited = tmp_path / "a.md", 0
    for text in garbled(AGENT, 150):
        path.write_bytes(text.encode())
        if not (before := read_agent(path)) or before.problem:
            continue
        path.write_bytes(with_tools(text, ["*"]).encode())
        assert read_agent(path) == before
        wishes = replace(before.profile.channels, project=["qa", "new"])
        with suppress(ConfigError):
            _, after = with_wishes(text, path, lambda _, wishes=wishes: wishes)
            assert after == replace(before.profile, channels=wishes)
            edited += 1
    assert edited > 30


def test_a_privacy_setting_that_is_there_twice_is_named_as_that(tmp_path):
    (path := tmp_path / "a.md").write_text(AGENT.replace("tools:", "dm_policy: open\ntools:"))
    assert "dm_policy: it is there twice" in read_agent(path).problem


def test_long_runs_and_nested_aliases_in_an_agent_file_are_read(tmp_path):
    """A parser that is quadratic in any of these would not end."""
    levels = (f"&a{n + 1} [*a{n}, *a{n}, *a{n}]" for n in range(30))
    nested = f"---\ntools: [&a0 x, {', '.join(levels)}]\n---\n"
    assert with_tools(nested, ["*"]) == nested
    spaced = AGENT.replace("Read,", "Read," + " " * 19_000)
    assert without_tools(given := with_tools(spaced, ["*"]), ["*"]) == spaced != given
    keys = "".join(f"k{n}: v\n" for n in range(10_000))
    (path := tmp_path / "a.md").write_text(AGENT.replace("tools:", f"{keys}tools:"))
    assert read_agent(path).profile.dm_policy == "closed"


async def test_escapes_and_odd_file_names_keep_no_agent_out(place):
    path = place.root("api") / ".claude" / "agents" / "caf\udce9.md"
    path.parent.mkdir()
    path.write_text('---\nname: odd\ndescription: "Glad \\ud83d\\ude00\\0 \\ud83d"\n---\n')
    assert "odd - Glad 😀 �" in await (await place.agent("api", "alice")).list_agents()


def test_the_older_tools_settings_are_carried_over_or_refused(tmp_path):
    def carried(text):
        (tmp_path / "hub.toml").unlink(missing_ok=True)
        (path := tmp_path / "old.yaml").write_bytes(text.encode())
        config.move(path, tmp_path, Report())

    carried(OLD)
    rules = load_rules(tmp_path)
    assert (rules.message_retention_days, rules.global_channels) == (90, {"general": ""})
    for text in garbled(OLD, 100):
        try:
            carried(text)
        except ConfigError as error:
            assert "old.yaml" in str(error) and not (tmp_path / "hub.toml").exists()


def test_installing_changes_nothing_else_that_codexs_settings_say(tmp_path):
    (path := tmp_path / ".codex" / "config.toml").parent.mkdir()
    path.write_text('mcp_servers.a.command = "x"\nmodel = "y"\n[tui]\nx = 1\n')
    with pytest.raises(ConfigError, match=r"\[mcp_servers.NAME\]"):
        codex.plan(setup := Setup(tmp_path, False, tmp_path), install=True)
    for text in garbled('model = "y"\n[mcp_servers.a]\nargs = ["x"] # c\n\n[tui]\nx = 1\n', 100):
        path.write_bytes(text.encode())
        with suppress(ConfigError, tomllib.TOMLDecodeError):
            after = tomllib.loads(codex.plan(setup, install=True)[0].after)
            assert after["mcp_servers"].pop("tagmate")
            assert after == {"mcp_servers": {}} | tomllib.loads(text)


def test_the_hooks_json_is_the_standard_librarys():
    def outcome(module, text):
        with suppress(ValueError, RecursionError):
            return module.dumps(module.loads(text.encode()))

    sound = json.dumps({"a": [1, -2.5e9, "é\n\ud83d", None, True], "b": {"c": "d"}})
    for text in (sound, "[" * 100_000, *garbled(sound, 500)):
        assert outcome(quick_json, text) == outcome(json, text)


@pytest.mark.both_stores
async def test_no_request_breaks_the_server(place):
    alice = await place.agent("api", "alice")
    calls = {
        "send_messages": {"messages": [{"channel_id": "dev", "content": "a", "metadata": {}}]},
        "send_direct_message": {"recipient_id": "assistant", "content": "a", "thread_id": "b"},
        "get_messages": {"limit": 3, "since": "2h"},
        "get_thread": {"thread_id": "1"},
        "write_note": {"content": "a", "tags": ["b"], "session_context": "c"},
        "get_recent_notes": {"agent_id": "alice", "session_id": "c"},
    }
    sound = [
        json.loads(request("tools/call", {"name": name, "arguments": arguments}))
        for name, arguments in calls.items()
    ]
    for sent in (*map(json.dumps, mutants(sound)), *garbled(json.dumps(sound[:2]), 50)):
        answer = await SERVER.answer(alice.session, sent.encode())
        assert str(protocol.BROKEN) not in json.dumps(answer), sent
