"""A small web on one loopback port. Tagmate's web tools can connect to nothing else."""

import os
import socket
from functools import partial

import pytest
from aiohttp import web
from ddgs.engines.duckduckgo import Duckduckgo

import tagmate.tools.web
from tagmate.tools.web import search
from tagmate.tools.web.network import Network


class Site:
    def __init__(self):
        self.port = 0
        self.pages = {}  # By path: text, a function of the request, or options for a Response.
        self.requests = []
        self.names = {}  # A host's addresses, or a function for them. Others resolve to this site.
        self.looked_up = []
        self.elsewhere = []  # Connections that were asked for and refused.
        self.network = Network(self._look_up, self._new_socket)

    def url(self, path, host="docs.test"):
        return f"http://{host}:{self.port}{path}"

    @property
    def paths(self):
        return [request.path_qs for request in self.requests]

    async def serve(self, request):
        self.requests.append(request)
        page = self.pages.get(request.path, {"status": 404})
        if callable(page):
            return await page(request)
        return web.Response(**{"text": page} if isinstance(page, str) else page)

    async def _look_up(self, host):
        self.looked_up.append(host)
        found = self.names.get(host, ["127.0.0.1"])
        return found() if callable(found) else found

    def _new_socket(self, info):
        if info[4] != ("127.0.0.1", self.port):
            self.elsewhere.append(info[4])
            raise OSError("not the test's server")
        return socket.socket(*info[:3])


@pytest.fixture(autouse=True)
async def site(monkeypatch):
    site = Site()
    app = web.Application()
    app.router.add_get("/{path:.*}", site.serve)
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.05)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    site.port = runner.addresses[0][1]
    register = partial(tagmate.tools.web.register, network=site.network)
    monkeypatch.setattr(tagmate.tools.web, "register", register)
    monkeypatch.setattr(search, "BRAVE", site.url("/brave"))
    # This library makes its own connections, so it is given the site's address and no proxy.
    monkeypatch.setattr(Duckduckgo, "search_url", site.url("/duckduckgo", "127.0.0.1"))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    yield site
    await runner.cleanup()
    assert not site.elsewhere
