"""Knowledge from before Tagmate came: exports, other tools' files, and a channel's history."""

from tagmate.runtime.plugins import Registry


def register(registry: Registry) -> None:
    pass
