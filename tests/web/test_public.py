"""The public listener."""

import asyncio
import socket

from structlog.testing import capture_logs

from tagmate.core.http import Reply
from tagmate.store.database import StoreError
from tagmate.web import public, serving
from tests.proactive.events.listening import listening


def echoing(registry):
    @registry.route("POST", "/broken", needed=lambda: 1 / 0)
    async def broken(request):
        raise StoreError("disk full") if request.body else KeyError("a secret")

    @registry.route("POST", "/echo/{word}", limit=10)
    async def echo(request):
        text = f"{request.params['word']} {request.headers['x-tone']} {request.body.decode()}"
        return Reply(201, text, headers={"X-Echo": "yes"})


async def chunks(*parts, pause=0):
    for part in parts:
        yield part
        await asyncio.sleep(pause)


async def test_a_route_gets_whole_requests_within_its_limits(team, monkeypatch):
    await team.start([echoing], TAGMATE_PUBLIC_PORT=0)
    async with listening(team) as client:

        async def post(path, body):
            async with client.post(path, data=body, headers={"X-Tone": "low"}) as response:
                assert "Server" not in response.headers
                return response.status, await response.text()

        assert await post("/echo/hi", chunks(b"12345", b"67890")) == (201, "hi low 1234567890")
        assert (await post("/echo/hi", b"x" * 11))[0] == 413
        assert (await post("/echo/hi", chunks(b"x" * 6, b"x" * 6)))[0] == 413
        assert (await post("/elsewhere", b""))[0] == 404
        assert (await client.get("/echo/hi")).status == 405
        assert (await post("/broken", b"x"))[0] == 503
        status, text = await post("/broken", b"")
        assert status == 500 and "secret" not in text
        monkeypatch.setattr(serving, "BODY_SECONDS", 0.05)
        assert (await post("/echo/hi", chunks(b"x", pause=30)))[0] == 408


async def test_it_opens_once_needed_and_outwaits_a_busy_port(team, monkeypatch):
    monkeypatch.setattr(public, "LOOK_EVERY", 0.01)
    looks = []

    def counting(registry):
        registry.route("GET", "/never", needed=lambda: looks.append(1))(None)

    with socket.create_server(("127.0.0.1", 0)) as taken, capture_logs() as logs:
        await team.start([counting], TAGMATE_PUBLIC_PORT=taken.getsockname()[1])

        def logged(words):
            return any(line["event"].startswith(words) for line in logs)

        async with public.listening(team.app):
            await team.until(lambda: len(looks) > 2)
            assert not logged("can't listen")
            hook = '[[webhook]]\nname = "a"\ninstruction = "b"\ntoken = "${A}"'
            team.write("local-ops", "tools.toml", hook)
            await team.until(lambda: logged("can't listen"))
            taken.close()
            await team.until(lambda: logged("listening"))
