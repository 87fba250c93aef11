"""The frame around a channel's pages."""

from collections.abc import Callable
from typing import Annotated, NamedTuple

from fastapi import Depends, Request, Response

from tagmate.config.text import version_of
from tagmate.core.chat import Role
from tagmate.runtime.context import Scope
from tagmate.web.console.desk import Desk, F
from tagmate.web.console.gates import AdminScope
from tagmate.web.console.views import page

CHANNEL = "/channels/{folder}"


class Tab(NamedTuple):
    group: str
    name: str
    role: Role  # It hides a link; the route's gate is what refuses.


TABS = (
    *(Tab("Behaviour", name, Role.ADMIN) for name in ("instructions", "model", "tools", "ambient")),
    *(Tab("Work", name, Role.MEMBER) for name in ("memory", "skills", "schedules")),
    *(Tab("Work", name, Role.ADMIN) for name in ("connectors", "sources")),
    *(Tab("Limits", name, Role.ADMIN) for name in ("budget", "access", "retention")),
    Tab("Limits", "files", Role.OPERATOR),
)


def role_of(request: Request, scope: Scope) -> Role:
    """The operator's is known without reading the channel's files, which may be broken."""
    return Role.OPERATOR if request.state.viewer.is_operator else scope.person.role


def policy_version(scope: Scope) -> str:
    """Read it before the settings that it vouches for."""
    version = version_of(scope.services.files.text(scope.channel.policy_folder, "tools.toml"))
    scope.reload()
    return version


def admin_tab(router: Desk, name: str, **values: object) -> Callable[[F], F]:
    """Makes a function a reading of the API, and what the tab of that name shows as `found`."""

    def add(read: F) -> F:
        @router.page(f"{CHANNEL}/{name}")
        async def show(
            request: Request, scope: AdminScope, found: Annotated[object, Depends(read)]
        ) -> Response:
            return await tab(request, scope, name, found=found, **values)

        return router.reading(f"{CHANNEL}/{name}")(read)

    return add


async def tab(request: Request, scope: Scope, name: str, /, **values: object) -> Response:
    role, viewer = role_of(request, scope), request.state.viewer
    frame = {
        "scope": scope,
        "home": CHANNEL.format(folder=scope.channel.folder),
        "tabs": [tab for tab in TABS if role >= tab.role],
        "current": name.partition("_")[0],
        "audited": viewer.has_intruded,
        "is_admin": role >= Role.ADMIN,
    }
    return await page(request, f"channel/{name}.html", **frame, **values)
