"""The ways to a server: a child process, streamable HTTP and SSE."""

import asyncio
import contextlib
import os
import shutil
import sys
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx2
from mcp.client.sse import sse_client
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from tagmate.tools.connectors.failures import Down
from tagmate.tools.connectors.servers import Server, is_loopback

MAX_EVENT = 32 * 1024 * 1024  # Bytes.


class Refused(httpx2.RequestError):
    """The SDK hides a response's status, which says whether a call can have been made."""

    def __init__(self, status: int) -> None:
        super().__init__(f"HTTP {status}")
        self.status = status


class Child:
    def __init__(self, server: Server, folder: Path, clean: Callable[[str], str]) -> None:
        self._server, self._folder, self._clean = server, folder, clean
        self._errors: deque[bytes] = deque(maxlen=8)

    @property
    def last_words(self) -> str:
        """The end of its standard error, which goes nowhere else."""
        return self._clean(b"".join(tuple(self._errors)).decode(errors="replace")).strip()[-600:]

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        parameters = await asyncio.to_thread(self._parameters)
        reading, writing = os.pipe()
        threading.Thread(target=self._keep_errors, args=(reading,), daemon=True).start()
        with os.fdopen(writing, "w") as errors:
            async with stdio_client(parameters, errors) as streams:
                yield streams

    def _parameters(self) -> StdioServerParameters:
        """The SDK passes on only HOME, LOGNAME, PATH, SHELL, TERM and USER besides `env`."""
        server = self._server
        self._folder.mkdir(parents=True, exist_ok=True)
        cwd = self._folder / Path(server.cwd).expanduser()
        if not cwd.is_dir():
            raise Down("its cwd is not a folder", detail=str(cwd))
        name = server.command
        program = str(cwd / Path(name).expanduser()) if "/" in name else name
        if not (found := shutil.which(program, path=server.env.get("PATH"))):
            hint = " (its arguments go in args)" if " " in name else ""
            raise Down(f"its command was not found{hint}", detail=program)
        line = [found, *server.args]
        if sys.platform != "win32":  # There the SDK's job object does the same.
            leash = str(Path(__file__).with_name("leash.py"))
            line = [sys.executable, "-I", "-S", leash, str(os.getpid()), *line]
        return StdioServerParameters(command=line[0], args=line[1:], env=server.env, cwd=cwd)

    def _keep_errors(self, pipe: int) -> None:
        with os.fdopen(pipe, "rb") as errors:
            while line := errors.readline(1 << 16):
                self._errors.append(line)


class Web:
    def __init__(self, server: Server, auth: httpx2.Auth | None) -> None:
        self._server, self._auth = server, auth
        by_path = urlsplit(server.url).path.rstrip("/").endswith("/sse")
        self.is_sse = server.transport == "sse" if server.transport else by_path
        self.status = 0  # Of the latest response.
        self.established = False  # During the handshake, the SDK must see refusals itself.

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        url = self._server.url
        client = await asyncio.to_thread(self._client)  # It loads certificates.
        if self.is_sse:

            def factory(headers: Any = None, timeout: Any = None, auth: Any = None) -> Any:
                return client

            sse = sse_client(url, httpx_client_factory=factory, max_sse_event_size=MAX_EVENT)
            async with sse as streams:
                yield streams
            return
        http = streamable_http_client(
            url, http_client=client, max_sse_event_size=MAX_EVENT, keep_open_on_network_error=True
        )
        async with client, http as streams:
            yield streams

    def _client(self) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers=self._server.headers,
            auth=self._auth,
            timeout=httpx2.Timeout(10, read=None),
            trust_env=not is_loopback(self._server.url),
            event_hooks={"response": [self._inspect]},
        )

    async def _inspect(self, response: httpx2.Response) -> None:
        request, status = response.request, response.status_code
        if request.method != "DELETE":
            self.status = status
        if not self.established or self.is_sse or request.method != "POST":
            return
        # The standard says 404 for a forgotten session. Many servers say 400.
        forgotten = status in (400, 404) and "mcp-session-id" in request.headers
        if forgotten or status >= 500 or (status == 401 and not self._auth):
            raise Refused(status)
