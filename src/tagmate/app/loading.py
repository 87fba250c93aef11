"""Finding the plugins, and opening the chat platforms."""

from collections.abc import Callable, Collection, Iterable
from functools import partial
from importlib.metadata import EntryPoint, entry_points

import structlog

from tagmate.config.settings import Settings
from tagmate.core.errors import ConfigError
from tagmate.core.platform import Menus
from tagmate.core.secrets import Redactor
from tagmate.platforms.local.platform import Local
from tagmate.runtime import controls
from tagmate.runtime.board import erase_posts
from tagmate.runtime.plugins import Registry

log = structlog.get_logger()

Plugin = Callable[[Registry], object]


def load_registry(
    settings: Settings,
    redact: Redactor,
    extra: Iterable[Plugin] = (),
    only: Collection[str] | None = None,
) -> Registry:
    """Built-in plugins load first, so that no other can take their names."""
    registry = Registry(settings, redact)
    controls.register(registry)
    registry.eraser(erase_posts)
    points = entry_points()
    for group, load in (("tagmate.platforms", _adopt), ("tagmate.plugins", _register)):
        ours_first = sorted(
            points.select(group=group), key=lambda p: (not p.module.startswith("tagmate."), p.name)
        )
        for point in ours_first:
            if only is None or point.name in only:
                registry.load(point.name, partial(load, point))
    for plugin in extra:
        registry.load(plugin.__name__, plugin)
    return registry


def _register(point: EntryPoint, registry: Registry) -> None:
    point.load()(registry)


def _adopt(point: EntryPoint, registry: Registry) -> None:
    registry.add_adapter(point.name, point.load())


def add_platforms(registry: Registry, serving: bool) -> Local:
    if serving:
        _open_platforms(registry)
    else:
        registry.platforms.clear()
    local = Local(registry.settings.data_dir)
    registry.add_platform(local)
    return local


def _open_platforms(registry: Registry) -> None:
    """One that can't be opened is left out."""
    settings, problems = registry.settings, registry.left_out
    for name, adapter in registry.switched_on.items():
        try:
            registry.add_platform(adapter.open(settings.env, settings.data_dir))
        except ConfigError as error:
            problems[name] = str(error)
        except Exception as error:
            registry.report(name, error)
            problems[name] = f"{adapter.title} could not be started: {registry.failures[name]}"
    for problem in problems.values():
        log.error("a chat platform is left out", cause=problem)
    for platform in registry.platforms.values():
        if isinstance(platform, Menus):
            platform.offer_commands(registry.menu, registry.find_command)


def require_a_platform(registry: Registry) -> None:
    if registry.left_out and set(registry.platforms) == {"local"}:
        raise ConfigError(" ".join(registry.left_out.values()))
