"""What `tools.toml` says about sources, and which of them a channel has."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator
from pydantic_core import PydanticCustomError

from tagmate.config.channels import ChannelConfig, Layer
from tagmate.config.policy import Section
from tagmate.core.chat import Channel
from tagmate.core.errors import TagmateError

MAX_SOURCES = 50  # In one file.

_REFERENCE = re.compile(r"\$\{([A-Za-z_]\w*)\}")


class SourceError(TagmateError):
    """A source, or a path in it, can't be read. The text is fit for a prompt."""


def _bad(reason: str) -> PydanticCustomError:
    return PydanticCustomError("source", "{reason}", {"reason": reason})


def _name(name: str) -> str:
    name = "-".join(name.lower().split())
    if not re.fullmatch(r"\w[\w.-]{0,39}", name):
        raise _bad("a name is 1 to 40 letters, digits, dots, - and _")
    return name


def _text(text: str) -> str:
    if "${" in _REFERENCE.sub("", text):
        raise _bad("write a reference to a variable as ${NAME}")
    if re.search(r"[\x00-\x1f]", text):
        raise _bad("it holds a control character")
    return text.strip()


Text = Annotated[str, AfterValidator(_text)]


class Source(Section):
    name: Annotated[str, AfterValidator(_name)]
    path: Text = ""
    git: Text = Field("", repr=False)
    branch: Annotated[str, Field(pattern=r"^(\w[\w./+@-]*)?$")] = ""
    username: Text = Field("", repr=False)
    token: Text = Field("", repr=False)
    mfs: bool | tuple[str, ...] = False
    ignore: tuple[str, ...] = ()
    refresh_minutes: float = Field(5, ge=1, allow_inf_nan=False)

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(map(bool, (self.path, self.git, self.mfs))) != 1:
            raise _bad("a source needs exactly one of path, git and mfs")
        if self.path and not self.path.startswith(("~", "${")) and not Path(self.path).root:
            raise _bad("path must be absolute, such as /srv/handbook; a URL goes in git")
        if not self.git and (self.branch or self.username or self.token):
            raise _bad("branch, username and token go only with git")
        if self.mfs and self.ignore:
            raise _bad("ignore doesn't go with mfs; list narrower scopes")
        return self

    @property
    def kind(self) -> str:
        return "mfs" if self.mfs else "git" if self.git else "folder"


def _distinct(sources: list[Source]) -> list[Source]:
    names = [source.name for source in sources]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise _bad(f"two sources are called {twice}")
    return sources


Sources = Annotated[list[Source], Field(max_length=MAX_SOURCES), AfterValidator(_distinct)]


def defined(layer: Layer) -> dict[str, Source]:
    return {source.name: source for source in layer.listed("source")}


def given(config: ChannelConfig, channel: Channel) -> dict[str, Source]:
    """A channel that people from outside can read inherits none."""
    return ({} if channel.shared else defined(config.inherited)) | defined(config.own)


def fill(text: str, env: Mapping[str, str]) -> str:
    def value(reference: re.Match[str]) -> str:
        if found := env.get(reference[1]) or env.get(reference[1].upper()):
            return found.strip()
        raise SourceError(f"The variable {reference[1]} is not set.")

    return _REFERENCE.sub(value, text)
