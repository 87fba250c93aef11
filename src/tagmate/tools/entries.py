"""What the lists in `tools.toml`, such as `[[mcp_server]]` and `[[source]]`, have in common."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from pydantic import AfterValidator
from pydantic_core import PydanticCustomError

from tagmate.config.channels import ChannelFiles, Layer
from tagmate.core.errors import ConfigError
from tagmate.runtime.plugins import Registry

REFERENCE = re.compile(r"\$\{([A-Za-z_]\w*)\}")


def bad(reason: str) -> PydanticCustomError:
    return PydanticCustomError("entry", "{reason}", {"reason": reason})


def check_references(text: str) -> None:
    if "${" in REFERENCE.sub("", text):
        raise bad("write a reference to a variable as ${NAME}")


def distinct(plural: str) -> AfterValidator:
    """For a list whose entries each have a `name`."""

    def check(entries: list[Any]) -> list[Any]:
        for name, count in Counter(entry.name for entry in entries).items():
            if count > 1:
                raise bad(f"two {plural} are called {name}")
        return entries

    return AfterValidator(check)


def layers(registry: Registry, *, strict: bool = False) -> Iterator[tuple[str, Layer]]:
    """What each folder says. Unless `strict`, a broken one is left for its runs to report."""
    files = ChannelFiles(registry.settings, registry.schemas)
    for folder in sorted(registry.settings.channels_dir.glob("*/")):
        try:
            yield folder.name, files.layer(folder.name)
        except ConfigError:
            if strict:
                raise
