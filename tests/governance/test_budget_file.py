import random

import pytest

from tagmate.config.budget import Budget, parse_budget, with_limit
from tagmate.config.prices import parse_prices, rates_in
from tagmate.core.errors import ConfigError
from tagmate.core.model import Rates

DAY, MONTH = "max_tokens_per_day", "max_usd_per_month"
TYPED = [
    *(
        (line, DAY, 1_500_000)
        for line in (
            "max_tokens_per_day = 1500000",
            "limits.max_tokens_per_day=1_500_000 # Agreed.",
            'max_tokens_per_day = "1,500,000"',
            "max_tokens_per_day = “1.500.000”",
            "max_tokens_per_day = 1\u202f500\u202f000",
            "max_tokens_per_day = 1'500'000",
            "max_tokens_per_day = 15,00,000",
            "max_tokens_per_day = 1.5e6",
            "max_tokens_per_day = 1500000.0",
            "- max_tokens_per_day: 1.5M",
            "* **max_tokens_per_day**: 1,5 million tokens",
            "1. `max_tokens_per_day` = 1500k (for now)",
            "> max\\_tokens\\_per\\_day = 1500K.",
            "| max-tokens-per-day | 1,500,000 | Since May |",
            "**Max tokens per day:** 1.5 million",
            "Daily limit: 1.5M tokens",
            "Token budget: 1.5M/day",
            "Tokens per day: 1500000 <!-- was 2M -->",
        )
    ),
    *(
        (line, MONTH, 1250.5)
        for line in (
            "max_usd_per_month = 1250.5",
            "max_cost_per_month = $1,250.50",
            "max_usd_per_month = 1.250,50 USD",
            "- Monthly budget: $1250.50",
            "Budget: US$ 1250,5 a month",
            "| Monthly limit ($) | 1250.50 |",
        )
    ),
    ("Limit per user: $0.125 per day", "max_usd_per_person_per_day", 0.125),
    ("max_usd_per_run = .5", "max_usd_per_request", 0.5),
    ("max_tokens_per_month = unlimited", "max_tokens_per_month", None),
    ("alert_at_percent = 75%", "alert_at_percent", 75),
    ("Warn at: 75 %", "alert_at_percent", 75),
]


def read(text):
    return parse_budget(text, "BUDGET.md").model_dump(exclude_unset=True)


def test_a_limit_reads_the_same_however_it_is_typed():
    for line, key, value in TYPED:
        assert read(f"# Budget\n\nBe frugal.\n{line}\n") == {key: value}, line


def test_prose_and_comments_set_nothing():
    text = (
        "# Budget\nOwner: Dana\nBudget: agreed with finance in 2026\nSpend this month: $12\n"
        "| Limit | Value |\n|---|---|\n[The wiki](https://example.com/a=1)\nWe spent $40 in May.\n"
        "# max_tokens_per_day = 5\n<!--\nmax_tokens_per_day = 6\n-->\nLimits:\n[limits]"
    )
    assert read(text) == {}
    assert read(f"Finance allows at most $50 a month.\n{MONTH} = 50") == {MONTH: 50}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("max_tokens_per_day = 5.000", "Write 5000 or 5"),
        ("max_tokens_per_day = -1", "'-1' is not an amount"),
        ("max_tokens_per_day =", "is not an amount"),
        ("max_tokens_per_day = 1,2,3", "is not a number"),
        ("max_tokens_per_day = 1.5", "whole number"),
        ("max_tokens_per_day = 9e99", "less than or equal to"),
        ("max_tokens_per_day = none", "needs a number"),
        ("max_tokens_per_day = $5", "not a known limit"),
        ("max_tokens_per_week = 5", "not a known limit"),
        ("- max_tokns_per_day: 5", "not a known limit"),
        ("Weekly limit: $5", "not a known limit"),
        ("Limit: 500k tokens", "not a known limit"),
        ("Daily limit: 500", "not a known limit"),
        ("Monthly budget: €50", "US dollars"),
        ("max_usd_per_month = nan", "is not an amount"),
        ("alert_at_percent = 0.8", "Write 80"),
        ("alert_at_percent = 120", "less than or equal to 100"),
        ("[limit]", "not a known section"),
        ("Please set max_tokens_per_day to 5000", "would not apply"),
        ("Keep it under $50 a month.", "would not apply"),
    ],
)
def test_what_would_not_apply_is_an_error_with_its_line(line, message):
    with pytest.raises(ConfigError, match=r"^BUDGET.md, line 2: ") as caught:
        read(f"Hi\n{line}")
    assert message in str(caught.value)


def test_a_limit_set_twice_is_an_error():
    with pytest.raises(ConfigError, match="line 2: max_tokens_per_day is set twice"):
        read("max_tokens_per_day = 1\nDaily limit: 2 tokens")


def test_an_edit_changes_one_limit_and_keeps_the_rest():
    dice = random.Random(0)
    for _ in range(300):
        lines = {key: line for line, key, _ in dice.sample(TYPED, dice.randrange(4))}
        text = "\n".join(("# Budget", "Be frugal.", *lines.values(), "Thanks!"))
        key = dice.choice(list(Budget.model_fields))
        value = dice.choice([1, 50] + [2.125, 0.0001] * ("usd" in key) + [10**9] * ("tok" in key))
        edited = with_limit(text, "", key, value)
        assert read(edited) == read(text) | {key: value}, edited
        assert all(
            note in edited for note in ("Agreed", "Since", "Thanks", "was 2") if note in text
        )
        rest = {name: value for name, value in read(text).items() if name != key}
        assert read(with_limit(edited, "", key, None, inherit=True)) == rest


def test_a_new_limit_is_never_written_into_a_comment():
    text = "max_tokens_per_day = 5000 <!-- agreed\nin May -->\n"
    with pytest.raises(ConfigError, match="Move it to lines of its own"):
        with_limit(text, "BUDGET.md", MONTH, 20)


def test_any_text_is_read_or_refused_in_words():
    dice = random.Random(1)
    parts = [part for line, *_ in TYPED for part in line.split()] + list("\n|#<>-.,_$e٣²")
    for _ in range(1500):
        try:
            read(dice.choice(["", " "]).join(dice.choices(parts, k=dice.randrange(1, 7))))
        except ConfigError as error:
            assert ", line " in str(error)


def test_prices_go_by_name_and_then_by_the_longest_pattern():
    prices = parse_prices(
        '["compatible/*"]\ninput = 0\noutput = 0\n["compatible/big*"]\ninput = 1\noutput = 2\n'
        '["Compatible/Big-3.1"]\nInput = "$2.50"\noutput = 9\ncache_read = 0.25',
        "prices.toml",
    )
    assert rates_in(prices, "compatible/big-3.1") == Rates(2.5, 9, 0.25, 2.5)
    assert rates_in(prices, "compatible/bigger") == Rates(1, 2, 1, 1)
    assert rates_in(prices, "compatible/small") == Rates(0, 0, 0, 0)
    assert rates_in(prices, "openai/gpt-4o") is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[gpt-4o]\ninput = 1\noutput = 1", "names no model"),
        ('\n["a/b"]\ninput = 1', "line 2: a/b.output"),
        ('["a/b"]\ninput = -1\noutput = 1', "line 2: a/b.input"),
        ('["a/b"]\ninput = nan\noutput = 1', "line 2: a/b.input"),
    ],
)
def test_a_bad_price_is_named(text, message):
    with pytest.raises(ConfigError, match=message):
        parse_prices(text, "prices.toml")
