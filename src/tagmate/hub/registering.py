"""Registering a project and its agents, with their channels, notes and tools."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sqlalchemy import update

from tagmate.core.chat import Person, Role
from tagmate.core.errors import ConfigError
from tagmate.hub import agent_files, agents, members, rooms, tables
from tagmate.hub.agent_files import AgentFile
from tagmate.hub.agents import Agent, Caller, Profile
from tagmate.hub.folders import MAIN_AGENT, claude_home
from tagmate.hub.front_matter import read_exactly, replace_file
from tagmate.hub.names import GLOBAL, slug, storable
from tagmate.hub.projects import Project, save_project
from tagmate.hub.rooms import Room
from tagmate.hub.rules import FILE, Rules
from tagmate.hub.sending import open_notes
from tagmate.store.database import Tx

MAX_AGENTS = 1000  # In a project, with those that hooks introduce.
_OPERATOR = Person(FILE, FILE, Role.OPERATOR)


class Folders:
    """A project's agent files, and the user's."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.everywhere = Path(claude_home(), "agents").resolve()
        own = Path(root, ".claude", "agents").resolve()
        self.own = None if own == self.everywhere else own

    def stamp(self) -> list[object]:
        """It differs once any file has changed."""
        stamps: list[object] = []
        for folder in filter(None, (self.own, self.everywhere)):
            for path in agent_files.list_files(folder):
                with contextlib.suppress(OSError):
                    stat = os.stat(path)  # noqa: PTH116
                    stamps.append((path, stat.st_ino, stat.st_size, stat.st_ctime_ns))
        return stamps


def read_folder(folder: Path | None) -> list[AgentFile]:
    """Two files with one name are one agent, shut: neither one's privacy can be relied on."""
    found: dict[str, AgentFile] = {}
    for path in agent_files.list_files(folder) if folder else ():
        if (file := agent_files.read_agent(Path(path))) and found.setdefault(
            file.name, file
        ) != file:
            problem = f"{path} and {found[file.name].path} are both called {file.name}."
            found[file.name] = replace(file, profile=agent_files.SHUT, problem=problem)
    return list(found.values())


def register(tx: Tx, folders: Folders, rules: Rules) -> tuple[Project, list[str]]:
    """Also returns what is wrong with the files. Transactions take turns, and so do its edits."""
    project, problems = save_project(tx, folders.root), []
    for home, folder in ((project, folders.own), (None, folders.everywhere)):
        files = read_folder(folder)
        problems += [file.problem or _give_tools(file.path, rules) for file in files]
        if folder:
            _save(tx, home, folder, files)
    provision(tx, project, rules)
    return project, list(filter(None, problems))


def provision(tx: Tx, project: Project, rules: Rules) -> None:
    """The main agent, the default channels, those that agents wish for, and notes."""
    _ensure(tx, project, MAIN_AGENT, Profile("The main session"))
    present = agents.agents_of(tx, project.id, GLOBAL)
    known = {(room.project, room.name): room for room in rooms.channels_for(tx, project)}
    for home, defaults in ((project, rules.project_channels), (None, rules.global_channels)):
        wishes = [agent.profile.channels for agent in present] * rules.auto_create_channels
        wished = [name for w in wishes for name in (w.project if home else w.everywhere)]
        for name in dict.fromkeys((*defaults, *wished)):
            room, default = known.get((home.id if home else GLOBAL, name)), name in defaults
            if room and default and not room.is_default:
                values = {"is_default": True, "archived": False}
                members.admit(tx, rooms.change_room(tx, _OPERATOR, room, "default", **values))
            elif not (room or ":" in name or rooms.is_full(tx, home)):
                about = defaults.get(name, "")
                room = rooms.open_room(tx, "channel", home, name, about, is_default=default)
                members.admit(tx, room)
    members.follow_wishes(tx, project, present)
    for agent in present:
        open_notes(tx, project if agent.project else None, agent)


def introduce(tx: Tx, project: Project, name: str) -> Agent:
    """An agent that a hook or the operator vouches for. Built-in ones have no file."""
    if agent := agents.own_agent(tx, project, slug(name)):
        return agent
    if len(agents.agents_of(tx, project.id)) >= MAX_AGENTS:
        raise ConfigError(f"{project.name} has {MAX_AGENTS} agents, which is the most.")
    agent = _ensure(tx, project, name, Profile())
    members.follow_wishes(tx, project, [agent])
    open_notes(tx, project, agent)
    return agent


def subscribe(tx: Tx, caller: Caller, room: Room, *, subscribed: bool) -> Agent:
    """In the agent's file if it has one here, and in the store."""
    agent, path = caller.agent, Path(caller.agent.file)

    def change(profile: Profile) -> agents.Wishes:
        now = Caller(replace(agent, profile=profile), caller.project)
        return members.wishing(now, room, subscribed=subscribed)

    if agent.file and path.exists():
        text, profile = agent_files.with_wishes(before := read_exactly(path), path, change)
        if text != before:
            replace_file(path, text)
    else:
        profile = replace(agent.profile, channels=change(agent.profile))
    agent = agents.change_profile(tx, agent, profile)
    members.follow_wishes(tx, caller.project, [agent])
    return agent


def _ensure(tx: Tx, project: Project, name: str, profile: Profile) -> Agent:
    """One whose file is gone comes back as private as it was."""
    if (agent := agents.own_agent(tx, project, slug(name))) and agent.project:
        return agent
    agent = agents.save_agent(tx, project, name)
    return agents.save_agent(tx, project, name, agent.profile if agent.retired else profile)


def _save(tx: Tx, home: Project | None, folder: Path, files: Sequence[AgentFile]) -> None:
    known = {agent.name: agent for agent in agents.agents_of(tx, home.id if home else GLOBAL)}
    for file in files:
        before, profile = known.pop(file.name, None), file.profile
        if before and file.problem:  # It keeps its channels, and so its place in each.
            profile = replace(profile, channels=before.profile.channels)
        now = profile, storable(str(file.path)), storable(file.problem)
        if not before or (before.profile, before.file, before.problem) != now:
            agents.save_agent(tx, home, file.name, *now)
    # Others may be from another machine's home folder, or have no file.
    gone = [agent.id for agent in known.values() if Path(agent.file).is_relative_to(folder)]
    if gone:
        tx.run(update(tables.agents).where(tables.agents.c.id.in_(gone)).values(retired=True))


def _give_tools(path: Path, rules: Rules) -> str:
    """Why not, if it failed."""
    try:
        if (
            text := agent_files.with_tools(before := read_exactly(path), rules.agent_tools)
        ) != before:
            replace_file(path, text)
    except ConfigError as error:
        return f"An agent could not be given the hub's tools. {error}"
    return ""
