"""Reading and replacing whole files of a channel, or of the defaults that all channels inherit."""

import asyncio
import re
from dataclasses import dataclass
from typing import Literal

from tagmate.config.channels import DEFAULT
from tagmate.config.text import version_of
from tagmate.core.chat import Role
from tagmate.core.errors import TagmateError
from tagmate.governance import audit
from tagmate.governance.access import require, with_role
from tagmate.runtime import at_cap
from tagmate.runtime.context import Scope
from tagmate.store.database import Tx

Name = Literal["CHANNEL.md", "tools.toml", "BUDGET.md"]

_HIDDEN = re.compile(r"\(hidden ([0-9]{1,6})\)")
# By its text, and not by its structure, since a broken file must be shown to be repaired.
_STRING = re.compile(
    r"""(?P<key>["']?[\w-]{1,100}["']?[ \t]{0,40}=[ \t]{0,40}|["']--[\w-]{1,100}["'],\s{0,40})?"""
    r"""(?:(?P<long>"{3}|'{3})|(?<!\\)(?P<short>(?P<literal>')|"))"""
    r"(?P<text>(?(long)(?s:.){0,8000}?|(?(literal).|(?:\\.|[^\\\n])){0,8000}?))"
    r"(?P<end>(?P=long)|(?P=short))"
)
_SECRET_KEY = re.compile(r"auth|key|token|secret|password|cookie", re.IGNORECASE)
_HOLDS_SECRET = re.compile(
    rf"://[^/@]*@|://.*\?|(?:{_SECRET_KEY.pattern})\w{{0,60}}=(?!\$)", re.IGNORECASE
)
_NOT_SECRET = re.compile(r"allow|ask|deny|(?:\w+ )?\$\{\w+\}|", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class File:
    path: str  # Within DATA_DIR.
    text: str  # Each secret stands as "(hidden 1)" and so on.
    version: str


async def read_file(scope: Scope, name: Name) -> File:
    _authorise(scope, name, "read")
    folder = _folder(scope, name)
    text = await asyncio.to_thread(scope.services.files.text, folder, name)
    return File(f"channels/{folder}/{name}", _hide(scope, name, text)[0], version_of(text))


async def replace_file(scope: Scope, name: Name, text: str) -> None:
    """It may be broken now, but is replaced only by one that can be used."""
    actor, text = _authorise(scope, name, "edit"), text.replace("\r\n", "\n")
    seen = scope.take_seen()

    def change(old: str) -> str:
        secrets = _hide(scope, name, old)[1]

        def restored(found: re.Match[str]) -> str:
            if found[0] not in secrets and found[0] in old:
                return found[0]
            if not seen or found[0] not in secrets:
                raise TagmateError(f"{found[0]} stands for nothing in the version that you read.")
            return secrets[found[0]]

        return _HIDDEN.sub(restored, text.rstrip() + "\n" * bool(text.strip()))

    def record(tx: Tx) -> None:
        what = {"change": f"edit {name}", "folder": _folder(scope, name)}
        audit.record(tx, "settings", actor, scope.channel_id or None, None, **what)
        at_cap.look_again(tx)

    await asyncio.to_thread(scope.services.files.replace, _folder(scope, name), name, change, seen)
    scope.reload()
    await scope.db.write(record)


def _folder(scope: Scope, name: Name) -> str:
    if not scope.channel_id:
        return DEFAULT
    return scope.channel.folder if name == "CHANNEL.md" else scope.channel.policy_folder


def _authorise(scope: Scope, name: Name, verb: str) -> str:
    """Returns who is acting. The operator's role rests on no file, so a broken one lets them in."""
    person = with_role(scope.services.settings, scope.channel, scope.directors[0])
    if person.role < Role.OPERATOR and name == "CHANNEL.md" and scope.channel_id:
        scope.require(Role.ADMIN, f"{verb} the instructions")
    else:
        require(person, Role.OPERATOR, f"{verb} {name}")
    return person.id


def _hide(scope: Scope, name: Name, text: str) -> tuple[str, dict[str, str]]:
    """The text without its secrets, and what each placeholder stands for."""
    secrets: dict[str, str] = {}
    taken = set(_HIDDEN.findall(text))
    numbers = (n for n in range(1, 10**6) if str(n) not in taken)

    def hidden(secret: str) -> str:
        secrets[placeholder := f"(hidden {next(numbers)})"] = secret
        return placeholder

    def string(found: re.Match[str]) -> str:
        value, quote = found["text"], found["end"]
        named = _SECRET_KEY.search(found["key"] or "") and not _NOT_SECRET.fullmatch(value)
        if not (named or _HOLDS_SECRET.search(value)):
            return found[0]
        return f"{found.string[found.start() : found.start('text')]}{hidden(value)}{quote}"

    def word(found: re.Match[str]) -> str:
        return found[0] if scope.services.clean(found[0]) == found[0] else hidden(found[0])

    if name == "tools.toml":
        text = _STRING.sub(string, text)
    if scope.services.clean(text) != text:
        text = re.sub(r"""[^\s"'`()]{6,}""", word, text)
    if (cleaned := scope.services.clean(text)) != text:  # Such as a phrase, or a key's many lines.
        start = _alike(text, cleaned)
        end = len(text) - _alike(text[start:][::-1], cleaned[start:][::-1])
        whole = _HIDDEN.sub(lambda found: secrets.get(found[0], found[0]), text[start:end])
        text = text[:start] + hidden(whole) + text[end:]
    return text, secrets


def _alike(one: str, other: str) -> int:
    """How many characters they begin with in common."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(one), len(other)))
