"""The changes that a person can ask for. Each authorises, writes and audits."""

import math
import time
from collections.abc import Collection
from typing import Any

from tagmate.config.channels import DEFAULT
from tagmate.config.editing import setting, spelt
from tagmate.config.policy import Rule
from tagmate.core.chat import Role
from tagmate.core.errors import NotAllowed, TagmateError
from tagmate.core.model import Thinking
from tagmate.core.zones import find_zone
from tagmate.governance import audit
from tagmate.models.catalog import split_name
from tagmate.runtime.approving import set_rule
from tagmate.runtime.asking import check_model, in_full
from tagmate.runtime.context import Scope
from tagmate.store import journal
from tagmate.store.channels import change_conversation, open_conversation
from tagmate.store.database import Tx
from tagmate.store.runs import unfinished_in


def offered_models(scope: Scope) -> list[str]:
    """The channel's list, or the inherited model and those offered to all, as "provider/model"."""
    inherited = scope.services.files.load(DEFAULT).llm.model or ""
    names = scope.config.access.models or (
        inherited,
        *sorted(scope.services.settings.llm_offered_models),
    )
    return list(dict.fromkeys(map(in_full, names)))


async def set_model(scope: Scope, name: str | None) -> None:
    """None goes back to the inherited model."""
    doing = "change the model"
    await authorise(scope, Role.ADMIN, doing)
    if name is not None:
        offered, wanted = offered_models(scope), in_full(name).lower()
        meant = [m for m in offered if wanted in (m.lower(), m.partition("/")[2].lower())]
        if len(meant) == 1:
            name = meant[0]
        else:
            choices = ", ".join(f"`{model}`" for model in offered)
            await authorise(scope, Role.OPERATOR, f"choose a model other than {choices}")
        if coder := scope.services.registry.coder(name):
            await coder.check(scope.config, name := "/".join(filter(None, split_name(name))))
        else:
            name = (await scope.services.models.get(name)).name
        check_model(scope.config, name)
    await _set_llm(scope, doing, "model", name)


async def set_effort(scope: Scope, level: Thinking | None) -> None:
    """None goes back to the inherited level."""
    doing = "change the thinking effort"
    await authorise(scope, Role.ADMIN, doing)
    await _set_llm(scope, doing, "thinking", level)


async def set_tool_rule(scope: Scope, tool: str, rule: Rule | None) -> None:
    """`tool` is a name, or a pattern with `*`. None takes the channel's own rule away."""
    await authorise(scope, Role.ADMIN, "change a tool's rule")
    await set_rule(scope, tool, rule)


async def reset_tool_rules(scope: Scope) -> None:
    def clear(document: Any) -> None:
        rules = document.get(spelt(document, "tools"), {})
        for tool in list(rules):  # One by one, so that the comments between them stay.
            del rules[tool]

    doing = "reset the tool rules"
    await authorise(scope, Role.ADMIN, doing)
    await scope.change_policy(doing, clear, removed=scope.config.own.sections.get("tools", {}))


async def reset_conversation(scope: Scope, thread: str, at: float) -> None:
    """Start again from the thread's messages or, in a chat without threads, from after `at`."""
    await authorise(scope, Role.MEMBER, "reset a conversation")
    actor = scope.person.id

    def reset(tx: Tx) -> None:
        conversation = open_conversation(tx, scope.channel_id, thread)
        entries = journal.load(tx, conversation, 0)
        begun = {entry.run_id for entry in entries}
        # Cutting the journal under a run would lose its calls, or have it make them again.
        if any(r.state != "queued" or r.id in begun for r in unfinished_in(tx, conversation)):
            raise TagmateError("I'm still on a request here. Wait or say `stop`, then `reset`.")
        floor = 0 if thread else math.nextafter(at, math.inf)
        change_conversation(tx, conversation, epoch=entries[-1].id if entries else 0, floor=floor)
        audit.record(tx, "reset", actor, scope.channel_id, thread=thread)

    await scope.db.write(reset)


async def set_muted(scope: Scope, threads: Collection[str], muted: bool) -> None:
    """In a muted thread only a mention starts a run. Unmuting follows it again from now."""
    action = "mute" if muted else "unmute"
    await authorise(scope, Role.MEMBER, f"{action} a thread")
    actor, following = scope.person.id, {} if muted else {"replied_at": time.time()}

    def change(tx: Tx) -> None:
        for thread in threads:
            conversation = open_conversation(tx, scope.channel_id, thread)
            change_conversation(tx, conversation, muted=muted, **following)
        audit.record(tx, action, actor, scope.channel_id, threads=list(threads))

    await scope.db.write(change)


async def authorise(scope: Scope, role: Role, doing: str) -> None:
    try:
        scope.require(role, doing)
    except NotAllowed as error:
        await scope.db.write(
            audit.record, "refusal", scope.person.id, scope.channel_id, None, reason=str(error)
        )
        error.audited = True
        raise


async def _set_llm(scope: Scope, doing: str, key: str, value: str | None) -> None:
    await scope.change_policy(doing, setting("llm", {key: value}), **{key: value})


async def set_zone(scope: Scope, name: str | None) -> None:
    """None goes back to the inherited zone."""
    doing = "change the time zone"
    await authorise(scope, Role.ADMIN, doing)
    zone = name and str(find_zone(name))
    await scope.change_policy(doing, setting("time", {"zone": zone}), zone=zone)
