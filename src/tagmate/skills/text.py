"""A skill file: YAML front matter, then Markdown."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass

from tagmate.core.errors import ConfigError

STATUSES = ("active", "stale", "archived", "draft")
MAX_FRONT_MATTER = 16_000  # Characters.
MAX_DESCRIPTION = 1024

_OPENING = re.compile(r"\s*---[ \t]*\n")
_CLOSING = re.compile(r"^(?:---|\.\.\.)[ \t]*(?:\n|\Z)", re.MULTILINE)
# People write ": " and " #channel" in a bare description, which YAML would refuse or cut short.
_BARE = re.compile(r"^(description[ \t]*:)[ \t]+(?=[^\s|>\"'])", re.MULTILINE | re.IGNORECASE)
_WHEN = re.compile(r"^#+\s*when\sto\suse.*\n((?:(?!#).*\n?)*)", re.MULTILINE | re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Content:
    description: str
    body: str

    @property
    def digest(self) -> str:
        """An editor that only changes spacing or line ends has changed nothing."""
        words = " ".join(unicodedata.normalize("NFC", f"{self.description} {self.body}").split())
        return hashlib.sha256(words.encode(errors="replace")).hexdigest()[:10]

    @property
    def purpose(self) -> str:
        """What requests are matched with. The steps would match much that is beside the point."""
        when = _WHEN.search(self.body)
        return f"{self.description}\n{when[1].strip() if when else ''}"[:1500].strip()


def slug(name: str) -> str:
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFC", name).lower())
    return "-".join(words)[:64].strip("-")


def parse(text: str, label: str) -> tuple[dict[str, str], Content]:
    """Raises ConfigError, which calls the file `label`."""
    if "\0" in text:
        raise ConfigError(f"{label}: not UTF-8 text. Save it as UTF-8.")
    head, body = _split(text, label)
    fields = _fields(head, label, first_line=text[: text.find(head)].count("\n") + 1)
    fields["status"] = fields.get("status", "").lower() or "active"
    if fields["status"] not in STATUSES:
        known = ", ".join(STATUSES)
        raise ConfigError(f"{label}: status is {fields['status'][:40]!r}. Use one of: {known}.")
    if not body.strip():
        raise ConfigError(f"{label} has no instructions. Write them below the front matter.")
    prose = (line for line in body.splitlines() if line.strip() and not line.startswith("#"))
    description = fields.get("description") or " ".join(next(prose, "").split())
    return fields, Content(description[:MAX_DESCRIPTION], body.strip())


def revised(text: str, content: Content | None = None, /, **fields: object) -> str:
    """The file with other content or fields; an empty field is removed. All else is kept."""
    head, body = _split(text, "The skill's file")
    if content:
        body = f"\n{content.body}\n"
        fields = {"description": content.description} | fields
    for name, value in fields.items():
        bare = re.fullmatch(r"[\w-]+", str(value))
        line = f"{name}: {value if bare else json.dumps(value, ensure_ascii=False)}\n"
        old = re.search(rf"(?im)^[\"']?{name}[\"']?[ \t]*:.*\n(?:[ \t].*\n|\n)*", head)
        start, end = old.span() if old else (len(head), len(head))
        head = head[:start] + (line if value else "") + head[end:]
    return f"---\n{head}---\n{body}"


def _split(text: str, label: str) -> tuple[str, str]:
    if not (opening := _OPENING.match(text)):
        return "", text
    if not (closing := _CLOSING.search(text, opening.end())):
        raise ConfigError(f"{label}: the front matter has no closing --- line.")
    return text[opening.end() : closing.start()], text[closing.end() :]


def _fields(head: str, label: str, first_line: int) -> dict[str, str]:
    import yaml

    if len(head) > MAX_FRONT_MATTER:
        raise ConfigError(f"{label}: the front matter is over {MAX_FRONT_MATTER:,} characters.")
    try:
        # This loader builds only text, lists and maps, so `name: no` stays a word. YAML
        # takes CR as a line break, which leaves the count of lines below as it is.
        found = yaml.load(_BARE.sub(r"\1 >-\r ", head), yaml.BaseLoader) or {}
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line = first_line + ((mark.buffer or "").count("\n", 0, mark.pointer) if mark else 0)
        raise ConfigError(f"{label}, line {line}: not valid YAML ({error.problem}).") from None
    except (yaml.YAMLError, RecursionError, ValueError):
        raise ConfigError(f"{label}: the front matter is not valid YAML.") from None
    if not isinstance(found, Mapping):
        raise ConfigError(f"{label}: the front matter must be `name: value` lines.")
    fields = {name.lower(): value for name, value in found.items()}
    if not isinstance(fields.get("status", ""), str):
        raise ConfigError(f"{label}: status must be one word.")
    return {name: " ".join(v.split()) for name, v in fields.items() if isinstance(v, str)}
