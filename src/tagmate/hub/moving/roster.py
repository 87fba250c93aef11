"""claude-slack's projects, agents, channels and links. What the hub already has stays as it is."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from tagmate.core.chat import Person
from tagmate.core.errors import TagmateError
from tagmate.governance import audit
from tagmate.hub import agents, members, projects, registering, rooms, sending
from tagmate.hub.agents import Agent, Caller, Profile
from tagmate.hub.moving.config import Link, name_here
from tagmate.hub.moving.old import Record, Tables, is_true
from tagmate.hub.names import GLOBAL, slug
from tagmate.hub.projects import Project
from tagmate.hub.rooms import Room
from tagmate.hub.rules import Rules
from tagmate.platforms.local.names import shell_user
from tagmate.store.database import Tx

_NOTES = re.compile(r"(?:^|:)(?:agent-)?notes:([^:]+)")
_PROJECT = re.compile(r"(?:^|:)proj_([0-9a-f]{8,})")


class Roster:
    def __init__(self, tables: Tables, clean: Callable[[str], str]) -> None:
        self._tables, self._clean = tables, clean
        self._projects: dict[str, Project] = {}  # By the start of their id there.
        self._agents: dict[tuple[str, str], Agent] = {}  # By project and name here.
        self._new: set[int] = set()
        self.rooms: dict[str, Room] = {}  # By their id there.
        self.closed: set[str] = set()  # Channels that were left out on purpose.
        self.notes: list[str] = []
        self.problems: list[str] = []

    @property
    def channel_ids(self) -> set[int]:
        return {room.channel_id for room in self.rooms.values()}

    def save(self, tx: Tx, rules: Rules, links: Sequence[Link]) -> None:
        self._each("projects", "path", lambda record: self._project(tx, record))
        self._each("agents", "name", lambda record: self._agent(tx, record))
        self._each("channels", "id", lambda record: self._channel(tx, record))
        self._links(tx, links)
        for project in set(self._projects.values()):
            registering.provision(tx, project, rules)
        self._subscriptions(tx)
        audit.record(tx, "import", shell_user().id, None, source="claude-slack")

    def home(self, old_id: str) -> Project | None:
        """None is global. An id that is unknown is an error, and never taken for global."""
        key = old_id.removeprefix("proj_")[:8]
        if key not in (*self._projects, "", "global"):
            raise TagmateError(f"its project, {key}, is not in the database")
        return self._projects.get(key)

    def author(self, name: str, old_project: str, room: Room) -> Person:
        """A sender that was never registered is named, but not made an agent."""
        home = self._projects.get(old_project[:8])
        if agent := self._find(name, home.id if home else room.project, exactly=bool(home)):
            return agent.person
        key, label = (home.id, home.name) if home else (room.project, room.label)
        name = slug(name) or "unknown"
        return Agent(0, key, name, f"{name}@{label}", Profile(), "", "", False).person

    def direct(self, tx: Tx, sides: Iterable[tuple[str, str]], old_project: str = "") -> Room:
        """The DM between two, each given by name and project there."""
        place = self.home(old_project)
        pair = [self._known(tx, name, self.home(old) or place) for name, old in sides]
        if len(pair) != 2 or pair[0].id == pair[1].id:
            raise TagmateError("it is a DM, but not between two agents")
        own = next(filter(None, (projects.load_project(tx, a.project) for a in pair)), None)
        return sending.open_direct(tx, own or place, *pair)

    def _each(self, table: str, column: str, save: Callable[[Record], None]) -> None:
        for record in self._tables[table]:
            try:
                save(record)
            except TagmateError as error:
                cause = str(error).rstrip(".")
                self.problems.append(f"Left out {record[column][:200]!r} of {table}: {cause}.")

    def _project(self, tx: Tx, record: Record) -> None:
        if not (record["path"] and record["id"]) or "\0" in record["path"]:
            raise TagmateError("it has no id or no usable path")
        path = os.path.realpath(record["path"])  # As a session here will know it.
        self._projects[record["id"][:8]] = projects.save_project(tx, path, record["name"])

    def _agent(self, tx: Tx, record: Record) -> None:
        home, name = self.home(record["project_id"]), slug(record["name"])
        key = home.id if home else GLOBAL
        known = next((agent for agent in agents.agents_of(tx, key) if agent.name == name), None)
        agent = known or agents.save_agent(tx, home, name)
        if not (known or agent.retired):
            agent = agents.change_profile(tx, agent, self._profile(record))
            self._new.add(agent.id)
        self._agents[key, name] = agent

    def _profile(self, record: Record) -> Profile:
        """A privacy value that we don't know becomes the strictest."""
        seen, policy = record["discoverable"] or "public", record["dm_policy"] or "open"
        allowed, own = [], (record["name"], record["project_id"])
        for rule in self._tables["dm_permissions"]:
            if (rule["agent_name"], rule["agent_project_id"]) == own:
                other = self._projects.get(rule["other_agent_project_id"][:8])
                handle = f"{slug(rule['other_agent_name'])}@{other.name if other else 'global'}"
                if rule["permission"] == "allow":
                    allowed.append(handle)
                elif policy == "open":
                    self.notes.append(
                        f"{record['name']} no longer blocks {handle}. To limit its DMs, give its "
                        "file `dm_policy: restricted` and a `dm_whitelist`."
                    )
        return Profile(
            " ".join(self._clean(record["description"]).split())[:1000],
            seen if seen in ("public", "project") else "private",
            policy if policy in ("open", "restricted") else "closed",
            allowed,
        )

    def _channel(self, tx: Tx, record: Record) -> None:
        key, named = record["id"], _PROJECT.search(record["id"])
        old_project = record["project_id"] or (named[1] if named else "")
        owner = record["owner_agent_name"] or next(iter(_NOTES.findall(key)), "")
        if record["channel_type"] == "direct" or key.startswith("dm:"):
            inside = (m for m in self._tables["channel_members"] if m["channel_id"] == key)
            sides = [(member["agent_name"], member["agent_project_id"]) for member in inside]
            self.rooms[key] = self.direct(tx, sides, record["project_id"])
        elif owner:
            home = self.home(record["owner_agent_project_id"] or old_project)
            self.rooms[key] = sending.open_notes(tx, home, self._known(tx, owner, home))
        elif record["access_type"] not in ("", "open"):
            self.closed.add(key)
        elif record["scope"] == "project" and not old_project:
            raise TagmateError("it does not say which project it is of")
        else:
            self.rooms[key] = self._open(tx, self.home(old_project), record)

    def _open(self, tx: Tx, home: Project | None, record: Record) -> Room:
        name = name_here(record["name"] or record["id"].rpartition(":")[2])
        if room := rooms.find_room(tx, "channel", home.id if home else GLOBAL, name):
            return room
        about = " ".join(self._clean(record["description"]).split())[:1000]
        default = is_true(record["is_default"])
        room = rooms.open_room(tx, "channel", home, name, about, is_default=default)
        members.admit(tx, room)
        if is_true(record["is_archived"]):
            return rooms.change_room(tx, shell_user(), room, "archive", archived=True)
        return room

    def _links(self, tx: Tx, links: Sequence[Link]) -> None:
        stored = [
            Link(source=r["project_a_id"], target=r["project_b_id"], type=r["link_type"])
            for r in self._tables["project_links"]
            if is_true(r["enabled"] or True)
        ]
        for link in (*stored, *links):
            try:
                self._link(tx, link)
            except TagmateError as error:
                self.problems.append(f"Did not link {link.source} and {link.target}. {error}")

    def _link(self, tx: Tx, link: Link) -> None:
        a, b = (
            self._projects.get(written.removeprefix("proj_")[:8])
            or projects.find_project(tx, written)
            for written in (link.source, link.target)
        )
        way = link.type.strip().lower() or "bidirectional"
        if way not in ("bidirectional", "a_to_b", "b_to_a"):
            raise TagmateError(f"{link.type[:40]!r} is not bidirectional, a_to_b or b_to_a.")
        a, b = (b, a) if way == "b_to_a" else (a, b)
        if not any({a, b} == set(pair) for pair in projects.all_links(tx)):
            projects.link(tx, shell_user(), a, b, both_ways=way == "bidirectional")
            self.notes.append(f"Linked {a.name} {'<' * (way == 'bidirectional')}-> {b.name}.")

    def _subscriptions(self, tx: Tx) -> None:
        everywhere = list(dict.fromkeys(self._projects.values()))
        for record in (*self._tables["subscriptions"], *self._tables["channel_members"]):
            room = self.rooms.get(record["channel_id"])
            home = self._projects.get((record["agent_project_id"] or record["project_id"])[:8])
            agent = self._find(record["agent_name"] or record["agent_id"], home.id if home else "")
            if not (room and room.kind == "channel" and agent and agent.id in self._new):
                continue
            place = projects.load_project(tx, agent.project or room.project)
            if place := place or next(iter(everywhere), None):
                wanted = not is_true(record["opted_out"])
                wishes = members.wishing(Caller(agent, place), room, subscribed=wanted)
                agent = agents.change_profile(tx, agent, replace(agent.profile, channels=wishes))
                self._agents[agent.project, agent.name] = agent
                members.follow_wishes(tx, place, [agent])

    def _find(self, name: str, project: str, *, exactly: bool = False) -> Agent | None:
        own = self._agents.get((project, slug(name)))
        return own if exactly else own or self._agents.get((GLOBAL, slug(name)))

    def _known(self, tx: Tx, name: str, home: Project | None) -> Agent:
        return self._find(name, home.id if home else GLOBAL) or agents.save_agent(tx, home, name)
