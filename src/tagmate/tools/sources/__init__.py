"""Folders and repositories that a channel can search."""

from tagmate.runtime.plugins import Registry


def register(registry: Registry) -> None:
    pass
