import random

import pytest

from tests.fakes.model import Reply, text_of
from tests.fakes.slack import ALICE, BOB, GENERAL, RANDOM

SEARCH = [("search_channel_history", {"query": "x"})]


def spent(team):
    return team.rows("SELECT coalesce(sum(input + output), 0) AS n FROM usage")[0]["n"]


def limit_of(body):
    return body.get("max_completion_tokens") or body["max_tokens"]


@pytest.mark.both_stores
async def test_each_request_is_recorded_with_its_requester_and_price(team):
    await team.start()
    team.model.script = [Reply("Hi.", usage=(1000, 100))]
    await team.ask("hi", BOB)
    [row] = team.rows("SELECT requester_id, model, input, output, held, cost FROM usage")
    assert list(row.values()) == [BOB, "openai/gpt-4o", 1000, 100, None, pytest.approx(0.0035)]


async def test_a_server_that_reports_no_usage_is_not_free(team):
    await team.start()
    team.model.script = [Reply("word " * 100, usage=False)]
    await team.ask("hi")
    [row] = team.rows("SELECT * FROM usage")
    assert row["estimated"] and row["input"] > 200 and row["output"] >= 100


@pytest.mark.parametrize("key", ["request", "day", "month"])
async def test_a_limit_refuses_before_the_model_is_called_and_only_in_its_channel(team, key):
    team.write(
        GENERAL, "BUDGET.md", f"# Budget\n\n```toml\n[limits]\nmax_tokens_per_{key} = 100\n```"
    )
    await team.start()
    assert f"max_tokens_per_{key}" in (await team.ask("hi")).text
    assert not team.model.requests
    assert (await team.ask("hi", channel=RANDOM)).text == "Done."


async def test_the_installation_has_a_limit_of_its_own(team):
    await team.start(TAGMATE_TOKENS_PER_DAY=30_000)
    team.model.script = [Reply("Big.", usage=(29_000, 10))]
    await team.ask("hi")
    assert "TAGMATE_TOKENS_PER_DAY" in (await team.ask("hi", channel=RANDOM)).text


async def test_cached_tokens_are_priced_as_such_and_at_the_operators_own_rates(team):
    await team.start()
    cached = {"prompt_tokens_details": {"cached_tokens": 800}}
    team.model.respond = lambda body: Reply(
        "Hi.", usage={"prompt_tokens": 1000, "completion_tokens": 100} | cached
    )
    await team.ask("hi")
    rates = '["openai/gpt-4*"]\ninput = 1\noutput = 2\ncache_read = 0.1'
    (team.data_dir / "Prices.toml").write_text(rates)
    await team.ask("hi")
    assert team.rows("SELECT cost FROM usage") == [
        {"cost": pytest.approx((200 * 2.5 + 800 * 1.25 + 100 * 10) / 1e6)},
        {"cost": pytest.approx((200 * 1 + 800 * 0.1 + 100 * 2) / 1e6)},
    ]


async def test_under_a_money_cap_an_unpriced_model_is_refused_and_a_free_one_is_not(team):
    await team.start(LLM_MODEL="compatible/mystery", COMPATIBLE_BASE_URL=team.model.url)
    assert (await team.ask("hi")).text == "Done."
    (team.data_dir / "BUDGET.md").write_text("Monthly budget: $0")
    assert "no price for `compatible/mystery`" in (await team.ask("hi")).text
    (team.data_dir / "prices.toml").write_text('["compatible/mystery"]\ninput = 0')
    assert "DATA_DIR/prices.toml, line 1" in (await team.ask("hi")).text
    assert len(team.model.requests) == 1
    (team.data_dir / "prices.toml").write_text('["compatible/mystery"]\ninput = 0\noutput = 0')
    assert (await team.ask("hi")).text == "Done."


async def test_near_a_money_cap_the_output_limit_shrinks(team):
    team.write(GENERAL, "BUDGET.md", "max_usd_per_request = 0.05")
    await team.start()
    await team.ask("hi")
    await team.ask("hi", channel=RANDOM)
    near, far = map(limit_of, team.model.requests)
    assert 256 <= near < 5000 < far


@pytest.mark.both_stores
async def test_a_persons_limit_follows_them_and_nobody_else(team):
    await team.start()
    team.model.script = [Reply("Big.", usage=(29_000, 10))]
    await team.ask("hi")
    (team.data_dir / "BUDGET.md").write_text("max_tokens_per_person_per_month = 30k")
    said = (await team.ask("hi", channel=RANDOM)).text
    assert "30,000 tokens a month in all channels: 29,010 used" in said
    assert (await team.ask("hi", BOB)).text == "Done."


async def test_one_warning_at_the_alert_level(team):
    team.write(GENERAL, "BUDGET.md", "max_tokens_per_day = 100000\nalert_at_percent = 3")
    await team.start()
    team.model.respond = lambda body: Reply("Hi.", usage=(1900, 100))
    for _ in range(3):
        await team.ask("hi")
    [warning] = [reply.text for reply in team.slack.replies(GENERAL) if "has used" in reply.text]
    assert "4,000 of its 100,000 tokens a day" in warning


@pytest.mark.both_engines
async def test_greedy_runs_side_by_side_never_pass_the_cap(team):
    dice, cap = random.Random(1), 77_000
    team.write(GENERAL, "BUDGET.md", f"max_tokens_per_day = {cap}")
    await team.start()
    billed = []

    def greedy(body):
        used = len(text_of(body)) // 2, dice.choice([limit_of(body), 50])
        billed.append(sum(used))
        return Reply(calls=SEARCH, usage=used, delay=dice.random() / 50)

    team.model.respond = greedy
    for _ in range(8):
        await team.slack.mention(GENERAL, ALICE, "go")
    await team.idle()
    assert cap * 0.8 < sum(billed) == spent(team) <= cap
    assert not team.rows("SELECT * FROM spend WHERE held != 0")
    assert sum("reached its limit" in reply.text for reply in team.slack.replies(GENERAL)) == 8
