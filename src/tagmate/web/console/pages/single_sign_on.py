"""To the identity provider, and back."""

import secrets

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from tagmate.core.chat import Role
from tagmate.core.errors import NotAllowed
from tagmate.governance import audit
from tagmate.store.database import Tx
from tagmate.store.local_people import save_account
from tagmate.web.console import accounts, sessions
from tagmate.web.console.gates import Anyone
from tagmate.web.console.guard import ZONE_COOKIE, cookie_name, set_cookie
from tagmate.web.console.oidc import Provider
from tagmate.web.console.viewer import NotFound

router = APIRouter(include_in_schema=False)

_ATTEMPT_SECONDS = 600


@router.get("/oidc/start")
async def start(request: Request, _: Anyone) -> Response:
    attempt = secrets.token_hex(32)
    response = RedirectResponse(await _provider(request).address(attempt), 303)
    set_cookie(request, response, "attempt", attempt, _ATTEMPT_SECONDS)
    return response


@router.get("/oidc/callback")
async def finish(request: Request, _: Anyone, state: str = "", code: str = "") -> Response:
    provider = _provider(request)
    if not code:
        raise NotAllowed("The single sign-on provider did not sign you in.")
    attempt = request.cookies.get(cookie_name(request, "attempt"), "")
    person, email = await provider.person(attempt, state, code)
    db = request.state.app.services.db
    if person.role < Role.MEMBER:
        await db.write(accounts.drop, person.id, "tagmate")
        await db.write(audit.record, "refusal", person.id, None, None, reason="On no list.")
        refusal = NotAllowed(
            f"{email or person.name} is on none of this Tagmate's lists, or the provider has not "
            "verified that address. Ask whoever runs it."
        )
        refusal.audited = True
        raise refusal

    def begin(tx: Tx) -> str:
        save_account(tx, person, "oidc")
        zone = request.cookies.get(ZONE_COOKIE, "")
        return sessions.begin(tx, sessions.Identity.local(person), "oidc", zone)

    response = RedirectResponse("/", 303)
    set_cookie(request, response, "session", await db.write(begin), sessions.SINGLE_SIGN_ON_SECONDS)
    set_cookie(request, response, "attempt", "", 0)
    return response


def _provider(request: Request) -> Provider:
    env = request.state.app.services.settings.env
    if "TAGMATE_OIDC_ISSUER" not in env:
        raise NotFound("Single sign-on is not set up.")
    return Provider(env, f"{request.state.console.url}/oidc/callback")
