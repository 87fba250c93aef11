"""A post as the body of a Discord message."""

import hashlib
import re
from collections.abc import Iterator

from tagmate.core.platform import Post
from tagmate.platforms.buttons import ButtonCodes
from tagmate.platforms.marks import mark
from tagmate.platforms.shapes import Json

MOST_CONTENT = 2000
TEXT = 1800  # The rest is for the steps, the footer and the mark.
MOST_STEPS = 8
NO_PREVIEWS = 4  # A preview would have Discord fetch an address that a model wrote.

_SIGNS = {"running": "⏳", "done": "✓", "failed": "✗"}
_STYLES = {"primary": 1, "plain": 2, "danger": 4}
_FENCE = re.compile(r"([ \t>]*(?:(?:[-*+]|[0-9]{1,9}[.)]) +)?)(`{3,}(?=[^`]*$)|~{3,})(.*)")
_REWRITES = (
    (re.compile(r"^#{4,6} "), "### "),
    (re.compile(r"^ {0,3}([-*_])(?: *\1){2,} *$"), "───"),
    (re.compile(r"^(\s*)[-*+] \[ \] "), r"\1- ☐ "),
    (re.compile(r"^(\s*)[-*+] \[[xX]\] "), r"\1- ☑ "),
    (re.compile(r"^(\s*)\+ "), r"\1- "),
    (re.compile(r"^>$"), "> "),
)


def nonce(key: str) -> str:
    """Discord forgets it within minutes, so a message is marked as well."""
    return hashlib.sha256(key.encode()).hexdigest()[:25]


def body(post: Post, key: str, codes: ButtonCodes) -> Json:
    """Complete, since an edit inherits neither whom it may notify nor that previews are off."""
    people = dict.fromkeys(re.findall(r"<@([0-9]{1,20})>", post.text))
    buttons = [
        {"type": 2, "style": _STYLES[b.style], "label": b.label[:80], "custom_id": codes.of(b)}
        for b in post.buttons[:25]
    ]
    rows = [{"type": 1, "components": buttons[n : n + 5]} for n in range(0, len(buttons), 5)]
    return {
        "content": _content(post, f" {mark(key)}" if key else ""),
        "components": rows,
        "allowed_mentions": {"parse": [], "users": list(people)[:100]},
        "flags": NO_PREVIEWS,
    }


def _content(post: Post, ending: str) -> str:
    room = MOST_CONTENT - len(ending)
    text = post.text if post.plain else "\n".join(_lines(post.text))
    text = (text if len(text) <= room else post.text[:room]).strip()
    notes = [f"{_SIGNS[step.status]} {step.title}" for step in post.steps[-MOST_STEPS:]]
    notes += post.footer.splitlines()
    if not (text or notes):
        notes = ["Working…" if post.state == "working" else "…"]
    small = [f"\n-# {_literal(' '.join(note.split())[:150])}" for note in notes if note.strip()]
    while small and len(text) + sum(map(len, small)) > room:
        del small[0]
    return f"{text}{''.join(small)}".strip() + ending


def _literal(text: str) -> str:
    return re.sub(r"[\\*_~`|\[<]", r"\\\g<0>", text)


def _lines(markdown: str) -> Iterator[str]:
    """Discord knows one kind of fence, which any three backticks end, and fewer kinds of block."""
    fence = ""
    for line in markdown.split("\n"):
        found = _FENCE.fullmatch(line)
        if found and not fence:
            fence, language = found[2], found[3].strip().partition(" ")[0]
            yield f"{found[1]}```{language}"
        elif found and found[2].startswith(fence) and not found[3].strip():
            fence = ""
            yield f"{found[1]}```"
        elif fence:
            yield re.sub("``(?=`)", "``\u200b", line)
        else:
            for pattern, replacement in _REWRITES:
                line = pattern.sub(replacement, line)
            yield line
    if fence:  # A draft may end inside a block.
        yield "```"
