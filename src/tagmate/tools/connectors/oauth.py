"""Signing in to a server, and keeping its tokens. The SDK does the protocol and the renewing."""

import asyncio
import contextlib
import hashlib
import secrets
import socket
from collections.abc import Awaitable, Callable
from functools import cached_property
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from aiohttp import web
from mcp.client.oauth import (
    FileOAuthStore,
    OAuthApp,
    OAuthError,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    StoredTokens,
    StoreKey,
    UserAuth,
)

from tagmate.config.channels import DEFAULT
from tagmate.core.errors import TagmateError
from tagmate.core.secrets import Redactor
from tagmate.runtime.plugins import Registry
from tagmate.tools.connectors.servers import Server

_LOGIN_SECONDS = 600

# Shows the address to open, and hands any address that the person pastes to the function.
Guide = Callable[[str, Callable[[str], bool]], Awaitable[None]]


class Login:
    """Tokens belong to one name and URL in one file: no other definition can come by them."""

    def __init__(self, server: Server, home: str, registry: Registry) -> None:
        self._server, self._redact = server, registry.redact
        key = hashlib.sha256(f"{home}\n{server.name}\n{server.url}".encode()).hexdigest()[:32]
        self._folder = registry.settings.data_dir / "connectors" / "logins" / key
        where = "" if home == DEFAULT else f" --channel {home}"
        self.command = f"tagmate mcp login {server.name}{where}"
        self.has_own_header = any(name.lower() == "authorization" for name in server.headers)

    @property
    def applies(self) -> bool:
        return not self.has_own_header and self._folder.is_dir()

    @cached_property
    def auth(self) -> UserAuth:
        server, client = self._server, None
        if known := server.oauth:
            secret = known.client_secret or None
            client = RegisteredClient(
                issuer=known.issuer, client_id=known.client_id, client_secret=secret
            )
        settings = {server.url: ServerSettings(client=client, scopes=server.scopes)}
        store = _Store(self._folder, self._redact)
        app = OAuthApp("Tagmate", store=store, server_settings=settings)
        return app.auth(server.url, user_id="operator")

    async def sign_in(self, port: int, guide: Guide) -> None:
        if not self._server.url or self.has_own_header:
            why = "has an Authorization header" if self._server.url else "is a command"
            raise TagmateError(f"{self._server.name} {why}, so it has no sign-in.")
        try:
            listener = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            raise TagmateError(f"Port {port} can't be used: {error.strerror}.") from None
        origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        session = secrets.token_hex(16)
        try:
            request = await self.auth.start_authorization(
                session_id=session, redirect_uri=origin + "/{issuer_hash}/callback"
            )
            target = await _callback(listener, request.url, request.state, guide)
            await self.auth.finish_authorization(origin + target, session_id=session)
        except PreRegistrationRequiredError as error:
            raise TagmateError(
                f"{error.issuer} doesn't let clients register themselves. Register one with the "
                f"redirect address {error.redirect_uri}, put it in the server's `oauth` table, "
                f"and sign in with --port {urlsplit(origin).port}."
            ) from None
        except OAuthError as error:
            raise TagmateError(self._redact(f"Signing in failed: {error}")) from None
        finally:
            listener.close()

    async def sign_out(self) -> bool:
        """Whether there was a sign-in. The tokens are also revoked, where the server can."""
        if not self._folder.is_dir() or not await self.auth.get_tokens():
            return False
        await self.auth.delete_tokens()
        return True


async def _callback(listener: socket.socket, url: str, state: str, guide: Guide) -> str:
    """The path and query that the browser was sent back to, whether it arrives or is pasted."""
    answer: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    def accept(address: str) -> bool:
        with contextlib.suppress(ValueError):
            parts = urlsplit(address.strip())
            if parse_qs(parts.query).get("state") == [state] and not answer.done():
                answer.set_result(f"{parts.path}?{parts.query}")
                return True
        return False

    async def respond(request: web.BaseRequest) -> web.Response:
        if accept(request.raw_path):
            return web.Response(text="You can close this tab and return to the terminal.")
        return web.Response(status=404)

    runner = web.ServerRunner(web.Server(respond, access_log=None), shutdown_timeout=1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        await guide(url, accept)
        return await asyncio.wait_for(answer, _LOGIN_SECONDS)
    except TimeoutError:
        raise TagmateError(f"Nobody signed in within {_LOGIN_SECONDS // 60} minutes.") from None
    finally:
        await runner.cleanup()


class _Store:
    """The SDK's private file, with every token that passes made known to the redactor."""

    def __init__(self, folder: Path, redact: Redactor) -> None:
        folder.parent.mkdir(parents=True, exist_ok=True)
        self._file = FileOAuthStore(folder, encryption_key=None)
        self._redact, self._seen = redact, ""

    async def get(self, key: StoreKey, /) -> str | None:
        value = await self._file.get(key)
        self._notice(key, value)
        return value

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        self._notice(key, value)
        return await self._file.compare_and_set(key, expected, value, ttl)

    def _notice(self, key: StoreKey, value: str | None) -> None:
        if key.kind != "tokens" or not value or value == self._seen:
            return
        self._seen = value
        if tokens := StoredTokens.model_validate_json(value).tokens:
            client_secret = tokens.client and tokens.client.client_secret
            for secret in (tokens.access_token, tokens.refresh_token, client_secret):
                self._redact.add(secret or "")
