"""Who and what is within reach. These need no agent_id."""

from tagmate.hub import agents, projects, wording
from tagmate.hub.agents import Agent
from tagmate.hub.session import Call
from tagmate.hub.tools.arguments import Scope

_POLICIES = {"restricted": " (DMs restricted)", "closed": " (no DMs)"}


async def list_agents(call: Call, include_descriptions: bool = True, scope: Scope = "all") -> str:
    """The agents of this project and of linked ones, and the global ones."""
    project = call.project

    def line(agent: Agent) -> tuple[tuple[int, str], str]:
        name = agent.name if agent.project == project.id else agent.handle
        about = wording.one_line(agent.profile.description) * include_descriptions
        shown = name + _POLICIES.get(agent.profile.dm_policy, "") + f" - {about}" * bool(about)
        return wording.heading(project, agent.project, agent.handle.partition("@")[2]), shown

    found = await call.hub.db.read(agents.within_reach, project, scope)
    return wording.grouped(line(a) for a in found if agents.is_visible(a, project)) or "No agents."


async def get_current_project(call: Call) -> str:
    """The project that this connection is for."""
    return f"{call.project.name} (proj_{call.project.id}) at {call.project.path}"


async def get_linked_projects(call: Call) -> str:
    """The projects that you can reach from this one, and those that can reach it."""
    out = await call.hub.db.read(projects.linked_projects, call.project.id)
    into = await call.hub.db.read(projects.linking_projects, call.project.id)
    ways = {(True, True): "both ways", (True, False): "you can reach it"}
    lines = (
        f"{p.name} (proj_{p.id}): {ways.get((p in out, p in into), 'it can reach you')}"
        for p in dict.fromkeys(out + into)
    )
    return "\n".join(lines) or "None. A person can link projects with `tagmate agents link A B`."


TOOLS = READ_ONLY = (list_agents, get_current_project, get_linked_projects)
