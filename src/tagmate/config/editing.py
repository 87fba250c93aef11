"""Changing `tools.toml` as a tomlkit document, so that comments and spellings stay."""

from collections.abc import Callable, Mapping
from typing import Any


def spelt(table: Any, key: str) -> str:
    """A key of `tools.toml`, in the letter case that the file already has it in."""
    return next((written for written in table if written.lower() == key.lower()), key)


def setting(name: str, values: Mapping[str, object]) -> Callable[[Any], None]:
    """The change that sets keys of one table. None takes a key out, so that it is inherited."""

    def change(document: Any) -> None:
        for key, value in values.items():
            if value is not None:
                table = document.setdefault(spelt(document, name), {})
                table[spelt(table, key)] = value
            elif table := document.get(spelt(document, name)):
                table.pop(spelt(table, key), None)

    return change
