"""One small request to a model, as a run like any other, so that it is metered and audited."""

import asyncio

from tagmate.app import running
from tagmate.config.settings import Settings
from tagmate.core.errors import TagmateError
from tagmate.core.model import Prompt, Said
from tagmate.platforms.local.names import local_channel, shell_user
from tagmate.runtime import asking
from tagmate.runtime.context import Context
from tagmate.runtime.plugins import Kind, Registry
from tagmate.runtime.services import Services
from tagmate.store.channels import open_conversation, save_channel
from tagmate.store.database import Tx
from tagmate.store.runs import Run, add_run, find_runs
from tagmate.store.schema import runs

CHANNEL = "doctor"
_MODEL_SECONDS = 120  # A local model may have to be loaded first.


async def try_model(settings: Settings, name: str, failures: dict[str, str] | None = None) -> None:
    """In a Tagmate of its own, so the settings need not be in use. Raises TagmateError.

    Plugins that fail as they start are added to `failures`.
    """
    ended: asyncio.Future[Run] = asyncio.get_running_loop().create_future()

    async def perform(ctx: Context) -> str:
        model = await ctx.services.models.get(name)
        prompt = Prompt("Reply with the word OK.", (Said("Are you there?"),), max_output=32)
        await asking.ask(ctx.services, ctx.run, ctx.config, model, prompt, "doctor")
        return ""

    def after_run(tx: Tx, services: Services, run: Run) -> None:
        if run.kind == "doctor" and run.owner == services.owner:
            tx.then(ended.set_result, find_runs(tx, runs.c.id == run.id)[0])

    def doctor(registry: Registry) -> None:
        registry.add_kind(Kind("doctor", "never", urgent=True, perform=perform))
        registry.after_run(after_run)

    brief = {"tagmate_run_seconds": _MODEL_SECONDS, "tagmate_model_attempts": 1}
    async with running(settings.model_copy(update=brief), serving=False, plugins=[doctor]) as app:
        await app.services.db.write(_start_run, app.services)
        run = await ended
        if failures is not None:
            failures |= app.services.registry.failures
    if run.state != "done":
        raise TagmateError(run.result or "The request was stopped.")


def _start_run(tx: Tx, services: Services) -> None:
    channel_id = save_channel(tx, local_channel(CHANNEL))
    conversation_id = open_conversation(tx, channel_id, "", f"doctor.{services.owner}")
    add_run(tx, channel_id, conversation_id, "doctor", shell_user(), owner=services.owner)
    tx.then(services.engine.wake, channel_id, conversation_id, None, True)
