import pytest

from tests.proactive.ambient import replay, threads
from tests.proactive.ambient.month import live_through


async def test_a_month_of_200_channels_through_kills(tmp_path):
    month = await live_through(tmp_path, busy_days=1, kill_rate=0.1)
    assert month.kills
    assert month.posts >= month.dropped > 0
    assert not any(month.faults.values()), month


async def test_a_busy_channel_costs_under_one_call_for_ten_messages(tmp_path):
    lines = replay.interleaved(threads.read("threads"), per_hour=60)
    assert 0 < await replay.calls_for_ten_messages(tmp_path, lines, curate=True) < 1


@pytest.mark.skipif(not replay.REAL_CHAT.exists(), reason="the real Slack export is not here")
async def test_so_does_real_chat(tmp_path):
    lines = replay.exported(replay.REAL_CHAT, per_hour=30)
    assert 0 < await replay.calls_for_ten_messages(tmp_path, lines, curate=True) < 1
