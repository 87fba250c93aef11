"""Asking a person to approve a call, and acting on their click."""

import json
import re
from dataclasses import replace

from tagmate.config.channels import ChannelConfig
from tagmate.config.editing import setting
from tagmate.core.chat import Click, Role
from tagmate.core.errors import NotAllowed, TagmateError
from tagmate.core.platform import Button, Post
from tagmate.governance import approvals, audit
from tagmate.governance.approvals import Approval
from tagmate.runtime import endings
from tagmate.runtime.context import Context, Scope
from tagmate.runtime.gate import NeedsApproval
from tagmate.store.database import Tx
from tagmate.store.runs import Run, find_runs, move_run, unfinished_in
from tagmate.store.schema import runs

_DECISIONS: dict[str, tuple[approvals.State, str]] = {
    "once": ("allowed", "Allowed once."),
    "task": ("granted", "Allowed for this task."),
    "deny": ("denied", "Denied."),
    "halt": ("denied", "Denied and stopped."),
    "confirm": ("allowed", "Always allowed in this channel."),
}
# Delivery would reword pings and images. As JSON escapes they arrive as they are.
_DEFUSED = re.compile(r"!(?=\[)|<(?=@|!(?:channel|here|everyone|group|subteam))", re.IGNORECASE)


def pause(tx: Tx, ctx: Context, config: ChannelConfig, need: NeedsApproval, worked: float) -> None:
    """The run's message becomes the request, and its answer will be a new message."""
    services, run, rules = ctx.services, ctx.run, config.approvals
    if not move_run(tx, run.id, "waiting", worked=worked, replies=run.replies + 1):
        return
    approval = approvals.request(tx, run, need.slot, need.call, need.reason, rules.expire_hours)
    move_run(tx, run.id, "waiting", wake_at=approval.expires_at)
    audit.record_for(tx, run, "approval_asked", tool=approval.tool, arguments=approval.arguments)
    prefix = f"{ctx.channel.platform}:"
    named = [name.removeprefix(prefix) for name in rules.approvers]
    own = rules.requester and not run.unasked
    ids = [run.requester.id] if own else [id_ for id_ in named if ":" not in id_]
    asked = dict.fromkeys(ids, "")
    text = f"{' '.join(f'<@{id_}>' for id_ in asked)} I need approval to use `{approval.tool}`."
    if not (rules.requester or rules.approvers):
        text += " Nobody here may give it until the operator names `approvers` in `tools.toml`."
    label = "Review" if services.outbox.can_whisper(ctx.channel) else "Review here"
    buttons = Button(label, "review", approval.key, "primary"), endings.stop_button(run)
    post = Post(text.strip(), buttons=buttons, state="waiting")
    services.outbox.put(tx, endings.reply_address(run), post, asked)
    if own:
        review = _review(approval, admin=ctx.person.role >= Role.ADMIN)
        tx.then(services.outbox.whisper, run.place, run.requester.id, review)
    tx.then(services.engine.wake, run.channel_id, run.conversation_id, approval.expires_at)


async def on_click(scope: Scope, click: Click) -> Post:
    """Act on a button of an approval, and return what its clicker is shown."""
    key, _, choice = click.value.partition(":")
    approval, run = await scope.db.write(_find, scope.channel_id, key)
    person = scope.person
    if not approvals.may_decide(scope.config.approvals, run, person):
        raise NotAllowed("This is not yours to approve.")
    if approval.state != "pending":
        raise TagmateError("This is no longer waiting for approval.")
    if choice in ("always", "confirm"):
        scope.require(Role.ADMIN, "always allow a tool")
    if choice == "always":
        confirm = Button("Yes, always allow", "approve", f"{key}:confirm", "danger")
        question = f"Let everyone in this channel use `{approval.tool}` without approval?"
        return Post(question, buttons=(confirm, Button("Back", "review", key)))
    if choice not in _DECISIONS:
        return _review(approval, admin=person.role >= Role.ADMIN)
    state, said = _DECISIONS[choice]

    def decide(tx: Tx) -> bool:
        current = _find(tx, scope.channel_id, key)[1]
        if not endings.close_approval(tx, scope.services, current, approval, state, person):
            return False
        if choice == "halt":
            root = find_runs(tx, runs.c.id == current.root_id)[0]
            endings.stop(tx, scope.services, unfinished_in(tx, root.conversation_id), person)
        else:
            endings.resume(tx, scope.services, current)
        return True

    if choice == "confirm":
        await set_rule(scope, approval.tool, "allow")
    if not await scope.db.write(decide):
        raise TagmateError("This is no longer waiting for approval.")
    return Post(f"`{approval.tool}`: {said}")


async def set_rule(scope: Scope, tool: str, rule: str | None) -> None:
    change = setting("tools", {tool: rule})
    await scope.change_policy("change a tool's rule", change, tool=tool, rule=rule)


def exact_arguments(approval: Approval) -> str:
    """Characters that could hide or reorder the text are spelt out."""
    shown = json.dumps(json.loads(approval.arguments or "{}"), indent=2, ensure_ascii=False)
    return "".join(c if c.isprintable() or c == "\n" else json.dumps(c)[1:-1] for c in shown)


def _find(tx: Tx, channel_id: int, key: str) -> tuple[Approval, Run]:
    approval = approvals.by_key(tx, key)
    found = find_runs(tx, runs.c.id == approval.run_id) if approval else []
    if not approval or found[0].channel_id != channel_id:
        raise TagmateError("This is no longer waiting for approval.")
    return approval, found[0]


def _review(approval: Approval, *, admin: bool) -> Post:
    shown = _DEFUSED.sub(lambda found: f"\\u{ord(found[0]):04x}", exact_arguments(approval))
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", shown)), default=0))
    why = f" {approval.reason}" if approval.reason else ""
    choices = [("Allow once", "once"), ("Allow for this task", "task")]
    choices += [("Deny", "deny"), ("Deny and stop", "halt")]
    if admin and not approval.reason:  # No rule switches a guard off.
        choices.append(("Always allow", "always"))
    buttons = [Button(label, "approve", f"{approval.key}:{value}") for label, value in choices]
    buttons[0] = replace(buttons[0], style="primary")
    text = f"May I use `{approval.tool}`?{why}\n{fence}json\n{shown}\n{fence}"
    return Post(text, buttons=tuple(buttons), state="waiting")
