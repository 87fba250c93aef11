"""Make a model's Markdown unable to notify a crowd or to make a platform fetch an address."""

import re
from collections.abc import Mapping
from functools import cache

from tagmate.core.chat import MENTION

# Invisible. No platform reads a ping across it, and inserting it can't form a new one.
BREAK = "\u200b"
MAX_HELD = 4096  # Room for the longest usual secret, a private key.

_ENTITIES = {"<": "lt", ">": "gt", "@": "commat", "!": "excl", "|": "vert|verbar|VerticalLine"}
_GROUP = r"<(?:!(channel|here|everyone|group|subteam)(?:\^\w{0,80})?|@&\w{1,80})"
_TAG = re.compile(rf"{MENTION.pattern}|(?i:{_GROUP})(?:\|([^<>\n]{{0,200}}))?>")
_EXACT_MENTION = re.compile(r"<@([^<>]{1,80})>")

_BRACKETS = re.compile(r"(?<!!)!++\[|[\[\]`<]|\\(?=!*+[\[\]])|\n[ \t]*+\r?(?=\n)")
_DEFINITION = re.compile(r"(?:(\w)!*+)?[\[\]]([^\[\]]*+)(?=\]:)")

# Scripts from U+0E00 on are mostly written without spaces, so each character counts as finished.
_WORD = re.compile(r"[!-~\u00a1-\u0dff\u1e00-\u1fff]*")
_UNFINISHED = re.compile(
    r"<[@!][^<>\n]{0,290}+\Z"
    r"|!\[(?:[^\[\]]|\[[^\[\]]{0,100}+(?:\]|\Z)){0,400}+\]?\Z"
    r"|-----BEGIN(?:[A-Z ]*+|[A-Z ]+PRIVATE KEY[A-Z ]*+-----"
    r"(?:[\w\s+/=:,.>\\]|-(?!----))*+(?:-----END[A-Z ]*+)?)\Z"
)


def defuse(markdown: str, people: Mapping[str, str]) -> str:
    """Keep mentions of `people` (id to name). Other pings become text, and images links.

    Code gets no exemption, because platforms disagree about where it starts and ends.
    """
    if "<" in markdown:
        markdown = _TAG.sub(lambda tag: _readable(tag, people), markdown)
    if "![" in markdown:
        markdown = _images_to_links(markdown)
    if "@" in markdown or "&" in markdown or "<" in markdown:
        # Last, and by insertion only, so it also catches what the steps above put together.
        markdown = _tag_opener().sub(lambda opener: _broken(opener, people), markdown)
        markdown = _broadcast().sub(rf"\g<0>{BREAK}", markdown)
    return markdown


def settled(text: str) -> str:
    """The start of a growing text that later characters won't turn into a secret or a ping."""
    start = max(0, len(text) - MAX_HELD)
    end = _word_start(text, start, len(text))
    while unfinished := _UNFINISHED.search(text, start, end):
        end = _word_start(text, start, unfinished.start())
        if end < len(text) - 1000:  # Nothing ordinary nests further; this bounds the search.
            break
    if end == start > 0:
        # One endless word, such as minified JSON: let go at a mark that no token contains.
        end = max(start, *(text.rfind(mark, start) + 1 for mark in ",\"'&"))
    return text[:end].rstrip()


def cut_would_ping(text: str, at: int) -> bool:
    """Whether cutting here frees a broadcast, as from `a@here.com` or `@channel_id`."""
    before = text[max(0, at - 1000) : at].rstrip("_")
    if _broadcast().match(text[at : at + 1000]):
        return True
    return any(found.end("word") == len(before) for found in _broadcast().finditer(before))


def _word_start(text: str, start: int, end: int) -> int:
    word = _WORD.match(text[start:end][::-1])
    return end - word.end() if word else end


def _readable(tag: re.Match[str], people: Mapping[str, str]) -> str:
    person, name, group, label = tag.groups()
    if person in people:
        return f"<@{person}>"
    shown = name or person or label or group or "role"
    return f"@{BREAK}{shown.lstrip('@' + BREAK)}"


def _broken(opener: re.Match[str], people: Mapping[str, str]) -> str:
    mention = _EXACT_MENTION.match(opener.string, opener.start())
    return opener[0] if mention and mention[1] in people else opener[0] + BREAK


def _char(char: str) -> str:
    """A pattern for the character itself or any HTML entity for it."""
    codes = sorted({ord(char.lower()), ord(char.upper())})
    names = [f"#0{{0,8}}{code}|#x0{{0,8}}{code:x}" for code in codes]
    names += [_ENTITIES[char]] if char in _ENTITIES else []
    return f"(?:{re.escape(char)}|&(?:amp;){{0,8}}(?:{'|'.join(names)});)"


def _spelled(*words: str) -> str:
    """A pattern for any of the words, however its characters are escaped."""
    spellings = ("".join(rf"\\{{0,32}}+{_char(char)}" for char in word) for word in words)
    return f"(?:{'|'.join(spellings)})"


@cache
def _tag_opener() -> re.Pattern[str]:
    group = _spelled("!") + _spelled("channel", "here", "everyone", "group", "subteam")
    person = rf"{_spelled('@')}[\w.:&#;!\\-]{{1,200}}?(?:{_char('|')}|{_char('>')})"
    return re.compile(rf"{_char('<')}(?={group}(?![a-z0-9])|{person})", re.IGNORECASE)


@cache
def _broadcast() -> re.Pattern[str]:
    word = _spelled("channel", "here", "everyone")
    return re.compile(
        rf"(?<![a-z0-9]){_char('@')}(?=(?P<word>{word})(?!_{{0,8}}[a-z0-9]))", re.IGNORECASE
    )


def _label(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold().upper()))


def _images_to_links(text: str) -> str:
    """Drop the `!` of each `![` that an address follows, in place or by a defined reference."""
    defined = {_label(label) for word, label in _DEFINITION.findall(text) if not word}
    opened: list[tuple[int, int]] = []  # For each open bracket, the span of the `!` before it.
    doubtful: list[tuple[int, int]] = []  # Code, HTML or an escape hides where these close.
    images: list[tuple[int, int]] = []
    label_start = 0
    for mark in _BRACKETS.finditer(text):
        start, end = mark.span()
        if mark[0][-1] == "[":
            opened.append((start, end - 1))
            label_start = end
        elif mark[0][0] == "\n":
            opened, doubtful = [], []
        elif mark[0] != "]":
            doubtful += opened
            opened = []
        else:
            following = text[end : end + 1]
            if following == "(" or (defined and _label(text[label_start:start]) in defined):
                images += doubtful + opened
                opened, doubtful = [], []
            elif opened:
                closed = opened.pop()
                # A reference may follow, perhaps only once its own `!` is dropped.
                if following in ("[", "!") and defined:
                    doubtful.append(closed)
            label_start = end
    edges = [0, *(edge for span in sorted(images) for edge in span), len(text)]
    return "".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
