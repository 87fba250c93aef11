"""Scope is a handle: tools and commands get one that is already bound to a channel and a person."""

import asyncio
import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tagmate.config.channels import ChannelConfig
from tagmate.core.chat import Channel, Person, Place, Role
from tagmate.core.errors import ToolError
from tagmate.core.model import Prompt, Response
from tagmate.core.platform import Platform, Post
from tagmate.delivery.parcels import Address, Upload
from tagmate.governance import audit
from tagmate.governance.access import require, with_role
from tagmate.runtime import asking
from tagmate.runtime.services import Services
from tagmate.runtime.tool import Tool
from tagmate.runtime.transcript import Transcript
from tagmate.store.channels import open_conversation
from tagmate.store.database import Database, Tx
from tagmate.store.runs import Run, add_run, children_of, is_unfinished

MAX_TASKS = 12


@dataclass(slots=True)
class Scope:
    """A person acting in a channel."""

    services: Services
    channel_id: int
    channel: Channel
    _person: Person
    _config: ChannelConfig | None = field(default=None, init=False)
    # The version of a file that the person has before them. The next edit holds only for that.
    seen: str = field(default="", init=False)
    # They came by a token for certain channels, so whatever their role, it ends at this one.
    confined: bool = field(default=False, init=False)

    @property
    def db(self) -> Database:
        return self.services.db

    @property
    def platform(self) -> Platform:
        return self.services.platform(self.channel)

    @property
    def folder(self) -> Path:
        return self.services.settings.channels_dir / self.channel.folder

    @property
    def config(self) -> ChannelConfig:
        if self._config is None:
            self._config = self.services.files.of(self.channel)
        return self._config

    @property
    def person(self) -> Person:
        admins, person = self.config.access.admins, self.config.localised(self._person)
        return with_role(self.services.settings, self.channel, person, admins)

    def reload(self) -> None:
        self._config = None

    def take_seen(self) -> str:
        seen, self.seen = self.seen, ""
        return seen

    def require(self, role: Role, doing: str) -> None:
        """Raises NotAllowed, saying who can. `doing` is such as "change the model"."""
        require(self.person, role, doing)

    @property
    def directors(self) -> tuple[Person, ...]:
        """Everyone on whose word this acts."""
        return (self._person,)

    def leads_workspace(self) -> bool:
        """Whether they are admins beyond this channel: the platform's own, or the operator."""
        roles = (with_role(self.services.settings, self.channel, p).role for p in self.directors)
        return min(roles) >= Role.ADMIN

    async def change_policy(
        self, doing: str, change: Callable[[Any], None], **what: object
    ) -> None:
        """Authorise, write and audit a change to the channel's `tools.toml`."""
        self.require(Role.ADMIN, doing)
        edit = self.services.files.edit_policy
        await asyncio.to_thread(edit, self.channel.policy_folder, change, self.take_seen())
        self.reload()
        await self.db.write(
            audit.record, "settings", self.person.id, self.channel_id, None, change=doing, **what
        )


@dataclass(slots=True)
class Context(Scope):
    """A run, as its tools, prompt sections and commands see it."""

    run: Run
    transcript: Transcript

    @classmethod
    def of(cls, services: Services, run: Run, transcript: Transcript) -> "Context":
        return cls(services, run.channel_id, run.place.channel, run.requester, run, transcript)

    @property
    def place(self) -> Place:
        return self.run.place

    @property
    def directors(self) -> tuple[Person, ...]:
        return self._person, *self.transcript.askers

    def require(self, role: Role, doing: str) -> None:
        """Whoever steers a run directs it too, so it can do only what all of them may."""
        settings, admins = self.services.settings, self.config.access.admins
        for person in self.directors:
            require(with_role(settings, self.channel, person, admins), role, doing)

    def cap_role(self, role: Role) -> None:
        """The requester has less say now than when they asked."""
        self._person = replace(self._person, role=min(role, self._person.role))

    async def all_tools(self) -> dict[str, Tool]:
        """Every tool that exists for this run, denied ones included."""
        registry = self.services.registry
        tools = dict(registry.tools)
        for toolset in registry.toolset:
            for tool in await registry.attempt(toolset, self) or ():
                tools.setdefault(tool.name, tool)
        return {name: tool for name, tool in tools.items() if not tool.when or tool.when(self)}

    def rule(self, tool: Tool) -> str:
        rule = self.config.rule(tool.name) or tool.rule
        return "deny" if self.unattended and not (rule == "allow" and tool.read_only) else rule

    @property
    def unattended(self) -> bool:
        kind = self.services.registry.kinds.get(self.run.kind)
        return bool(kind and kind.unattended)

    async def ask_background(self, prompt: Prompt, purpose: str) -> Response:
        """One metered request to the channel's cheaper model."""
        model = await asking.background_model(self.services, self.config)
        prompt = replace(prompt, max_output=min(prompt.max_output, model.output_limit(None)))
        return await asking.ask(self.services, self.run, self.config, model, prompt, purpose)

    async def post(self, text: str, *, top_level: bool = False) -> None:
        """Say something in this channel besides the run's answer."""
        await self._send(Place(self.channel) if top_level else self.place, Post(text))

    async def share_file(self, name: str, content: bytes) -> str:
        """Keep a file among the channel's artifacts and upload it here. Returns the copy's path."""
        name = re.sub(r"[^\w.()+ -]", "_", Path(name).name).lstrip(". ")[-60:] or "file"
        path = self.folder / "artifacts" / f"{self.run.id}-{secrets.token_hex(3)}" / name
        path.parent.mkdir(parents=True)
        await asyncio.to_thread(path.write_bytes, content)
        kept = path.relative_to(self.services.settings.data_dir).as_posix()
        await self._send(self.place, Upload(name, kept))
        await self.db.write(audit.record_for, self.run, "file_shared", name=name)
        return kept

    async def start_task(self, instruction: str, kind: str = "task") -> int:
        """Hand work to a sub-agent. This run gets its report, and can't finish before that."""
        run, marks = self.run, self.transcript.marks

        def start(tx: Tx) -> int:
            number = len(children_of(tx, run.id)) + 1
            if run.parent_id or number > MAX_TASKS or not is_unfinished(tx, run.id):
                raise ToolError("This request can start no more sub-tasks. Do it yourself.")
            lane = open_conversation(tx, run.channel_id, run.place.thread, f"{run.key}.{number}")
            how: dict[str, Any] = {"parent_id": run.id, "marks": marks, "owner": run.owner}
            add_run(tx, run.channel_id, lane, kind, run.requester, instruction=instruction, **how)
            tx.then(self.services.engine.wake, run.channel_id, lane)
            return number

        return await self.db.write(start)

    async def _send(self, place: Place, content: Post | Upload) -> None:
        key = f"{self.run.key}-{secrets.token_hex(4)}"
        address = Address(key, self.channel_id, place, self.run.id)
        await self.db.write(self.services.outbox.put, address, content, self.transcript.people)
