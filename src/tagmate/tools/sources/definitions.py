"""What `tools.toml` says about sources, and which of them a channel has."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from tagmate.config.channels import ChannelConfig, Layer
from tagmate.config.policy import Section
from tagmate.core.chat import Channel
from tagmate.core.errors import TagmateError
from tagmate.tools.entries import REFERENCE, bad, check_references, distinct

MAX_SOURCES = 50  # In one file.


class SourceError(TagmateError):
    """A source, or a path in it, can't be read. The text is fit for a prompt."""


class Unset(SourceError):
    """An entry names a variable that has no value."""


def _name(name: str) -> str:
    name = "-".join(name.lower().split())
    if not re.fullmatch(r"\w[\w.-]{0,39}", name):
        raise bad("a name is 1 to 40 letters, digits, dots, - and _")
    return name


def _text(text: str) -> str:
    check_references(text)
    if re.search(r"[\x00-\x1f]", text):
        raise bad("it holds a control character")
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
            raise bad("a source needs exactly one of path, git and mfs")
        if self.path and not self.path.startswith(("~", "${")) and not Path(self.path).root:
            raise bad("path must be absolute, such as /srv/handbook; a URL goes in git")
        if not self.git and (self.branch or self.username or self.token):
            raise bad("branch, username and token go only with git")
        if self.mfs and self.ignore:
            raise bad("ignore doesn't go with mfs; list narrower scopes")
        return self

    @property
    def kind(self) -> str:
        return "mfs" if self.mfs else "git" if self.git else "folder"


Sources = Annotated[list[Source], Field(max_length=MAX_SOURCES), distinct("sources")]


def defined(layer: Layer) -> dict[str, Source]:
    return {source.name: source for source in layer.listed("source")}


def given(config: ChannelConfig, channel: Channel) -> dict[str, Source]:
    """A channel that people from outside can read inherits none."""
    return ({} if channel.shared else defined(config.inherited)) | defined(config.own)


def fill(text: str, env: Mapping[str, str]) -> str:
    def value(reference: re.Match[str]) -> str:
        if found := env.get(reference[1]) or env.get(reference[1].upper()):
            return found.strip()
        raise Unset(f"The variable {reference[1]} is not set.")

    return REFERENCE.sub(value, text)
