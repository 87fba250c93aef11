"""Whatever is typed, a command does its work or says what is wrong."""

import os
import re
import signal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tagmate.cli import _env_file_first
from tagmate.cli.commands.bridges import _hours
from tagmate.core.errors import TagmateError
from tests.cli.test_talk import terminal
from tests.fakes.slack import GENERAL
from tests.governance.commandline import tagmate

quick = settings(derandomize=True, deadline=None, database=None, max_examples=150)


@quick
@given(st.lists(st.sampled_from(["ask", "--", "--env-file", "--env-file=a", "b", "-"])))
def test_moving_env_file_to_the_front_loses_no_word(words):
    moved = _env_file_first(words)
    assert sorted(moved) == sorted(words) or moved == ["--env-file"]


@quick
@given(st.text() | st.text("019. hdwaysekourli", max_size=8))
def test_a_period_is_positive_or_refused(written):
    try:
        assert _hours(written) > 0
    except TagmateError as error:
        assert "--every" in str(error)


async def test_a_reading_command_loads_only_its_plugin_unless_the_files_need_more(team):
    async def loaded():
        status, _, err = await team.cli("schedules", "list", PYTHONPROFILEIMPORTTIME="1")
        assert (status, "No schedules" in err) == (0, True), err
        return set(re.findall(r"\| +([\w.]+)$", err, re.MULTILINE))

    await team.start()
    heavy = {"aiohttp", "numpy", "openai", "pydantic_ai", "mcp", "fastapi", "alembic"}
    assert not await loaded() & {"tagmate.memory.changes", *heavy}
    team.write("default", "tools.toml", "[memory]\ncurate = false")
    assert not await loaded() & heavy
    assert "This installation" in (await tagmate(team, "budget")).stdout
    team.write("default", "tools.toml", "[[webhooks]]")
    with pytest.raises(TagmateError, match=r"Did you mean \[webhook\]"):
        await tagmate(team, "webhooks", "list")


@pytest.mark.parametrize(
    ("words", "told"),
    [
        (("logs", "--person", b"Jos\xe9"), "not UTF-8"),
        (("import", "slack", "~nobody_/export"), "~nobody_/export does not exist"),
        (("import", "slack", "a" * 300), "File name too long"),
    ],
)
async def test_a_bad_argument_is_named(team, words, told):
    status, _, err = await team.cli(*words)
    assert status == 1 and told in err and "Traceback" not in err


async def test_ctrl_c_at_a_question_ends_the_command_and_erases_nothing(team):
    await (await team.start()).say("Keep me")
    async with terminal(team, "forget", "-c", GENERAL) as (process, _, expect):
        await expect("[y/N]")
        process.send_signal(signal.SIGINT)
        assert await process.wait() == 130
    assert team.rows("SELECT text FROM messages") == [{"text": "Keep me"}]


async def test_a_closed_standard_input_is_an_empty_one(team):
    await team.start()
    process = await team.child("ask", "help", preexec_fn=lambda: os.close(0))
    assert await process.wait() == 0
