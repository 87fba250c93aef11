"""Markdown as plain text and a list of entities, which leaves Telegram nothing to misparse."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

from tagmate.core.chat import MENTION
from tagmate.platforms.shapes import Json

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token
    from markdown_it.tree import SyntaxTreeNode as Node

MOST_ENTITIES = 100  # Telegram drops the rest without a word.
MOST_DEPTH = 60

_STYLES = {"strong": "bold", "em": "italic", "s": "strikethrough"}
_LINKABLE = re.compile(r"https?://[\w-]+(\.[\w-]+)+(:\d+)?([/?#]\S*)?", re.IGNORECASE)
# Telegram notifies any @username that it finds outside code. Addresses are left whole.
# At the end of a piece, the name may go on in the next, as in @**name**.
_USERNAME = re.compile(r"(https?://\S+)|(?<!\w)@(?=[A-Za-z]\w\w|\w{0,2}\Z)")
_TASK = re.compile(r"\[([ xX])\] ")
_SIMPLE = re.compile(r"(?![-+=\s]|\d+[.)])[^\\`*_~\[<>&#|\n\r]*")


def units(text: str) -> int:
    """Length as Telegram counts it, in UTF-16 units."""
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "replace")) // 2


def clipped(text: str, limit: int) -> str:
    if units(text) <= limit:
        return text
    start = text.encode("utf-16-le", "replace")[: (limit - 1) * 2]
    return start.decode("utf-16-le", "ignore") + "…"


def quiet(text: str) -> str:
    return _USERNAME.sub(lambda found: found[1] or "@\u200b", text) if "@" in text else text


def plain(markdown: str, names: Mapping[str, str]) -> str:
    return quiet(MENTION.sub(lambda tag: f"@{names.get(tag[1], tag[1])}", markdown)).strip()


def render(markdown: str, names: Mapping[str, str]) -> tuple[str, list[Json]]:
    """`names` are those of the people that it mentions, by id."""
    if _SIMPLE.fullmatch(markdown):
        return quiet(markdown).strip(), []
    from markdown_it.tree import SyntaxTreeNode

    page, tokens = _Page(names), _parser().parse(markdown)
    if any(inner.level > MOST_DEPTH for token in tokens for inner in _within(token)):
        return plain(markdown, names), []  # The parser puts no limit on emphasis.
    page.blocks(SyntaxTreeNode(tokens).children, "\n\n")
    text = "".join(page.pieces).rstrip()
    end = units(text)
    for entity in page.entities:
        entity["length"] = min(entity["length"], end - entity["offset"])
    entities = [entity for entity in page.entities if entity["length"] > 0]
    if len(entities) > MOST_ENTITIES:  # Emphasis can go. Code and links carry meaning.
        entities = [entity for entity in entities if entity["type"] not in _STYLES.values()]
    if len(entities) > MOST_ENTITIES or not text:
        return plain(markdown, names), []
    entities.reverse()  # Inner ones end first, and of two on one span the outer should lead.
    return text, sorted(entities, key=lambda entity: (entity["offset"], -entity["length"]))


def _within(token: "Token") -> Iterator["Token"]:
    for child in token.children or ():
        yield child
        yield from _within(child)


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # Text nested deeper than the parser goes would vanish, so it goes deeper than people do.
    parser = MarkdownIt("commonmark", {"html": False, "maxNesting": MOST_DEPTH})
    # An autolink would swallow <@id>. Telegram finds addresses by itself.
    return parser.enable("strikethrough").disable("autolink")


class _Page:
    def __init__(self, names: Mapping[str, str]) -> None:
        self.pieces: list[str] = []
        self.entities: list[Json] = []
        self._names, self._at, self._indent = names, 0, ""
        self._open: list[str] = []

    def write(self, text: str) -> None:
        text = text if self._at else text.lstrip("\n")
        self.pieces.append(text)
        self._at += units(text)

    @contextmanager
    def entity(self, kind: str, **more: str) -> Iterator[None]:
        """Nothing nests in its own kind, and a link holds no code."""
        start = self._at
        wanted = kind not in self._open and not (kind == "code" and "text_link" in self._open)
        self._open.append(kind)
        yield
        self._open.pop()
        if wanted:
            self.entities.append({"type": kind, "offset": start, "length": self._at - start} | more)

    def blocks(self, nodes: Sequence["Node"], gap: str) -> None:
        for number, node in enumerate(nodes):
            if number:
                self.write(gap + self._indent * (node.type not in ("fence", "code_block")))
            self._block(node)

    def _block(self, node: "Node") -> None:
        match node.type:
            case "heading":
                with self.entity("bold"):
                    self._inline(node)
            case "fence" | "code_block":
                language = "".join(node.info.split()[:1])[:40]
                with self.entity("pre", **({"language": language} if language else {})):
                    self.write(node.content.rstrip("\n"))
            case "blockquote":
                with self.entity("blockquote"):
                    self.blocks(node.children, "\n\n")
            case "bullet_list" | "ordered_list":
                self._list(node)
            case "hr":
                self.write("———")
            case _:
                self._inline(node)

    def _list(self, node: "Node") -> None:
        outer, start = self._indent, int(node.attrs.get("start", 1))
        for number, item in enumerate(node.children):
            self.write(f"\n{outer}" * bool(number))
            bullet = "• " if node.type == "bullet_list" else f"{start + number}. "
            words = next((inner for inner in item.walk() if inner.type == "text"), None)
            if words and words.token and (task := _TASK.match(words.content)):
                words.token.content = words.content[task.end() :]
                bullet = bullet.removeprefix("• ") + ("☐ " if task[1] == " " else "☑ ")
            self.write(bullet)
            self._indent = outer + "   "
            self.blocks(item.children, "\n")
            self._indent = outer

    def _inline(self, parent: "Node") -> None:
        for node in parent.children:
            if node.type == "text":
                self._words(node.content)
            elif node.type in ("softbreak", "hardbreak"):
                self.write("\n" + self._indent)
            elif node.type == "code_inline":
                with self.entity("code"):
                    self.write(quiet(node.content) if "text_link" in self._open else node.content)
            elif node.type in ("link", "image"):
                self._link(node, str(node.attrs.get("href") or node.attrs.get("src") or ""))
            elif style := _STYLES.get(node.type):
                with self.entity(style):
                    self._inline(node)
            else:
                self._inline(node)

    def _link(self, node: "Node", url: str) -> None:
        """Only web addresses: a tg:// link can notify someone, or act inside the app."""
        if _LINKABLE.fullmatch(url) and node.children and "text_link" not in self._open:
            with self.entity("text_link", url=url):
                self._inline(node)
        else:
            self._inline(node)
            self.write(quiet(f" ({url})") if url and not url.lower().startswith("tg:") else "")

    def _words(self, text: str) -> None:
        at = 0
        for tag in MENTION.finditer(text):
            self.write(quiet(text[at : tag.start()]))
            name, at = quiet(self._names.get(tag[1], tag[1])), tag.end()
            if tag[1].isdecimal():
                with self.entity("text_link", url=f"tg://user?id={tag[1]}"):
                    self.write(name)
            else:
                self.write(name)
        self.write(quiet(text[at:]))
