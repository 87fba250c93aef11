"""The coding agents: their state and models, and guided installing and signing in."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any

from fastapi import Request, Response
from pydantic import Field

from tagmate.coding.agents import PRODUCTS
from tagmate.coding.definitions import CONNECTIONS, connecting_for
from tagmate.config.channels import DEFAULT
from tagmate.core.errors import TagmateError
from tagmate.runtime.services import Services
from tagmate.web.console.desk import Body, Desk, Done
from tagmate.web.console.gates import Operator
from tagmate.web.console.viewer import NotFound
from tagmate.web.console.views import Entry, page

if TYPE_CHECKING:
    from tagmate.coding.accounts import Step

router = Desk("Coding agents")
MENU = [Entry("Coding agents", "/coding", "plug", 65, "operator")]


@dataclass(slots=True)
class Errand:
    """An install or a sign-in. Each agent has one at a time."""

    task: "asyncio.Task[Any] | None" = None
    step: "Step | None" = None
    code: "asyncio.Future[str] | None" = None
    outcome: str = ""
    failed: bool = False

    @property
    def running(self) -> bool:
        return bool(self.task and not self.task.done())

    @property
    def asking(self) -> bool:
        return bool(self.running and self.code and not self.code.done())

    def tell(self, step: "Step") -> None:
        self.step = step

    async def ask(self) -> str:
        self.code = asyncio.get_running_loop().create_future()
        return await self.code


@dataclass(slots=True)
class Errands:
    of: dict[str, Errand] = field(default_factory=lambda: {name: Errand() for name in PRODUCTS})


class Choice(Body):
    connection: str
    folder: str = ""


class Code(Body):
    code: Annotated[str, Field(min_length=1, max_length=2000)]


@router.page("/coding")
async def coding_page(request: Request, viewer: Operator) -> Response:
    from tagmate.coding.accounts import existing_sign_in
    from tagmate.coding.survey import standing

    services = viewer.services
    config = services.files.load(DEFAULT)
    agents = [
        {
            "found": await standing(services.registry, config, agent),
            "errand": _errand(services, agent),
            "connections": CONNECTIONS[agent],
            "folder": connecting_for(config, agent).folder,
            "existing": existing_sign_in(services, agent),
        }
        for agent in PRODUCTS
    ]
    return await page(request, "coding.html", agents=agents)


@router.action("/coding/{agent}/install", needs=None)
async def install_agent(viewer: Operator, agent: str) -> Done:
    from tagmate.coding import accounts

    async def work(errand: Errand) -> str:
        await accounts.install(viewer.services, viewer.person, agent, errand.tell)
        return "Installed."

    return _begin(viewer.services, agent, work)


@router.action("/coding/{agent}/sign-in", needs=None)
async def sign_agent_in(viewer: Operator, agent: str) -> Done:
    from tagmate.coding import accounts

    async def work(errand: Errand) -> str:
        who = await accounts.sign_in(viewer.services, viewer.person, agent, errand.tell, errand.ask)
        return f"Signed in: {who}."

    return _begin(viewer.services, agent, work)


@router.action("/coding/{agent}/code", needs=None)
async def give_code(viewer: Operator, agent: str, body: Code) -> Done:
    errand = _errand(viewer.services, agent)
    if not (errand.code and errand.asking):
        raise TagmateError("No sign-in is waiting for a code.")
    errand.code.set_result(body.code)
    return Done("Checking the code.")


@router.action("/coding/{agent}/cancel", needs=None)
async def cancel_errand(viewer: Operator, agent: str) -> Done:
    errand = _errand(viewer.services, agent)
    if not (errand.task and errand.task.cancel()):
        raise TagmateError("There is nothing to cancel.")
    await asyncio.wait([errand.task])
    return Done("Cancelled.")


@router.action("/coding/{agent}/sign-out", needs=None)
async def sign_agent_out(viewer: Operator, agent: str) -> Done:
    from tagmate.coding import accounts

    _errand(viewer.services, agent).outcome = ""
    await accounts.sign_out(viewer.services, viewer.person, agent)
    return Done("Signed out.")


@router.action("/coding/{agent}/connection", needs=None)
async def choose_connection(viewer: Operator, agent: str, body: Choice) -> Done:
    from tagmate.coding import accounts

    folder = body.folder if body.connection == "sign-in" else ""
    await accounts.choose(viewer.services, viewer.person, agent, body.connection, folder)
    return Done("Saved.")


def _errand(services: Services, agent: str) -> Errand:
    errands: Errands = services.registry.parts.setdefault(Errands, Errands())
    if agent not in errands.of:
        raise NotFound("There is no such coding agent.")
    return errands.of[agent]


def _begin(services: Services, agent: str, work: Callable[[Errand], Awaitable[str]]) -> Done:
    if (errand := _errand(services, agent)).running:
        raise TagmateError("Finish or cancel what is under way first.")

    async def attend() -> None:
        try:
            errand.outcome = await work(errand)
        except TagmateError as error:
            errand.outcome, errand.failed = str(error), True

    errand.step, errand.code, errand.outcome, errand.failed = None, None, "", False
    errand.task = services.tasks.start(attend(), f"set up {agent}")
    return Done("Started.")
