"""What people and models wrote, as HTML that can't run, fetch or pose as anything."""

import re
from collections.abc import Sequence
from html import escape
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

from tagmate.core.chat import MENTION

MAX_MARKDOWN = 50_000  # Anything longer is shown as it was typed.
_LINK = '<a href="{0}" title="{0}" target="_blank" rel="noopener noreferrer nofollow">'
_BARE = r"https?://[^\s<>\"'`]{1,2000}(?<![.,;:!?)\]])"
_SPECIAL = re.compile(rf"{MENTION.pattern}|({_BARE})")
_REORDERING = re.compile("[\u202a-\u202e\u2066-\u2069]")


class Inert(MarkdownIt):
    def __init__(self) -> None:
        super().__init__("js-default", {"html": False, "breaks": True, "maxNesting": 20})
        self.disable(["reference", "lheading"])  # The first can hide text.
        for rule in (_text, _image, _link_open, _link_close, _th_open, _td_open):
            self.add_render_rule(rule.__name__[1:], rule)

    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("https://", "http://", "mailto:"))

    def __call__(self, text: str) -> Markup:
        text = _REORDERING.sub("", text)
        if len(text) > MAX_MARKDOWN:
            return Markup('<p class="verbatim">{}</p>').format(text)
        return Markup(self.render(text))


def plain(text: str) -> str:
    """One line, with mentions as names."""
    named = MENTION.sub(lambda found: f"@{found[2] or found[1]}", _REORDERING.sub("", text))
    return " ".join(named.split())


def _text(_: Any, tokens: Sequence[Token], at: int, options: Any, env: dict[str, Any]) -> str:
    text, parts, end = tokens[at].content, [], 0
    for found in _SPECIAL.finditer(text):
        parts.append(escape(text[end : found.start()]))
        if not (url := escape(found[3] or "")):
            parts.append(f'<span class="mention">@{escape(found[2] or found[1])}</span>')
        else:
            parts.append(url if env.get("in_link") else f"{_LINK.format(url)}{url}</a>")
        end = found.end()
    return "".join((*parts, escape(text[end:])))


def _image(_: Any, tokens: Sequence[Token], at: int, options: Any, env: dict[str, Any]) -> str:
    """Fetching one would tell its server whatever a model put in its address."""
    label = f"Image: {escape(tokens[at].content)}" if tokens[at].content else "Image"
    if env.get("in_link"):
        return label
    return f"{_LINK.format(escape(str(tokens[at].attrs['src'])))}{label}</a>"


def _link_open(_: Any, tokens: Sequence[Token], at: int, options: Any, env: dict[str, Any]) -> str:
    env["in_link"] = True
    return _LINK.format(escape(str(tokens[at].attrs["href"])))


def _link_close(_: Any, tokens: Sequence[Token], at: int, options: Any, env: dict[str, Any]) -> str:
    env["in_link"] = False
    return "</a>"


def _th_open(_: Any, tokens: Sequence[Token], at: int, *more: Any) -> str:
    """The content policy allows no style attribute."""
    side = str(tokens[at].attrs.get("style", "")).partition(":")[2]
    return f'<{tokens[at].tag} class="{side}">' if side else f"<{tokens[at].tag}>"


def _td_open(*arguments: Any) -> str:
    return _th_open(*arguments)
