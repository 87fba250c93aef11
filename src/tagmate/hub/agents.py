"""Agents: who is calling, and whom they can see."""

from dataclasses import asdict, dataclass, field
from typing import Literal

import orjson
from sqlalchemy import bindparam, select, update

from tagmate.core.chat import Person, Role
from tagmate.core.errors import TagmateError
from tagmate.hub.names import GLOBAL, call, plain, slug
from tagmate.hub.projects import Project, linked_projects
from tagmate.hub.tables import agents
from tagmate.store.database import Row, Tx, dumps, upsert

Scope = Literal["all", "project", "global"]

_c = agents.c
_NAMED = (
    select(agents)
    .where(_c.name == bindparam("name"), (_c.project == bindparam("here")) | (_c.project == GLOBAL))
    .order_by(_c.project.desc())  # The project's own comes before a global one of its name.
)


@dataclass(frozen=True, slots=True)
class Wishes:
    """The front matter's `channels`."""

    everywhere: list[str] = field(default_factory=list)  # Its `global`.
    project: list[str] = field(default_factory=list)
    exclude: list[str] = field(default_factory=list)
    never_default: bool = False


@dataclass(frozen=True, slots=True)
class Profile:
    description: str = ""
    visibility: str = "public"
    dm_policy: str = "open"
    dm_whitelist: list[str] = field(default_factory=list)
    channels: Wishes = field(default_factory=Wishes)


@dataclass(frozen=True, slots=True)
class Agent:
    id: int
    project: str
    name: str
    handle: str
    profile: Profile
    file: str
    problem: str
    retired: bool

    @property
    def person(self) -> Person:
        """As the author of a message."""
        return Person(f"agent:{self.project or 'global'}:{self.name}", self.handle, Role.BOT)


@dataclass(frozen=True, slots=True)
class Caller:
    """An agent at work in a project. A global agent is a different caller in each."""

    agent: Agent
    project: Project

    def short(self, handle: str) -> str:
        return handle.removesuffix(f"@{self.project.name}")


def to_agent(row: Row) -> Agent:
    saved = orjson.loads(row.profile)
    profile = Profile(**saved | {"channels": Wishes(**saved["channels"])})
    rest = row.file, row.problem, row.retired
    return Agent(row.id, row.project, row.name, row.handle, profile, *rest)


def save_agent(
    tx: Tx,
    project: Project | None,
    name: str,
    profile: Profile | None = None,
    file: str = "",
    problem: str = "",
) -> Agent:
    """With no project it is global. With no profile, one that is known stays as it is."""
    if not (name := slug(name)):
        raise TagmateError("An agent's name needs a letter or a digit.")
    key = {"project": project.id if project else GLOBAL, "name": name}
    values = {"profile": dumps(asdict(profile or Profile())), "file": file, "problem": problem}
    values |= {"handle": f"{name}@{project.name if project else 'global'}"}
    change = values | {"retired": False} if profile else key
    saving = upsert(agents).values(**key, **values, retired=False)
    saving = saving.on_conflict_do_update(index_elements=list(key), set_=change)
    return to_agent(tx.one(saving.returning(agents)))


def change_profile(tx: Tx, agent: Agent, profile: Profile) -> Agent:
    changing = update(agents).where(_c.id == agent.id).values(profile=dumps(asdict(profile)))
    return to_agent(tx.one(changing.returning(agents)))


def agents_of(tx: Tx, *projects: str) -> list[Agent]:
    found = select(agents).where(_c.project.in_(projects), ~_c.retired)
    return [to_agent(row) for row in tx.all(found.order_by(_c.project.desc(), _c.name))]


def own_agent(tx: Tx, project: Project, written: str) -> Agent | None:
    """The project's agent of this name, or else the global one."""
    name, at, home = plain(written).removeprefix("@").partition("@")
    for row in tx.all(_NAMED, {"name": slug(name), "here": project.id}):
        meant = not at or (project.is_called(home) if row.project else home == "global")
        if meant and not row.retired:
            return to_agent(row)
    return None


def identify(tx: Tx, project: Project, written: str) -> Caller:
    if not (agent := own_agent(tx, project, written)):
        known = dict.fromkeys(
            a.name for a in agents_of(tx, project.id, GLOBAL) if a.profile.visibility != "private"
        )
        raise TagmateError(
            f"{written[:80]!r} is not an agent of {project.name}. "
            f"Give your own name as agent_id: {', '.join(list(known)[:40])}."
        )
    if agent.problem:
        raise TagmateError(f"{agent.name} can't use the hub until this is fixed. {agent.problem}")
    return Caller(agent, project)


def within_reach(tx: Tx, project: Project, scope: Scope = "all") -> list[Agent]:
    """Own, linked and global agents, in that order. Those that hide are among them."""
    linked = [other.id for other in linked_projects(tx, project.id)]
    homes = {"all": [project.id, *linked, GLOBAL], "project": [project.id, *linked]}
    found = agents_of(tx, *homes.get(scope, [GLOBAL]))
    return sorted(found, key=lambda agent: agent.project != project.id)


def is_visible(agent: Agent, project: Project) -> bool:
    """Of an agent within the project's reach."""
    near = agent.project in (project.id, GLOBAL)
    return agent.profile.visibility in (("public", "project") if near else ("public",))


def is_called(agent: Agent, written: str) -> bool:
    name, at, home = plain(written).removeprefix("@").partition("@")
    homes = agent.handle.partition("@")[2], agent.project or "global", f"proj_{agent.project}"
    return slug(name) == agent.name and (not at or home in homes)


def pick(caller: Caller, found: list[Agent], written: str) -> Agent:
    """The one meant, among those that the caller may know of. The others look as if absent."""
    named = [agent for agent in found if is_called(agent, written)]
    if near := [agent for agent in named if agent.project in (caller.project.id, GLOBAL)]:
        return near[0]
    if len(named) > 1:
        raise TagmateError(f"Say which: {', '.join(agent.handle for agent in named)}.")
    if not named:
        raise TagmateError(
            f"There is no agent {written[:80]!r} that you can reach. {call('list_agents')} shows "
            "those that you can. Another project's need `tagmate agents link`, run by a person."
        )
    return named[0]
