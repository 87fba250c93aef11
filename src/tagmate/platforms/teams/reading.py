"""Teams' HTML and cards as Markdown."""

import re
from collections.abc import Iterator, Sequence
from html import unescape
from html.parser import HTMLParser
from typing import NamedTuple

from tagmate.platforms.shapes import Json, array, decoded, first, record, string

MOST_HTML = 400_000
MOST_CARD = 20_000
MOST_DEPTH = 12

_BLOCKS = frozenset(("p", "div", "tr", "ul", "ol", "table", "hr", "h1", "h2", "h3", "h4", "br"))
_EMPHASIS = {"b": "**", "strong": "**", "i": "*", "em": "*", "s": "~~", "strike": "~~", "code": "`"}
# HTMLParser raises at some of these, and takes quadratic time over others.
_STRAY = re.compile(r"""<(?!/?[A-Za-z](?:[^<>"']|"[^<"]*+"|'[^<']*+')*+>|!--[^<>]*?-->)""")
_AT = re.compile(r"<at(?: [^<>]{0,200})?>([^<>]{0,400})</at>")
_QUOTED = re.compile(r'<quoted messageId="[^"<>]{0,200}" ?/>')
# Teams marks each word of a name as a mention of its own.
_REPEATED = re.compile(r"(<@[^<>\n]{1,300}>)(?: ?\1)+")
_CARD_TEXT = ("title", "subtitle", "text", "name", "value", "codeSnippet")


class Mention(NamedTuple):
    label: str  # As the message shows it.
    tag: str  # As Tagmate writes it.


def _tag(mentions: Sequence[Mention], number: str, label: str) -> str:
    label = label.replace("\xa0", " ").strip()
    numbered = mentions[int(number) :][:1] if number.isdecimal() and len(number) < 6 else ()
    return next((m.tag for m in (*numbered, *mentions) if m.label == label), f"@{label}")


def from_text(text: str, mentions: Sequence[Mention]) -> str:
    """An activity's `text`, where only mentions and quotes are markup."""
    numbers = map(str, range(len(text)))
    text = _AT.sub(lambda at: _tag(mentions, next(numbers), unescape(at[1])), text)
    return _REPEATED.sub(r"\1", _QUOTED.sub("", text).replace("\xa0", " ")).strip()


def from_html(html: str, mentions: Sequence[Mention]) -> str:
    reader = _Reader(mentions)
    reader.feed(_STRAY.sub("&lt;", html[:MOST_HTML]))
    reader.close()
    reader.end_label()
    reader.end_line()
    return _REPEATED.sub(r"\1", "\n".join(reader.lines)).strip()


class _Reader(HTMLParser):
    def __init__(self, mentions: Sequence[Mention]) -> None:
        super().__init__()
        self.lines: list[str] = []
        self._mentions = mentions
        self._line: list[str] = []
        self._label: list[str] = []
        self._mention: tuple[str, str] | None = None  # Its element's name, and its number.
        self._lists: list[int] = []  # The last item's number, or -1 for bullets.
        self._link, self._quotes, self._in_code, self._bullet = "", 0, False, ""
        self._in_cell = False

    def end_line(self, keep_empty: bool = False) -> None:
        line, self._line = "".join(self._line), []
        line = line.rstrip() if self._in_code else line.strip()
        if line or keep_empty:
            self.lines.append("> " * bool(self._quotes) + self._bullet + line)
            self._bullet = ""

    def end_label(self) -> None:
        """Close the mention or link that is open, if one is."""
        label = "".join(self._label)
        if self._mention:
            self._line.append(_tag(self._mentions, self._mention[1], label))
        elif link := self._link:
            self._line.append(link if label.strip() in ("", link) else f"[{label.strip()}]({link})")
        self._mention, self._link, self._label = None, "", []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: value or "" for name, value in attrs}
        if tag == "at" or given.get("itemtype", "").endswith("/Mention"):
            self.end_label()
            self._mention = tag, given.get("itemid") or given.get("id", "")
        elif tag == "a":
            self.end_label()
            self._link = given.get("href", "")
        elif tag in ("td", "th"):
            self._in_cell = True
        elif tag == "emoji" or given.get("itemtype", "").endswith("/Emoji"):
            self._line.append(given.get("alt", ""))
        elif tag == "li":
            self._item()
        else:
            self._mark(tag, opening=True)

    def handle_endtag(self, tag: str) -> None:
        if tag == (self._mention[0] if self._mention else "a"):
            self.end_label()
        elif tag in ("td", "th"):
            self._line[-1:] = ["".join(self._line[-1:]).rstrip(), " | "]
            self._in_cell = False
        elif tag != "br":
            self._mark(tag, opening=False)

    def handle_data(self, data: str) -> None:
        data = data.replace("\xa0", " ")
        if self._mention or self._link:
            self._label.append(data)
        elif self._in_code:
            *whole, rest = data.split("\n")
            for line in whole:
                self._line.append(line)
                self.end_line(keep_empty=True)
            self._line.append(rest)
        else:
            self._line.append(re.sub(r"[\r\n]+", " ", data))

    def _item(self) -> None:
        self.end_line()
        numbered = self._lists and self._lists[-1] >= 0
        if numbered:
            self._lists[-1] += 1
        indent = "  " * min(len(self._lists) - 1, MOST_DEPTH)
        self._bullet = indent + (f"{self._lists[-1]}. " if numbered else "- ")

    def _mark(self, tag: str, *, opening: bool) -> None:
        if tag in _EMPHASIS and not (self._in_code or self._mention or self._link):
            self._line.append(_EMPHASIS[tag])
        elif tag in ("pre", "codeblock") and opening != self._in_code:
            self.end_line()
            self._in_code = opening
            self._line.append("```")
            self.end_line()
        elif tag == "blockquote":
            self.end_line()
            self._quotes = max(0, self._quotes + (1 if opening else -1))
        elif self._in_cell and tag in ("p", "br"):
            self._line.append(" " * (tag == "br" or not opening))
        elif tag in _BLOCKS:
            self.end_line(keep_empty=tag == "br")
            if tag in ("ul", "ol") and opening:
                self._lists.append(0 if tag == "ol" else -1)
            elif tag in ("ul", "ol"):
                del self._lists[-1:]


def from_card(attachment: Json) -> str:
    """What an alert's card says, as quoted lines."""
    content = attachment.get("content")
    if isinstance(content, str):  # Graph gives it as JSON in a string.
        content = decoded(content)
    words = "\n".join(_words(content, 0))[:MOST_CARD]
    return "\n".join(f"> {line}" for line in words.splitlines() if line.strip())


def _words(node: object, depth: int) -> Iterator[str]:
    if depth >= 2 * MOST_DEPTH:  # A level of a card is an object and its list.
        return
    for item in array(node):
        yield from _words(item, depth + 1)
    if (fields := record(node)) and not first(fields, "type").startswith("Action."):
        yield ": ".join(filter(None, (string(fields.get(name)) for name in _CARD_TEXT)))
        yield from _words([v for k, v in fields.items() if k != "msteams"], depth)
