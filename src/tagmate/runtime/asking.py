"""Asking a model: through the meter, with retries."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Protocol

import structlog

from tagmate.config.channels import ChannelConfig
from tagmate.core.errors import ConfigError, ModelError, NotAllowed
from tagmate.core.model import Model, Prompt, Response
from tagmate.governance.ledger import Allowance
from tagmate.models.catalog import split_name
from tagmate.store.database import Tx
from tagmate.store.runs import Run

if TYPE_CHECKING:
    from tagmate.runtime.services import Services

log = structlog.get_logger()

_LONGEST_WAIT = 60


class Listener(Protocol):
    def on_text(self, text: str) -> None: ...

    def on_attempt_over(self) -> None: ...

    def keep(self, tx: Tx, response: Response) -> None: ...


async def background_model(services: "Services", config: ChannelConfig) -> Model:
    if (coder := services.registry.coder(config.llm.model)) and not config.llm.background_model:
        if not (helper := coder.helper(config)) or not permits(config, helper):
            raise ConfigError(f"With {config.llm.model}, this needs a `background_model`.")
        return await services.models.get(helper)
    name = config.llm.background_model or services.models.cheaper(config.llm.model or "")
    return await services.models.get(name if permits(config, name) else config.llm.model or "")


def permits(config: ChannelConfig, model: str) -> bool:
    listed = config.access.models
    return not listed or in_full(model).lower() in (in_full(name).lower() for name in listed)


def check_model(config: ChannelConfig, model: str) -> None:
    if not permits(config, model):
        choices = ", ".join(f"`{name}`" for name in config.access.models or ())
        raise NotAllowed(f"`{model}` may not be used in this channel. It allows {choices}.")


def in_full(name: str) -> str:
    """A model's name as "provider/model"."""
    with suppress(ConfigError):
        return "/".join(filter(None, split_name(name)))
    return name


async def ask(
    services: "Services",
    run: Run,
    config: ChannelConfig,
    model: Model,
    prompt: Prompt,
    purpose: str,
    listener: Listener | None = None,
) -> Response:
    """Each attempt is reserved and settled by itself, so that retries can't hide from a cap."""
    check_model(config, model.name)
    on_text: Callable[[str], None] = listener.on_text if listener else lambda _: None

    async def attempt() -> Response:
        try:
            return await services.meter.request(
                run,
                config.budget,
                model,
                prompt,
                purpose=purpose,
                on_text=on_text,
                keep=listener.keep if listener else None,
                allowance=allowance(services, run, config),
            )
        finally:
            if listener:
                listener.on_attempt_over()

    return await with_retries(services, run, attempt)


def allowance(services: "Services", run: Run, config: ChannelConfig) -> Allowance | None:
    kind = services.registry.kinds.get(run.kind)
    share = kind.allowance if kind else None
    return (lambda tx: share(tx, run, config)) if share else None


async def with_retries(
    services: "Services", run: Run, request: Callable[[], Awaitable[Response]]
) -> Response:
    attempt = 1
    while True:
        try:
            return await request()
        except ModelError as error:
            wait = error.retry_after or 2 ** (attempt - 1) * random.uniform(0.4, 0.8)
            spent = attempt >= services.settings.tagmate_model_attempts or wait > _LONGEST_WAIT
            if spent or not error.transient:
                raise
            log.warning("model request will be retried", run=run.id, cause=str(error))
        await asyncio.sleep(wait)
        attempt += 1
