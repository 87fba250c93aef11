"""What to tell someone whose Tagmate has no model yet."""

import logging
import sys

import typer

from tagmate.app import load_registry
from tagmate.cli import common
from tagmate.config.advice import model_advice
from tagmate.config.channels import ChannelFiles
from tagmate.config.logs import configure_logs
from tagmate.config.settings import Settings, prepare_data_dir
from tagmate.config.text import change_env_file
from tagmate.core.errors import ConfigError
from tagmate.core.secrets import Redactor
from tagmate.models import Providers, local_ollama_models
from tagmate.runtime.plugins import Registry


def with_model(ctx: typer.Context, folder: str = "default", request: str = "") -> Settings:
    """Settings under which this channel can answer. Raises ConfigError, saying what to set."""
    settings = common.settings(ctx)
    problem = model_problem(settings, settings.llm_model)
    if not problem or _needs_none(settings, folder, request):
        return settings
    lines = [f"No model is ready. {problem}", *model_advice(settings)]
    # Someone who chose a model wants that one repaired, not another.
    if "LLM_MODEL" not in settings.env and (found := common.run(local_ollama_models(settings.env))):
        model = f"ollama/{found[0]}"
        if not (sys.stdin.isatty() and sys.stderr.isatty()):
            lines.append(f"Ollama is running. To use it, set: LLM_MODEL={model}")
        else:
            common.say("\n".join(lines))
            question = f"Ollama is running. Use {model}, and save that choice?"
            if not typer.confirm(common.printable(question), default=True, err=True):
                raise typer.Exit(1)
            prepare_data_dir(settings)
            change_env_file(settings.env_file, {"LLM_MODEL": model})
            common.say(f"Saved LLM_MODEL={model} in {settings.env_file}.")
            return common.settings(ctx)
    raise ConfigError("\n".join(lines))


def quiet_registry(settings: Settings) -> Registry:
    """The plugins, without a report of those that fail: a start makes that."""
    redact = Redactor(settings.env)
    configure_logs(redact, logging.CRITICAL)
    return load_registry(settings, redact)


def model_problem(settings: Settings, model: str) -> str:
    try:
        Providers(settings.env).check(model)
    except ConfigError as error:
        return str(error)
    return ""


def _needs_none(settings: Settings, folder: str, request: str) -> bool:
    """The request is a command, or the channel's files name a model that is ready."""
    registry = quiet_registry(settings)
    return bool(registry.find_command(request.strip())) or not channel_model_problem(
        registry, folder
    )


def channel_model_problem(registry: Registry, folder: str = "default") -> str:
    try:
        model = ChannelFiles(registry.settings, registry.schemas).load(folder).llm.model
    except ConfigError as error:
        return str(error)
    return model_problem(registry.settings, model or "")
