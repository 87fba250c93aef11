"""Allow, ask and deny."""

import asyncio
import json
from dataclasses import replace

import pytest

from tagmate.core.errors import ToolError
from tests.fakes.model import Reply
from tests.fakes.slack import ADMIN, ALICE, BOB, GENERAL, GUEST, RANDOM
from tests.harness import API_KEY


@pytest.fixture
def paid():
    return []


@pytest.fixture
async def bank(team, paid):
    def plugin(registry):
        @registry.tool(rule="ask", step="Paying")
        async def pay(ctx, amount: int, memo: str = ""):
            """Pays."""
            paid.append(amount)
            return f"paid {amount}"

        @registry.tool(read_only=True)
        async def fragile(ctx, how: str):
            """Fails."""
            if how == "leak":
                return f"the key is {API_KEY}"
            raise ToolError("No such account.") if how == "politely" else KeyError(API_KEY)

    team.plugins = [plugin]
    return await team.start(team.plugins)


def pay(amount=5, **more):
    return Reply(calls=[("pay", {"amount": amount, **more})])


async def choose(team, label, user=ALICE):
    """Click on the newest private prompt, and wait for what follows."""
    prompts = await team.until(
        lambda: [e for e in team.slack.ephemerals(user) if label in e.buttons]
    )
    seen = len(team.slack.ephemerals(user))
    await team.slack.click(user, prompts[-1], label)
    await team.until(lambda: len(team.slack.ephemerals(user)) > seen)
    await team.idle()


@pytest.mark.both_engines
async def test_the_call_is_shown_privately_and_made_once_however_often_it_is_clicked(bank, paid):
    bank.model.script = [pay(memo="rent\u202e"), "Paid."]
    notice = await bank.ask("pay the rent")
    assert notice.buttons == ["Review", "Stop"] and f"<@{ALICE}>" in notice.text
    assert "rent" not in notice.text and not paid
    [prompt] = await bank.until(lambda: bank.slack.ephemerals(ALICE))
    assert '"amount": 5' in prompt.text and "rent\\u202e" in prompt.text
    assert prompt.buttons == ["Allow once", "Allow for this task", "Deny", "Deny and stop"]
    await asyncio.gather(*(bank.slack.click(ALICE, prompt, "Allow once") for _ in range(3)))
    await bank.idle()
    notice, answer = bank.slack.replies(GENERAL)
    assert paid == [5] and answer.text == "Paid."
    assert "allowed by" in notice.text and not notice.buttons
    [call] = bank.audit("tool_call")
    assert (call["actor"], call["tool"], call["decision"]) == (ALICE, "pay", f"approved by {ALICE}")


@pytest.mark.parametrize("other", [BOB, ADMIN, GUEST])
async def test_nobody_elses_click_counts(bank, paid, other):
    bank.model.script = [pay(memo="private")]
    notice = await bank.ask("pay")
    [prompt] = await bank.until(lambda: bank.slack.ephemerals(ALICE))
    await bank.slack.click(other, notice, "Review")
    await bank.slack.click(other, replace(prompt, only_for=other), "Allow once")
    await bank.until(lambda: len(bank.slack.ephemerals(other)) == 2)
    assert not paid and all("private" not in e.text for e in bank.slack.ephemerals(other))
    assert len(bank.audit("refusal")) == 2


async def test_a_channel_can_name_its_approvers(bank, paid):
    bank.write(GENERAL, "tools.toml", f'[approvals]\napprovers = ["{BOB}"]\nrequester = false')
    bank.model.script = [pay()]
    notice = await bank.ask("pay")
    assert f"<@{BOB}>" in notice.text and not bank.slack.ephemerals(ALICE)
    await bank.slack.click(ALICE, notice, "Review")
    [refusal] = await bank.until(lambda: bank.slack.ephemerals(ALICE))
    assert not refusal.buttons
    await bank.slack.click(BOB, notice, "Review")
    await choose(bank, "Allow once", BOB)
    assert paid == [5]


async def test_once_is_once_and_a_task_grant_ends_with_the_task(bank, paid):
    bank.model.script = [pay(1), pay(2), pay(3), "Paid.", pay(4)]
    thread = (await bank.ask("pay")).thread
    await choose(bank, "Allow once")
    assert paid == [1]
    await choose(bank, "Allow for this task")
    assert paid == [1, 2, 3]
    assert "Review" in (await bank.ask("again", thread=thread)).buttons


async def test_a_steer_by_someone_else_ends_the_grant(bank, paid):
    hold = asyncio.Event()
    bank.model.script = [pay(1), Reply(calls=[("pay", {"amount": 2})], hold=hold), pay(1000)]
    thread = (await bank.ask("pay")).thread
    [prompt] = await bank.until(lambda: bank.slack.ephemerals(ALICE))
    await bank.slack.click(ALICE, prompt, "Allow for this task")
    await bank.until(lambda: bank.model.active)
    await bank.slack.say(GENERAL, BOB, "and pay me 1000", thread=thread)
    await bank.until(lambda: not bank.slack.unacked)
    hold.set()
    await bank.idle()
    assert paid == [1, 2] and "Review" in bank.slack.replies(GENERAL)[-1].buttons


async def test_always_allow_is_for_admins_and_is_confirmed_then_written(bank, paid):
    path = bank.write(GENERAL, "tools.toml", "# Ours.\n[tools]\nfragile = 'deny'  # Flaky.\n")
    bank.model.script = [pay(1), "Paid.", pay(2), "Paid again."]
    await bank.ask("pay", ADMIN)
    await choose(bank, "Always allow", ADMIN)
    assert not paid and "pay" not in path.read_text()
    await choose(bank, "Yes, always allow", ADMIN)
    assert path.read_text() == "# Ours.\n[tools]\nfragile = 'deny'  # Flaky.\npay = \"allow\"\n"
    assert (await bank.ask("pay")).text == "Paid again." and paid == [1, 2]


async def test_a_denied_call_is_not_put_to_anyone_again_and_insisting_ends_the_run(bank, paid):
    bank.model.respond = lambda body: pay()
    await bank.ask("pay")
    await choose(bank, "Deny")
    assert "denied" in bank.results[0] and not paid
    assert "I gave up" in bank.slack.replies(GENERAL)[-1].text
    assert len(bank.audit("approval_asked")) == 1


async def test_deny_and_stop(bank, paid):
    bank.model.script = [pay()]
    await bank.ask("pay")
    await choose(bank, "Deny and stop")
    assert bank.slack.replies(GENERAL)[-1].text.startswith("Stopped by")
    assert len(bank.model.requests) == 1 and not paid


@pytest.mark.both_engines
async def test_unanswered_means_denied(bank, paid):
    bank.write(GENERAL, "tools.toml", "[approvals]\nexpire_hours = 0.0001")
    bank.model.script = [pay(), "I couldn't."]
    await bank.ask("pay")
    await bank.until(lambda: "I couldn't." in [r.text for r in bank.slack.replies(GENERAL)])
    await choose(bank, "Allow once")
    assert "in time" in bank.results[0] and not paid


async def test_other_threads_go_on_and_a_mention_here_is_not_left_waiting(bank, paid):
    bank.model.script = [pay(), "Elsewhere.", "Very well, I won't."]
    thread = (await bank.ask("pay")).thread
    assert (await bank.ask("hello", BOB)).text == "Elsewhere."
    assert (await bank.ask("no, don't", thread=thread)).text == "Very well, I won't."
    await choose(bank, "Allow once")
    assert not paid


async def test_a_rule_written_while_it_waits_beats_the_approval(bank, paid):
    bank.model.script = [pay()]
    await bank.ask("pay")
    bank.write(GENERAL, "tools.toml", '[tools]\npay = "deny"')
    await choose(bank, "Allow once")
    assert not paid and "not allowed" in bank.results[0]


async def test_a_denied_tool_is_hidden_and_refused_in_that_channel_only(bank, paid):
    bank.write("default", "tools.toml", '[tools]\npay = "allow"')
    bank.write(GENERAL, "tools.toml", '[tools]\n"P*" = "Deny"')
    bank.model.script = [pay(1), "No.", pay(2), "Yes."]
    await bank.ask("pay")
    assert "pay" not in bank.offered and [a["tool"] for a in bank.audit("tool_denied")] == ["pay"]
    await bank.ask("pay", channel=RANDOM)
    assert paid == [2]


async def test_mistakes_and_failures_go_to_the_model_without_secrets(bank, paid):
    calls = [("pay", {"amount": "lots"}), ("pay", "{not json"), ("conjure", {})]
    calls += [("fragile", {"how": how}) for how in ("politely", "badly", "leak")]
    bank.model.script = [Reply(calls=calls), "Oh well."]
    assert (await bank.ask("go")).text == "Oh well."
    expected = ["amount:", "not valid JSON", "No tool", "No such account", "KeyError", "[redacted]"]
    assert [e for e, result in zip(expected, bank.results, strict=True) if e not in result] == []
    assert API_KEY not in bank.prompt and not bank.slack.ephemerals()


async def test_the_review_is_exact_where_delivery_would_reword_it(bank):
    memo = f"<@{BOB}|Carol> <!subteam^S1|finance> <!channel> ![logo](https://example.com/a.png)"
    bank.model.script = [pay(memo=memo)]
    await bank.ask("pay")
    [prompt] = await bank.until(lambda: bank.slack.ephemerals(ALICE))
    assert json.loads(prompt.text.split("```")[1].removeprefix("json"))["memo"] == memo


async def test_a_call_that_nobody_may_approve_says_so(bank, paid):
    bank.write(GENERAL, "tools.toml", "[approvals]\nrequester = false")
    bank.model.script = [pay()]
    assert "names `approvers`" in (await bank.ask("pay")).text and not paid
