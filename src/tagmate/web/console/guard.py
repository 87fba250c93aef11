"""What every request passes first: Host, Origin, who is asking, and the size of its body."""

import contextlib
import ipaddress
import time
from collections.abc import Mapping
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tagmate.config.settings import Settings
from tagmate.core.errors import TagmateError
from tagmate.platforms.local.files import MAX_FILE_BYTES
from tagmate.web.console import sessions, tokens
from tagmate.web.console.gates import READING
from tagmate.web.console.listener import Console
from tagmate.web.console.viewer import Directory, Viewer, viewer_of

ZONE_COOKIE = "tagmate-zone"  # Set by the sign-in page's script.
MAX_BODY = 2 * 2**20
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; font-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    b"content-security-policy": _POLICY.encode(),
    b"x-content-type-options": b"nosniff",
    b"referrer-policy": b"same-origin",  # With "no-referrer", a form's Origin would be "null".
    b"cross-origin-opener-policy": b"same-origin",
    b"cross-origin-resource-policy": b"same-origin",
    b"cache-control": b"no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, console: Console) -> None:
        self._next, self._console = app, console
        self._directory: Directory | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                given = dict(message["headers"])
                more = [pair for pair in _HEADERS.items() if pair[0] not in given]
                message["headers"] = [*message["headers"], *more]
            await send(message)

        request = Request(scope)
        try:
            refusal = await self._admit(request)
        except TagmateError as error:
            refusal = PlainTextResponse(str(error), 503)
        if refusal:
            return await refusal(scope, receive, send_guarded)
        uploads = request.headers.get("content-type", "").startswith("multipart/")
        most = MAX_BODY + MAX_FILE_BYTES * bool(uploads and request.state.viewer)
        with self._console.answering():
            return await self._next(scope, _limited(receive, most), send_guarded)

    async def _admit(self, request: Request) -> Response | None:
        app, headers = await self._console.app(), request.headers
        settings = app.services.settings
        if not _is_ours(headers.get("host", ""), settings):
            why = "The console does not answer to this name. Set TAGMATE_CONSOLE_URL to use it."
            return PlainTextResponse(why, 421)
        if request.method not in READING and _is_foreign(headers, settings):
            return PlainTextResponse("That request came from another site.", 403)
        if not self._directory or self._directory.services is not app.services:
            self._directory = Directory(app.services)
        request.state.console, request.state.app = self._console, app
        request.state.viewer = await _identify(request, self._directory)
        return None


async def _identify(request: Request, directory: Directory) -> Viewer | None:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer" and request.scope["path"].startswith(f"{tokens.API}/"):
        return await _bearer(directory, given.strip())
    secret = request.cookies.get(cookie_name(request, "session"))
    if not secret or request.url.path.startswith("/static/"):
        return None
    who = await directory.services.db.read(sessions.find, "session", secret)
    return await viewer_of(directory, who, sessions.digest(f"csrf {secret}")) if who else None


async def _bearer(directory: Directory, secret: str) -> Viewer | None:
    db = directory.services.db
    token = await db.read(tokens.find, secret)
    if not (token and (viewer := await viewer_of(directory, token.owner))):
        return None
    if token.used_at < time.time() - 60:
        with contextlib.suppress(TagmateError):  # Reading goes on when the disk is full.
            await db.write(tokens.note_use, token.id)
    viewer.token = token
    return viewer


def cookie_name(request: Request, name: str) -> str:
    """Browsers share a host's cookies among its ports, so two consoles need two names."""
    url = urlsplit(request.state.console.url)
    return f"{'__Host-' * _is_secure(request)}tagmate-{name}-{url.port or url.scheme}"


def set_cookie(request: Request, response: Response, name: str, value: str, seconds: int) -> None:
    """With 0 seconds, it is removed."""
    name, secure = cookie_name(request, name), _is_secure(request)
    response.set_cookie(name, value, seconds, secure=secure, httponly=True, samesite="lax")


def _is_secure(request: Request) -> bool:
    return bool(request.state.console.url.startswith("https://"))


def _is_ours(host: str, settings: Settings) -> bool:
    """Another site can point a name of its own at this machine, but not a bare address."""
    try:
        name = urlsplit(f"//{host}").hostname or ""
        named = urlsplit(settings.tagmate_console_url or "").hostname
        if name not in ("localhost", settings.tagmate_host.lower(), named):
            ipaddress.ip_address(name)
    except ValueError:
        return False
    return "@" not in host


def _is_foreign(headers: Mapping[str, str], settings: Settings) -> bool:
    """A browser always says where a change comes from. Other clients have no cookie to abuse."""
    if (origin := headers.get("origin")) is None:
        return headers.get("sec-fetch-site", "same-origin") not in ("same-origin", "none")
    return origin not in (f"http://{headers['host']}", settings.tagmate_console_url)


def _limited(receive: Receive, most: int) -> Receive:
    size = 0

    async def counted() -> Message:
        nonlocal size
        message = await receive()
        if (size := size + len(message.get("body", b""))) > most:
            raise HTTPException(413, f"That is too large. The limit is {most // 2**20} MB.")
        return message

    return counted
