"""Stop, Retry and the other buttons. They act at once and never queue."""

from functools import partial

from tagmate.core.chat import Click, Person, Role
from tagmate.core.errors import (
    ConfigError,
    Declined,
    ModelError,
    NotAllowed,
    PlatformError,
    TagmateError,
)
from tagmate.core.platform import Post
from tagmate.governance import audit
from tagmate.governance.access import refused_because, require, with_role
from tagmate.runtime import approving, at_cap, endings
from tagmate.runtime.context import Context, Scope
from tagmate.runtime.plugins import Kind, Registry
from tagmate.runtime.services import Services
from tagmate.store.channels import open_conversation
from tagmate.store.database import StoreError, Tx
from tagmate.store.runs import (
    IN_CHAT,
    UNFINISHED,
    Run,
    add_run,
    change_run,
    find_runs,
    unfinished_in,
)
from tagmate.store.schema import conversations, runs


def register(registry: Registry) -> None:
    """The kinds of run and the buttons that exist without any feature."""
    registry.add_kind(Kind("mention", "always"))
    registry.add_kind(Kind("follow_up", "optional"))
    registry.add_kind(Kind("task", "never"))
    registry.add_kind(Kind("command", "always", urgent=True, perform=_command))
    registry.actions |= {"stop": _stop, "retry": _retry}
    registry.actions |= {"review": approving.on_click, "approve": approving.on_click}
    at_cap.register(registry)


async def on_click(scope: Scope, click: Click) -> None:
    """Anyone who can see a button can press it, so every click is authorised."""
    services = scope.services
    action = services.registry.actions.get(click.action)
    try:
        person = with_role(services.settings, scope.channel, click.person)
        approves = action is approving.on_click  # An approver need not be one who may ask.
        check = partial(refused_because, services.settings) if approves else services.refusal
        if refusal := check(scope.channel, person):
            raise NotAllowed(refusal)
        shown = await action(scope, click) if action else None
    except StoreError:
        raise
    except TagmateError as error:
        shown = Post(str(error))
        if isinstance(error, NotAllowed):
            detail = {"button": click.action, "reason": str(error)}
            await scope.db.write(
                audit.record, "refusal", person.id, scope.channel_id, None, **detail
            )
    if shown:
        services.outbox.whisper(click.place, person.id, shown, click.token, asked=True)


def stop_thread(
    tx: Tx, services: Services, channel_id: int, thread: str, by: Person, until: float
) -> bool:
    """Stop what was asked in a thread up to `until`. False if nothing was running."""
    here = (conversations.c.channel_id == channel_id) & (conversations.c.thread == thread)
    found = find_runs(tx, here, IN_CHAT, UNFINISHED, runs.c.asked_at <= until)
    endings.stop(tx, services, found, by)
    return bool(found)


def stop_own(tx: Tx, services: Services, channel_id: int, by: Person, until: float) -> bool:
    """A "stop" outside any thread means the person's own requests in the channel."""
    theirs = (runs.c.channel_id == channel_id) & (runs.c.requester_id == by.id)
    found = find_runs(tx, theirs, IN_CHAT, UNFINISHED, runs.c.asked_at <= until)
    endings.stop(tx, services, found, by)
    return bool(found)


async def _command(ctx: Context) -> str:
    found = ctx.services.registry.find_command(ctx.run.instruction)
    if found is None:
        raise TagmateError("That command is no longer installed.")
    try:
        return await found[0].run(ctx, **found[1])
    except (StoreError, PlatformError, ModelError):
        raise
    except TagmateError as error:
        if isinstance(error, ConfigError) and isinstance(error.__context__, OSError):
            raise  # The command was right, and the disk was not.
        if isinstance(error, NotAllowed) and not error.audited:
            await ctx.db.write(audit.record_for, ctx.run, "refusal", reason=str(error))
        raise Declined(str(error)) from None


async def _stop(scope: Scope, click: Click) -> Post | None:
    stopped = await stop_run(scope, click.value, click.person)
    return None if stopped else Post("That has already ended.")


async def _retry(scope: Scope, click: Click) -> None:
    await retry_run(scope, click.value, click.person)


async def stop_run(scope: Scope, key: str, by: Person) -> bool:
    """With its parent, its sub-tasks and what waits behind it. False if it had ended."""
    require(by, Role.MEMBER, "stop a request")

    def stop(tx: Tx) -> bool:
        run = _by_key(tx, scope, key)
        root = find_runs(tx, runs.c.id == run.root_id, UNFINISHED)
        if root:
            endings.stop(tx, scope.services, unfinished_in(tx, root[0].conversation_id), by)
        return bool(root)

    return await scope.db.write(stop)


def can_retry(run: Run) -> bool:
    return run.state == "failed" and not (run.followed or run.lane)


async def retry_run(scope: Scope, key: str, by: Person, *, as_asker: bool = False) -> int | None:
    """A new run on the same request, which keeps the tool results so far. Returns its id.

    It is in the name of `by`. An operator who is not in that chat retries `as_asker`.
    """
    services = scope.services
    by = with_role(services.settings, scope.channel, by)
    require(by, Role.OPERATOR if as_asker else Role.MEMBER, "retry a request")

    def retry(tx: Tx) -> int | None:
        run = _by_key(tx, scope, key)
        if not can_retry(run):
            return None
        change_run(tx, run.id, followed=True)
        audit.record(tx, "run_retried", by.id, run.channel_id, run.id)
        post = endings.failure(run, run.result or "", retry=False)
        services.outbox.put(tx, endings.reply_address(run), post)
        talk = open_conversation(tx, run.channel_id, run.place.thread)
        tx.then(services.engine.wake, run.channel_id, talk)
        return add_run(
            tx,
            run.channel_id,
            talk,
            "mention" if run.kind == "follow_up" else run.kind,
            run.requester if as_asker else by,
            message_id=run.message_id,
            instruction=run.instruction,
            owner=services.owner,
            asked_at=run.asked_at,
        )

    return await scope.db.write(retry)


def _by_key(tx: Tx, scope: Scope, key: str) -> Run:
    found = find_runs(tx, runs.c.key == key, runs.c.channel_id == scope.channel_id)
    if not found:
        raise TagmateError("I no longer know that request.")
    return found[0]
