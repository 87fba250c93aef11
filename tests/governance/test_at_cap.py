import time

import pytest

from tagmate.core.chat import Person, Role
from tagmate.core.errors import TagmateError
from tagmate.runtime.plugins import Kind
from tagmate.runtime.timers import ring_due, start_run
from tests.fakes.model import Reply
from tests.fakes.slack import ADMIN, ALICE, BOB, GENERAL
from tests.governance.commandline import tagmate

SEARCH = [("search_channel_history", {"query": "x"})]
OPERATOR = BOB


@pytest.fixture
async def capped(team):
    """A request that made one call, and then reached the channel's limit. Gives its notice."""
    team.write(GENERAL, "BUDGET.md", "max_tokens_per_day = 30000 # Agreed.\nalert_at_percent = 100")
    await team.start(TAGMATE_ADMINS=OPERATOR)
    team.model.script = [Reply(calls=SEARCH, usage=(29_000, 10))]
    return await team.ask("look it up")


async def answered(team, notice):
    await team.until(lambda: "Done." in texts(team, notice))
    await team.idle()
    assert team.rows("SELECT state, result FROM runs WHERE kind = 'mention'")[0] == {
        "state": "done",
        "result": None,
    }
    assert len(team.audit("tool_call")) == 1 and not team.rows("SELECT * FROM cap_waits")
    assert not any(reply.buttons for reply in team.slack.replies(GENERAL, notice.thread))


def texts(team, notice):
    return [reply.text for reply in team.slack.replies(GENERAL, notice.thread)]


@pytest.mark.both_stores
async def test_the_thread_is_told_and_only_the_operators_click_lets_the_run_go_on(team, capped):
    for part in ("30,000 tokens a day", "midnight UTC", "max_tokens_per_day", f"<@{OPERATOR}>"):
        assert part in capped.text
    await team.slack.click(ADMIN, capped, capped.buttons[0])
    await team.until(lambda: team.slack.ephemerals())
    assert "Only the operator" in team.slack.ephemerals()[0].text
    for _ in range(2):
        await team.slack.click(OPERATOR, capped, capped.buttons[0])
    await answered(team, capped)
    [grant] = team.audit("budget_grant")
    assert (grant["actor"], f"Grant {grant['amount']}") == (OPERATOR, capped.buttons[0])
    assert "granted" in texts(team, capped)[0] and "granted" in (await team.ask("budget")).text


async def test_a_grant_in_chat_must_be_in_the_limits_unit(team, capped):
    async def say(text, user=OPERATOR):
        return (await team.ask(text, user)).text

    assert "Waiting at a limit" in await say("budget", ALICE)
    assert "Only the operator" in await say("budget grant 50k", ADMIN)
    assert "Give the amount in tokens" in await say("budget grant $5")
    assert "up to $1,000,000" in await say("budget grant 0")
    assert "29,010 of 80,000 tokens a day" in await say("**budget grant** `50k` more")
    await answered(team, capped)


async def test_a_grant_counts_towards_the_alert_level(team, capped):
    team.model.script = [Reply("Done.", usage=(5000, 10))]
    await team.ask("budget grant 1M", OPERATOR)
    await answered(team, capped)
    assert not team.audit("budget_warning")


async def test_a_grant_from_a_shell_reaches_the_server_even_after_a_restart(team, capped):
    await team.stop()
    await team.start()
    with pytest.raises(TagmateError, match="not waiting"):
        await tagmate(team, "budget", "grant", "-c", GENERAL, "--run", "99")
    assert f"Run 1 in {GENERAL}: 30,000 tokens a day" in (await tagmate(team, "budget")).stdout
    await tagmate(team, "budget", "grant", "-c", GENERAL, "--run", "1")
    await answered(team, capped)


async def test_raising_the_limit_in_its_file_lets_it_go_on(team, capped):
    team.write(GENERAL, "BUDGET.md", "max_tokens_per_day = 1O0")
    await team.app.services.db.write(lambda tx: None)
    await ring_due(team.app.services, team.rows("SELECT at FROM timers WHERE job='cap'")[0]["at"])
    assert team.rows("SELECT state FROM runs") == [{"state": "waiting"}]
    team.write(GENERAL, "BUDGET.md", "max_tokens_per_day = 1M")
    await ring_due(team.app.services, time.time() + 20)
    await answered(team, capped)


async def test_a_new_day_lets_it_go_on(team, capped, time_machine):
    time_machine.move_to(float(time.time() // 86400 * 86400 + 86400 + 20))
    await answered(team, capped)


async def test_it_gives_up_after_a_day_and_stop_ends_the_wait(team, time_machine):
    team.write(GENERAL, "BUDGET.md", "max_usd_per_month = 0")
    await team.start(TAGMATE_ADMINS=OPERATOR)
    first, second = await team.ask("one"), await team.ask("two")
    assert "$0.00 a month" in first.text and "It resets on 1 " in first.text
    assert OPERATOR not in second.text
    await team.slack.click(ALICE, first, "Stop")
    await team.until(lambda: "Stopped by" in texts(team, first)[-1])
    time_machine.move_to(time.time() + 86400 + 60)
    await team.until(lambda: "gave up" in texts(team, second)[-1])
    await team.idle()
    assert [list(reply.buttons) for reply in team.slack.replies(GENERAL) if reply.buttons] == [
        ["Retry"]
    ]
    assert not team.model.requests and not team.rows("SELECT * FROM timers WHERE job = 'cap'")


async def test_a_cap_that_leaves_room_only_to_think_is_named(team):
    team.write(GENERAL, "BUDGET.md", "max_usd_per_request = 0.05")
    await team.start(TAGMATE_ADMINS=OPERATOR)
    team.model.script = [Reply("Late.", reasoning="hm " * 10_000)]
    notice = await team.ask("hi")
    assert "$0.05 for one request" in notice.text
    await team.ask("budget grant", OPERATOR, thread=notice.thread)
    await team.until(lambda: "Done." in texts(team, notice))


async def test_work_that_nobody_watches_fails_and_does_not_wait(team):
    team.write(GENERAL, "BUDGET.md", "max_tokens_per_day = 0")
    await team.start([lambda registry: registry.add_kind(Kind("chore", "never"))])
    await team.say("hello")
    services, alice = team.app.services, Person(ALICE, "Alice", Role.MEMBER)
    [channel] = team.rows("SELECT id FROM channels WHERE key = ?", GENERAL)
    await services.db.write(start_run, services, channel["id"], "chore", lane="x", requester=alice)
    await team.idle()
    [run] = team.rows("SELECT state, result FROM runs WHERE kind = 'chore'")
    assert run["state"] == "failed" and "reached its limit" in run["result"]


async def test_an_admin_lowers_limits_and_only_the_operator_raises_them(team):
    path = team.write(GENERAL, "budget.md", "# Budget\n- max_tokens_per_day: 2M # Agreed.\n")
    await team.start(TAGMATE_ADMINS=OPERATOR)
    for user, text, answer in (
        (ALICE, "budget set max_tokens_per_day 1M", "Only a channel admin"),
        (ADMIN, "budget set max_tokens_per_day to 1M", "is now 1000000"),
        (ADMIN, "budget set max_tokens_per_day = 1.5 million", "Only the operator"),
        (ADMIN, "Budget set $5 a day", "`max_usd_per_day` is now 5"),
        (ADMIN, "budget set `max_usd_per_day` none", "Only the operator"),
        (ADMIN, "budget reset max_usd_per_day", "Only the operator"),
        (ADMIN, "budget set weekly limit $5", "not a known limit"),
        (OPERATOR, "budget set daily token limit 3M", "is now 3000000"),
        (ALICE, "budget", "$0.00 of $5.00 a day (0%)"),
        (OPERATOR, "budget reset max_usd_per_day", "is now none"),
        (ALICE, "budget set by finance seems low to me", "Done."),
    ):
        assert answer in (await team.ask(text, user)).text, text
    assert path.read_text() == "# Budget\n- max_tokens_per_day = 3000000 # Agreed.\n"
    assert [row["actor"] for row in team.audit("settings")] == [ADMIN] * 2 + [OPERATOR] * 2
    with pytest.raises(TagmateError, match="Choose one of"):
        await tagmate(team, "budget", "set", "max_usd_per_month", "500")
    await tagmate(team, "budget", "set", "max_usd_per_month", "500", "--installation")
    await tagmate(team, "budget", "grant", "20usd", "--installation")
    assert "of $520.00 a month" in (await team.ask("budget")).text
    assert not team.rows("SELECT * FROM channels WHERE platform = 'local'")


async def test_a_request_from_a_pipe_fails_at_a_cap_and_does_not_hang(team):
    team.write("local-general", "BUDGET.md", "max_tokens_per_day = 10")
    status, out, err = await team.cli("ask", "hi")
    assert (status, out) == (1, "") and "limit of 10 tokens a day" in err
