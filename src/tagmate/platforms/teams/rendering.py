"""Posts as activities.

A post is text or, with buttons or steps, one Adaptive Card. Teams splits an activity that has
both into two messages, and then refuses to update it.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from html import escape
from typing import Any

import orjson
from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from tagmate.core.chat import MENTION
from tagmate.core.platform import Button, Post
from tagmate.platforms.marks import mark
from tagmate.platforms.shapes import Json

MOST_BYTES = 80_000  # Of the activity as UTF-16.
MOST_STEPS = 12
CARD = "application/vnd.microsoft.card.adaptive"

_MARKS = {"running": "…", "done": "✓", "failed": "✗"}
_STYLES = {"plain": "default", "primary": "positive", "danger": "destructive"}
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")  # XML has no way to write them.
_ADDRESS = re.compile(r"(https?://[^\s<>\"]*[^\s<>\".,;:!?')\]])")

Accounts = Mapping[str, Json]  # The roster's entries of those who are mentioned.


def activity(post: Post, key: str, people: Accounts, data: Json | None = None) -> Json:
    """`data` comes back with a click on any of its buttons."""
    post = replace(post, text=_CONTROLS.sub("", post.text))
    for plain in (post.plain, True):
        names = _Names(people)
        if post.buttons or post.steps or not post.text.strip():
            made = _card(post, mark(key), names, plain, data or {})
        else:
            made = _text(post, mark(key), names, plain)
        # Markup can multiply a text's size; plain text of the same length always fits.
        if len(orjson.dumps(made).decode().encode("utf-16-le")) <= MOST_BYTES:
            break
    return {"type": "message"} | made


class _Names:
    """Writes mentions, and collects the entities without which they notify nobody."""

    def __init__(self, people: Accounts) -> None:
        self._people = people
        self.entities: dict[str, Json] = {}

    def plain(self, text: str) -> str:
        return MENTION.sub(lambda found: f"@{self._name(found)}", text)

    def at(self, found: re.Match[str]) -> str:
        name = escape(self._name(found), quote=False)
        if not (account := self._people.get(found[1])):
            return f"@{name}"
        mentioned = {"id": account["id"], "name": account["name"]}
        tag = f"<at>{name}</at>"
        self.entities[found[1]] = {"type": "mention", "text": tag, "mentioned": mentioned}
        return tag

    def _name(self, found: re.Match[str]) -> str:
        return str(self._people.get(found[1], {}).get("name") or found[2] or found[1])


def _text(post: Post, key: str, names: _Names, plain: bool) -> Json:
    if plain:
        text = "\n\n".join(filter(None, (names.plain(post.text), post.footer)))
        return {"textFormat": "plain", "text": text + key}
    html = _parser().render(post.text, {"names": names}).strip()
    if footer := "<br>".join(escape(post.footer.strip()).splitlines()):
        html += f"<p><i>{footer}</i></p>"
    html = f"{html[:-4]}{key}</p>" if html.endswith("</p>") else html + key
    return {"textFormat": "xml", "text": html, "entities": list(names.entities.values())}


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False, "breaks": True})
    parser.enable("strikethrough")
    parser.inline.ruler.before("autolink", "mention", _find_mention)
    rules: dict[str, Callable[..., str]] = {"text": _words, "mention": _mention, "image": _image}
    rules |= dict.fromkeys(("fence", "code_block", "code_inline"), _code)
    rules |= dict.fromkeys(("softbreak", "hardbreak"), _break)
    for name, rule in rules.items():
        parser.add_render_rule(name, rule)
    return parser


def _find_mention(state: StateInline, silent: bool) -> bool:
    """A token of its own, or a name's asterisks would be read as emphasis and split it."""
    if not (found := MENTION.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.push("mention", "", 0).content = found[0]
    state.pos = found.end()
    return True


def _mention(_: object, tokens: Sequence[Token], at: int, __: object, env: Any) -> str:
    return MENTION.sub(env["names"].at, tokens[at].content)


def _words(_: object, tokens: Sequence[Token], at: int, *__: object) -> str:
    """Teams makes no link of a bare address in HTML."""
    if at and tokens[at - 1].type == "link_open":
        return escape(tokens[at].content, quote=False)
    return "".join(
        f'<a href="{escape(part)}">{escape(part)}</a>' if number % 2 else escape(part, quote=False)
        for number, part in enumerate(_ADDRESS.split(tokens[at].content))
    )


def _image(_: object, tokens: Sequence[Token], at: int, *__: object) -> str:
    url = escape(str(tokens[at].attrs["src"]))
    return f'<a href="{url}">{escape(tokens[at].content) or url}</a>'


def _code(_: object, tokens: Sequence[Token], at: int, __: object, env: Any) -> str:
    tag = "pre" if tokens[at].block else "code"
    return f"<{tag}>{escape(env['names'].plain(tokens[at].content.rstrip()), quote=False)}</{tag}>"


def _break(*_: object) -> str:
    return "<br>"


def _card(post: Post, key: str, names: _Names, plain: bool, data: Json) -> Json:
    steps = [f"{_MARKS[step.status]} {step.title[:150]}" for step in post.steps[-MOST_STEPS:]]
    body = [_literal(step, isSubtle=True, size="Small") | {"spacing": "None"} for step in steps]
    if post.text.strip():
        body += [_literal(names.plain(post.text))] if plain else _blocks(post.text, names)
    if post.footer.strip():
        body.append(_literal(post.footer, isSubtle=True, size="Small"))
    body = body or [_literal("Working…" if post.state == "working" else "…", isSubtle=True)]
    card = {
        "type": "AdaptiveCard",
        "version": "1.5",
        "body": [body[0] | {"id": key}, *body[1:]],
        "actions": [_button(button, data) for button in post.buttons],
        "msteams": {"width": "Full", "entities": list(names.entities.values())},
    }
    summary = " ".join(names.plain(post.text[:300]).split()) or "Working…"
    return {"summary": summary, "attachments": [{"contentType": CARD, "content": card}]}


def _literal(text: str, **style: object) -> Json:
    """A run of text is shown as it is, where a TextBlock is read as Markdown."""
    return {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": text, **style}]}


def _blocks(markdown: str, names: _Names) -> list[Json]:
    """A TextBlock knows emphasis, links and lists, but no code and no headings."""
    lines, tokens = re.split(r"\r\n?|\n", markdown), _parser().parse(markdown)
    blocks: list[Json] = []
    done = 0
    for at, token in enumerate(tokens):
        if not (token.map and token.type in ("fence", "code_block", "heading_open")):
            continue
        blocks += _prose("\n".join(lines[done : token.map[0]]), names)
        done = token.map[1]
        if token.type == "heading_open":
            blocks += _prose(tokens[at + 1].content, names, weight="Bolder")
        else:
            code = names.plain(token.content.rstrip()).replace("  ", "\xa0\xa0")
            blocks.append(_literal(code or " ", fontType="Monospace"))
    return blocks + _prose("\n".join(lines[done:]), names)


def _prose(markdown: str, names: _Names, **style: str) -> list[Json]:
    # Only a mention of ours may be a tag, and braces would call a card's functions.
    inert = re.sub(r"<(?=/?[A-Za-z])|\{(?=\{)|!(?=\[)", "\\g<0>\u200b", markdown.strip())
    text = MENTION.sub(names.at, inert)
    return [{"type": "TextBlock", "text": text, "wrap": True, **style}] if text else []


def _button(button: Button, data: Json) -> Json:
    return {
        "type": "Action.Submit",
        "title": button.label,
        "style": _STYLES[button.style],
        "data": {"action": button.action, "value": button.value} | data,
        "msTeams": {"feedback": {"hide": True}},
    }
