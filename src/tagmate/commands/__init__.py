"""Commands that are answered after a mention, with no model call."""

from tagmate.commands import budget, conversation, model, overview, tools, zone
from tagmate.runtime.plugins import Registry


def register(registry: Registry) -> None:
    for group in (overview, model, tools, budget, zone, conversation):
        group.register(registry)
