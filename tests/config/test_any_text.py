import pytest

from tagmate.app import load_registry
from tagmate.config.amounts import parse_amount, spelt
from tagmate.config.policy import core_schemas, parse_policy
from tagmate.config.settings import load_settings
from tagmate.core.errors import ConfigError
from tagmate.core.secrets import Redactor
from tests.typos import typos

POLICIES = (
    '[llm]\nthinking = "low"\n[tools]\n"mcp__*" = "ask"\n[approvals]\nexpire_hours = 2',
    '[ambient]\nmode = "on"\nquiet_hours = "7pm to 8am"\nheartbeat = "0 9 * * *"',
    '[[webhook]]\nname = "a"\ninstruction = "b"\ntoken = "${X}"\n[retention]\ndays = 3',
)


def test_any_policy_is_read_or_refused_by_its_name(tmp_path):
    settings = load_settings(environ={"DATA_DIR": str(tmp_path)})
    schemas = load_registry(settings, Redactor({})).schemas
    for text in (*typos(*POLICIES), "a = " + "9" * 5000, "a = " + "[" * 5000):
        try:
            assert parse_policy(text, "tools.toml", schemas).keys() <= schemas.keys()
        except ConfigError as error:
            assert str(error).startswith("tools.toml")


def test_a_rule_does_not_lapse_behind_another_spelling():
    text = '[tools]\nWeb_Fetch = "deny"\nweb_fetch = "allow"'
    with pytest.raises(ConfigError, match=r"line 2: tools\.Web_Fetch is set twice"):
        parse_policy(text, "tools.toml", core_schemas())


def test_any_amount_is_refused_or_reads_the_same_once_written_back():
    for text in typos("$1,500.50", "2.5M tokens", "80%", "1e6", "1 000 000"):
        try:
            number = float(parse_amount(text).number)
        except ValueError as error:
            assert "Write" in str(error) or "not a number" in str(error)
        else:
            assert number > 1e30 or float(parse_amount(spelt(number)).number) == number
