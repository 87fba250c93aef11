"""`tagmate serve` itself, as whatever supervises it sees it."""

import asyncio
import json
import signal
import socket
import subprocess
import sys

import pytest

from tests.cluster import Cluster
from tests.fakes.model import Reply
from tests.fakes.slack import ALICE, GENERAL
from tests.harness import API_KEY


async def becomes(port, status):
    async with asyncio.timeout(60):
        while (answer := await port.get("/readyz"))[0] != status:
            await asyncio.sleep(0.05)
    return answer[1]


async def test_probes_and_json_logs_from_start_to_exit(team, new_port):
    port, hold = new_port(), asyncio.Event()
    await team.spawn(**port.env, TAGMATE_LOG_FORMAT="JSON", TAGMATE_DRAIN_SECONDS=30)
    await becomes(port, 200)
    for method in ("chat.postMessage", "chat.update"):
        team.slack.fail(method, 500, when=lambda args: "⚠️" in args["text"])
    team.model.script = [
        Reply(status=400, error_body=f'No "key"\n{API_KEY}'),
        Reply("Hi", hold=hold),
    ]
    await team.ask("swordfish")
    await team.slack.mention(GENERAL, ALICE, "swordfish")
    await team.until(lambda: len(team.model.requests) == 2)

    team.process.send_signal(signal.SIGTERM)
    assert "stopping" in await becomes(port, 503)
    assert (await port.get("/healthz"))[0] == 200
    hold.set()
    assert await team.process.wait() == 0

    lines = [json.loads(line) for line in team.log.splitlines()]
    assert all({"time", "level", "event"} <= line.keys() for line in lines)
    of_runs = {(line["event"], line["run"]) for line in lines if line.get("channel") == GENERAL}
    assert of_runs >= {("run failed", 1), ("delivery will be retried", 1), ("run ended", 2)}
    assert API_KEY not in team.log and "swordfish" not in team.log


async def test_a_taken_port_stops_the_start(team):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        status, _, log = await team.cli(
            "serve", TAGMATE_MONITOR_PORT=port, TAGMATE_LOG_FORMAT="json"
        )
    assert status == 1 and "TAGMATE_MONITOR_PORT" in json.loads(log)["cause"]


def test_none_of_it_is_imported_unless_it_is_on():
    code = "import sys, tagmate.cli.server; print(*sys.modules)"
    loaded = subprocess.check_output((sys.executable, "-c", code), text=True).split()
    heavy = ("prometheus_client", "opentelemetry", "uvicorn", "tagmate.monitoring.")
    assert [name for name in loaded if name.startswith(heavy)] == ["tagmate.monitoring.monitor"]


@pytest.mark.timeout(240)
async def test_each_role_of_a_cluster(team, postgres, temporal, new_port, receiver):
    ports = [new_port() for _ in range(4)]
    standby = ports[-1]
    team.env |= receiver.env | {"TAGMATE_TRACES": "on", "TAGMATE_PORT": "0"}
    team.env["OTEL_BSP_SCHEDULE_DELAY"] = "100"
    with postgres.database() as url:
        async with Cluster(team, url, temporal) as cluster:
            roles = zip(("gateway", "worker", "web"), ports, strict=False)
            first, *_ = await asyncio.gather(*(cluster.start(r, **port.env) for r, port in roles))
            await cluster.start("gateway", until="standing by", **standby.env)
            for port in ports:
                await becomes(port, 503 if port is standby else 200)
                assert (await port.get("/healthz"))[0] == 200
            await team.ask("Hello")
            found = [await port.metrics() for port in ports]
            assert [("queue_depth",) in each for each in found] == [True, False, False, False]
            assert [each["runs_total", "mention", "done"] for each in found] == [0, 1, 0, 0]

            await cluster.kill(first, signal.SIGTERM)
            await becomes(standby, 200)
            await team.until(lambda: {"run mention", "deliver slack"} <= names(receiver), 30)
            assert len({span.trace_id for span in receiver.spans}) == 1


def names(receiver):
    return {span.name for span in receiver.spans}
