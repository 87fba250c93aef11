"""A Slack message's content as text that a model can read.

Everything is first brought into Slack's own markup, so that one pass resolves names and links.
"""

import re
from collections.abc import Iterator, Mapping

from tagmate.core.chat import MENTION
from tagmate.platforms.shapes import Json, array, first, record, records, string

MOST_TEXT = 40_000  # Slack's own limit.
MOST_QUOTED = 20_000
MOST_DEPTH = 12

REFERENCE = re.compile(r"<([@#])([A-Z0-9]{2,40})[|>]")
_TOKEN = re.compile(r"<([@#!]|[A-Za-z][\w+.-]{0,30}:)([^<>|\n]*)(?:\|([^<>\n]*))?>")
_NOT_WORDS = re.compile(r"[\W_]+")
_INLINE = ("rich_text_section", "rich_text_quote", "rich_text_preformatted")
_PARTS = ("title", "subtitle", "text", "body", "description", "details", "output")
_CHILDREN = ("fields", "elements", "blocks", "child_blocks", "tasks")


def escape(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _unescape(text: str) -> str:
    text = text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
    # What only looks like a mention must not pass for one.
    return MENTION.sub(lambda found: "<\u200b" + found[0][1:], text) if "<@" in text else text


def _link(url: str, label: str) -> str:
    return f"<{url}|{label}>" if url and label else label or url


def _leaf(node: Json, kind: str) -> str | None:
    match kind:
        case "text" | "raw_text":
            return escape(string(node.get("text")))
        case "link" | "button":
            label = string(node.get("text")) or string(record(node.get("text")).get("text"))
            url = string(node.get("url"))
            return _link(escape(url), escape(label)) if url else ""
        case "user":
            return f"<@{string(node.get('user_id'))}>"
        case "channel":
            return f"<#{string(node.get('channel_id'))}>"
        case "usergroup":
            return f"<!subteam^{string(node.get('usergroup_id'))}>"
        case "broadcast":
            return f"<!{string(node.get('range'))}>"
        case "emoji":
            return f":{string(node.get('name'))}:"
        case "date":
            return string(node.get("fallback"))
        case "image":
            return f"[image: {alt}]" if (alt := string(node.get("alt_text"))) else ""
    return None


def _block(node: object, depth: int = 0) -> str:
    """The words of any block or element, including kinds that Slack adds later."""
    if not isinstance(node, dict) or depth > MOST_DEPTH:
        return string(node)
    kind = string(node.get("type"))
    if (leaf := _leaf(node, kind)) is not None:
        return leaf
    if rows := array(node.get("rows")):
        cells = ([" ".join(_block(c, depth + 1).split()) for c in array(row)] for row in rows)
        return "\n".join(f"| {' | '.join(row)} |" for row in cells)
    children = [node[key] for key in _PARTS if key in node]
    children += [child for key in _CHILDREN for child in array(node.get(key))]
    children.append(record(node.get("accessory")))
    parts = [part for child in children if child and (part := _block(child, depth + 1))]
    if kind == "rich_text_list":
        return "\n".join(f"- {part}" for part in parts)
    if kind == "rich_text_preformatted":
        return f"```\n{''.join(parts)}\n```"
    return ("" if kind in _INLINE else " " if kind == "context" else "\n").join(parts)


def _attachment(attachment: Json) -> str:
    author = first(attachment, "author_name", "author_subname")
    if attachment.get("is_share") or attachment.get("is_msg_unfurl"):
        author = f"Forwarded from {author or 'another conversation'}:"
    text = string(attachment.get("text"))
    blocks = records(attachment.get("blocks"))
    for forwarded in records(attachment.get("message_blocks")):
        inner = records(record(forwarded.get("message")).get("blocks"))
        blocks += [block for block in inner if not text or block.get("type") != "rich_text"]
    body = [
        string(attachment.get("pretext")),
        _link(string(attachment.get("title_link")), string(attachment.get("title"))),
        text,
        *(
            ": ".join(filter(None, (string(field.get("title")), string(field.get("value")))))
            for field in records(attachment.get("fields"))
        ),
        *_beyond(text, blocks),
    ]
    if not any(body):
        body = [string(attachment.get("fallback"))]
    return "\n".join(filter(None, (author, *body, string(attachment.get("footer")))))


def _beyond(text: str, blocks: list[Json]) -> Iterator[str]:
    """The blocks' content, unless `text` says just the same."""
    parts = [part for block in blocks[:100] if (part := _block(block))]
    if parts and _NOT_WORDS.sub("", "".join(parts)) != _NOT_WORDS.sub("", text):
        yield from parts


def attachments(message: Json, linked: bool = True) -> list[Json]:
    """Alerts and forwards, with previews of `linked` messages, but none of web pages."""
    return [
        item
        for item in records(message.get("attachments"))[:100]
        if item.get("is_share")
        or (
            linked
            if item.get("is_msg_unfurl")
            else not any(map(item.get, ("from_url", "original_url", "is_app_unfurl")))
        )
    ]


def markup(message: Json, linked: bool = True) -> str:
    """The author's text, then whatever else the message shows, quoted."""
    text = string(message.get("text"))[:MOST_TEXT]
    blocks = records(message.get("blocks"))
    if text and not message.get("bot_id"):
        # For a person's message Slack makes `text` from these. An app's `text` may be a summary.
        blocks = [block for block in blocks if block.get("type") != "rich_text"]
    if not blocks and "attachments" not in message:
        return text
    parts = [*_beyond(text, blocks), *map(_attachment, attachments(message, linked))]
    quoted = "\n".join(filter(None, parts))
    if len(quoted) > MOST_QUOTED:
        quoted = quoted[:MOST_QUOTED] + "\n[The rest is left out.]"
    return "\n".join(filter(None, (text, *(f"> {line}" for line in quoted.splitlines()))))


def own_markup(message: Json) -> str:
    """What one of our posts says, without steps, footer and buttons. Its `text` is a summary."""
    blocks = records(message.get("blocks"))
    if not blocks:
        return string(message.get("text"))
    extras = ("context", "actions", "task_card", "plan")
    return "\n".join(_block(block) for block in blocks if block.get("type") not in extras)


def readable(text: str, names: Mapping[str, str]) -> str:
    """Slack's markup as Markdown. `names` holds those of people and channels, by id."""
    pieces: list[str] = []
    end = 0
    for found in _TOKEN.finditer(text):
        pieces += (_unescape(text[end : found.start()]), _token(found, names))
        end = found.end()
    return "".join(pieces) + _unescape(text[end:])


def _token(found: re.Match[str], names: Mapping[str, str]) -> str:
    sign, target, label = found[1], _unescape(found[2]), _unescape(found[3] or "")
    if sign == "@":
        if not target.isalnum():
            return f"@{target}"
        return f"<@{target}|{names[target]}>" if target in names else f"<@{target}>"
    if sign == "#":
        return f"#{label or names.get(target, target)}"
    if sign == "!":
        return label or f"@{target.removeprefix('subteam^')}"
    if sign in ("mailto:", "tel:") and label in ("", target):
        return target
    url = sign + target
    return url if label in ("", url) else f"[{label}]({url})"
