"""Who may use a route. Every route names one of these as the type of a parameter."""

import secrets
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request
from fastapi.dependencies.models import Dependant

from tagmate.core.chat import Role
from tagmate.core.errors import NotAllowed
from tagmate.governance.access import require
from tagmate.runtime.context import Scope
from tagmate.web.console.viewer import Viewer

READING = ("GET", "HEAD")


class Stranger(NotAllowed):
    """Nobody is signed in."""


@dataclass(frozen=True)
class Gate:
    role: Role | None  # None lets strangers in.

    async def __call__(self, request: Request) -> Viewer | None:
        viewer: Viewer | None = request.state.viewer
        if self.role is None:
            return viewer
        viewer = await _signed_in(request)
        if not (self.role == Role.ADMIN and await viewer.is_admin()):
            require(viewer.person, self.role, "do that")
        if self.role == Role.OPERATOR and not viewer.sees_everything:
            raise NotAllowed("This token is for certain channels only.")
        return viewer


@dataclass(frozen=True)
class ChannelGate:
    """For a route with `{folder}` in its path."""

    role: Role

    async def __call__(self, request: Request, folder: str) -> Scope:
        viewer = await _signed_in(request)
        scope = await viewer.scope(folder)
        if not viewer.is_operator:  # Who must get in even where the channel's files are broken.
            scope.require(self.role, "do that")
        return scope


Anyone = Annotated[Viewer | None, Depends(Gate(None))]
SignedIn = Annotated[Viewer, Depends(Gate(Role.MEMBER))]
Admin = Annotated[Viewer, Depends(Gate(Role.ADMIN))]  # Of at least one channel.
Operator = Annotated[Viewer, Depends(Gate(Role.OPERATOR))]
MemberScope = Annotated[Scope, Depends(ChannelGate(Role.MEMBER))]
AdminScope = Annotated[Scope, Depends(ChannelGate(Role.ADMIN))]
OperatorScope = Annotated[Scope, Depends(ChannelGate(Role.OPERATOR))]


def gates_of(dependant: Dependant) -> list[Gate | ChannelGate]:
    own = [dependant.call] if isinstance(dependant.call, Gate | ChannelGate) else []
    return [*own, *(gate for inner in dependant.dependencies for gate in gates_of(inner))]


async def _signed_in(request: Request) -> Viewer:
    viewer: Viewer | None = request.state.viewer
    if viewer is None:
        sent_token = "authorization" in request.headers
        raise Stranger(
            "That token is not valid here, or no longer." if sent_token else "Sign in first."
        )
    if viewer.csrf and request.method not in READING:
        given = request.headers.get("x-csrf-token") or (await request.form()).get("csrf")
        if not secrets.compare_digest(str(given).encode(errors="replace"), viewer.csrf.encode()):
            raise NotAllowed("This page is from an earlier sign-in. Reload it, and try again.")
    return viewer
