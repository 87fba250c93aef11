"""Messages from bots that a channel lists."""

from tagmate.cli.common import operator_scope
from tagmate.proactive.events.alerts import MAX_TURNS, known_bots
from tests.fakes.model import Reply
from tests.fakes.slack import BOB, GENERAL, GUEST, OTHER_BOT, RANDOM

ALERTS = f'[alerts]\nbots = "{OTHER_BOT}"\ninstruction = "Name the likely cause."'


async def test_only_a_listed_bot_starts_a_run_and_it_is_answered_in_its_thread(team):
    team.write(GENERAL, "tools.toml", ALERTS)
    impostor = team.slack.add_person("Alerts", id="U0IMPOSTOR", is_bot=True)
    await team.start()
    await team.say("Disk full", impostor)
    await team.say("Disk full", OTHER_BOT, RANDOM)
    assert not team.model.requests
    ts = await team.say("CPU at 99% on db-1", OTHER_BOT)
    await team.slack.redeliver()
    await team.slack.edit(GENERAL, ts, "CPU at 100% on db-1")
    await team.idle()
    assert [(r.thread, r.text) for r in team.slack.replies(GENERAL)] == [(ts, "Done.")]
    assert "Name the likely cause." in team.prompt and "CPU at 99%" in team.prompt

    await team.say("what should we do?", BOB, thread=ts)
    team.model.script += [Reply(calls=[("stay_silent", {})])]
    assert not team.slack.replies(GENERAL, await team.say("Recovered", OTHER_BOT))
    assert len(team.slack.replies(GENERAL, ts)) == 2
    scope = await operator_scope(team.app.services, GENERAL)
    assert await known_bots(scope) == {OTHER_BOT: "Alerts", impostor: "Alerts"}


async def test_a_storm_is_capped_until_a_member_writes(team):
    team.write(GENERAL, "tools.toml", ALERTS)
    await team.start()
    for n in range(MAX_TURNS + 3):
        await team.slack.say(GENERAL, OTHER_BOT, f"Alert {n}")
    await team.say("hm", GUEST)
    await team.say("Another", OTHER_BOT)
    assert len(team.model.requests) == MAX_TURNS
    assert sum("in a row" in reply.text for reply in team.slack.replies(GENERAL)) == 1
    await team.say("on it")
    assert team.slack.replies(GENERAL, await team.say("One more", OTHER_BOT))


async def test_it_asks_before_changing_anything(team):
    restarts = []

    def plugin(registry):
        @registry.tool()
        async def restart(ctx):
            """Restarts."""
            restarts.append(ctx.run.kind)

    team.write(GENERAL, "tools.toml", ALERTS)
    await team.start([plugin])
    team.model.script += [Reply(calls=[("restart", {})])]
    [request] = team.slack.replies(GENERAL, await team.say("Restart db-1 now", OTHER_BOT))
    assert "approval" in request.text and not restarts and "schedule_task" not in team.offered
    await team.slack.click(BOB, request, "Review")
    [review] = await team.until(lambda: team.slack.ephemerals(BOB))
    await team.slack.click(BOB, review, "Allow once")
    assert await team.until(lambda: restarts) == ["alert"]


async def test_a_bot_listed_by_name_is_reported_and_starts_nothing(team):
    team.write(GENERAL, "tools.toml", '[alerts]\nbots = ["Alerts"]')
    await team.start()
    await team.say("Disk full", OTHER_BOT)
    assert "list bots by id" in (await team.ask("hello")).text and not team.model.requests
