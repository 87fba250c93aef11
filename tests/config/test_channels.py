import pytest

from tagmate.config.channels import ChannelFiles
from tagmate.config.policy import core_schemas
from tagmate.config.settings import load_settings
from tagmate.core.errors import ConfigError
from tests.fakes.slack import GENERAL, RANDOM

SAVED_AS = {
    "clean": lambda text: text.encode(),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "capitals": lambda text: text.upper().replace("```TOML", "```toml").encode(),
    "airy": lambda text: ("\n\n" + text.replace("\n", "  \n\n")).encode(),
}


@pytest.fixture
def load(tmp_path):
    def load(**files):
        for name, content in files.items():
            folder, _, name = name.rpartition("__")
            path = tmp_path / "channels" / (folder or "C1") / name.replace("_", ".")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        settings = load_settings(environ={"DATA_DIR": str(tmp_path)})
        return ChannelFiles(settings, core_schemas()).load("C1")

    return load


@pytest.mark.parametrize("saved", SAVED_AS.values(), ids=SAVED_AS)
@pytest.mark.parametrize(
    "text",
    [
        "[limits]\nmax_tokens_per_day = 5000",
        "max_tokens_per_day = 5_000  # Agreed with finance.",
        "# Budget\nKeep it low.\n```toml\n[limits]\nmax_tokens_per_day = 5000\n```\nThanks!",
    ],
)
def test_a_budget_reads_the_same_however_it_was_saved(load, text, saved):
    budget = load(budget_md=saved(text)).budget
    assert (budget.max_tokens_per_day, budget.max_tokens_per_request) == (5000, 2_000_000)


@pytest.mark.parametrize("saved", SAVED_AS.values(), ids=SAVED_AS)
def test_rules_read_the_same_however_they_were_saved(load, saved):
    config = load(tools_toml=saved('[llm]\nthinking = "low"\n[tools]\nrun_python = "deny"'))
    assert (config.rule("run_python"), config.llm.thinking) == ("deny", "low")


def test_prose_sets_no_limit(load):
    assert (
        load(BUDGET_md="# Budget\nSpend wisely; see [the wiki].").budget.max_tokens_per_day == 10**7
    )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("BUDGET_md", "Hi\nmax_tokens_per_day = lots", "channels/C1/BUDGET.md, line 2: "),
        (
            "tools_toml",
            '\n[tool]\nshell = "deny"',
            "line 2: [tool] is not a known section. Did you mean [tools]?",
        ),
        ("tools_toml", '[tools]\na = "ask"\nb = "no"', "tools.toml, line 3: tools.b"),
        ("tools_toml", "[llm]\nmodel = “o3”", "tools.toml, line 2: "),
        ("tools_toml", "a = " + "[" * 5000, "nested too deeply"),
        ("CHANNEL_md", "ok\ncafé".encode("latin-1"), "CHANNEL.md, line 2: not UTF-8"),
        ("CHANNEL_md", "x" * 300_000, "larger than 256 KB"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_cant_be_used_is_named_with_its_line(load, name, content, message):
    with pytest.raises(ConfigError) as caught:
        load(**{name: content})
    assert message in str(caught.value)


def test_a_channel_inherits_key_by_key(load):
    config = load(
        default__tools_toml='[llm]\nmodel = "o3"\nthinking = "low"\n'
        '[tools]\na = "deny"\n"b*" = "ask"',
        tools_toml='[llm]\nthinking = "high"\n[tools]\n"x*" = "allow"\n"*z" = "deny"\nxyz = "ask"',
        default__BUDGET_md="max_tokens_per_day = 1\nmax_tokens_per_month = 2",
        BUDGET_md="max_tokens_per_day = 3",
    )
    assert (config.llm.model, config.llm.thinking) == ("o3", "high")
    assert (config.budget.max_tokens_per_day, config.budget.max_tokens_per_month) == (3, 2)
    rules = [config.rule(name) for name in ("a", "be", "xy", "xz", "xyz", "other")]
    assert rules == ["deny", "ask", "allow", "deny", "ask", None]


async def test_files_take_effect_without_a_restart_and_a_broken_one_stays_in_its_channel(team):
    await team.start()
    team.write("default", "CHANNEL.md", "Be kind.")
    team.write(GENERAL, "CHANNEL.md", "Speak like a pirate.")
    team.write(GENERAL, "tools.toml", '[llm]\nmodel = "openai/o3"\nthinking = "high"')
    assert (await team.ask("hi")).footer.startswith("o3 · thinking high")
    assert "Be kind.\n\nSpeak like a pirate." in team.prompt
    team.write(GENERAL, "tools.toml", "[llm]\nmodel = oops")
    assert f"channels/{GENERAL}/tools.toml, line 2" in (await team.ask("hi")).text
    assert (await team.ask("hi", channel=RANDOM)).text == "Done."
    assert "Be kind." in team.prompt and "pirate" not in team.prompt


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ('model = "gpt-4o"', "line 1: model belongs under a line that reads [llm]"),
        ('[approvals]\napprovers = "U1"', 'line 2: approvals.approvers: write a list, such as ["'),
    ],
)
def test_a_common_slip_is_told_in_plain_words(load, text, advice):
    with pytest.raises(ConfigError) as error:
        load(tools_toml=text)
    assert advice in str(error.value)


def test_a_file_that_an_editor_gave_a_txt_ending_does_not_lapse(load):
    with pytest.raises(ConfigError, match=r"tools\.toml\.txt is not read\. Rename it"):
        load(tools_toml_txt='[tools]\nfetch_url = "deny"')
    assert load(tools_toml='[tools]\nfetch_url = "ask"').rule("fetch_url") == "ask"
