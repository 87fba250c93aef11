import time

from tagmate.runtime.plugins import Kind
from tagmate.runtime.timers import ring_due, start_run
from tagmate.store.timers import Timer, set_timer, timers_until


def bell(registry):
    async def ring(ctx):
        return f"Ding {ctx.run.instruction}"

    registry.add_kind(Kind("bell", "always", perform=ring))

    @registry.job("bell")
    def job(tx, services, timer):
        start_run(tx, services, timer.channel_id, "bell", lane="bell", instruction=timer.key)
        assert timer.key != "cracked"


async def set_bells(team, **times):
    await team.say("hello")
    for key, at in times.items():
        await team.app.services.db.write(set_timer, Timer("bell", 1, key, at))


def dings(team):
    return [row["text"] for row in team.rows("SELECT text FROM messages WHERE text LIKE 'Ding%'")]


async def test_a_timer_outlives_a_restart_and_rings_once(team):
    await team.start()
    await set_bells(team, due=time.time() - 5, later=time.time() + 3600)
    await team.stop()
    await team.start([bell])
    await team.until(lambda: dings(team))
    await ring_due(team.app.services, time.time())
    await team.idle()
    assert dings(team) == ["Ding due"]
    assert team.rows("SELECT key FROM timers WHERE job = 'bell'") == [{"key": "later"}]


async def test_a_job_that_fails_is_undone_and_put_off_while_the_others_ring(team):
    await team.start([bell])
    at = time.time() + 60
    await set_bells(team, cracked=at, sound=at)
    await ring_due(team.app.services, at)
    await team.idle()
    assert dings(team) == ["Ding sound"]
    assert team.rows("SELECT key FROM timers WHERE job = 'bell' AND at > ?", at) == [
        {"key": "cracked"}
    ]


async def test_a_look_does_not_go_through_the_timers_that_are_not_due(team):
    def steps_of_a_look(tx):
        for key in range(500):
            set_timer(tx, Timer("bell", 1, str(key), time.time() + 3600))
        steps, sqlite = [], tx.connection.connection.driver_connection
        sqlite.set_progress_handler(lambda: steps.append(1), 1)
        assert not timers_until(tx, time.time(), ["bell", "gong"], ["slack", "local"])
        sqlite.set_progress_handler(None, 1)
        return len(steps)

    await (await team.start()).say("hello")
    assert await team.app.services.db.write(steps_of_a_look) < 100
