from tests.proactive.schedules.month import simulate


async def test_every_slot_of_a_month_posts_once_through_kills_outages_and_clock_changes(tmp_path):
    month = await simulate(tmp_path, channels=200, sparseness=66, kills=8)
    assert month.interrupted and len(month.expected) > 300
    assert month.posted == month.expected
    assert month.idle_calls == 0
