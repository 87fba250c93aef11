"""Posts as Block Kit."""

import hashlib
from collections.abc import Sequence

from tagmate.core.chat import MENTION
from tagmate.core.platform import Button, Post, Step
from tagmate.platforms.shapes import Json, record, records
from tagmate.platforms.slack.reading import escape

SUMMARY = 300
SECTION = 3000
CONTEXT = 2000
MOST_STEPS = 12

_MARKS = {"running": "…", "done": "✓", "failed": "✗"}
_TASK_STATUS = {"running": "in_progress", "done": "complete", "failed": "error"}


def no_previews() -> Json:
    """A preview makes Slack fetch the link, which could carry data out."""
    return {"unfurl_links": False, "unfurl_media": False}


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def _plain(text: str) -> Json:
    return {"type": "plain_text", "text": text, "emoji": False}


def _context(text: str) -> Json:
    return {"type": "context", "elements": [_plain(_cut(text, CONTEXT))]}


def _mentions(text: str) -> str:
    return MENTION.sub(r"<@\1>", text)


def _names(text: str) -> str:
    return MENTION.sub(lambda found: f"@{found[2] or found[1]}", text)


def _button(button: Button, position: int) -> Json:
    # Slack wants each action_id in a block to differ.
    element = {
        "type": "button",
        "text": _plain(_cut(button.label, 75)),
        "action_id": f"{button.action}#{position}",
    }
    if button.value:
        element["value"] = button.value
    if button.style != "plain":
        element["style"] = button.style
    return element


def ending(post: Post) -> list[Json]:
    """The footer and the buttons."""
    blocks = [_context(post.footer)] if post.footer.strip() else []
    buttons = [_button(button, position) for position, button in enumerate(post.buttons)]
    return blocks + [
        {"type": "actions", "elements": buttons[start : start + 25]}
        for start in range(0, len(buttons), 25)
    ]


def content(post: Post) -> Json:
    """The arguments that give a message this content."""
    steps = [f"{_MARKS[s.status]} {_cut(s.title, 150)}" for s in post.steps[-MOST_STEPS:]]
    blocks = [_context("\n".join(steps))] if steps else []
    words = _names(post.text)
    if post.plain:
        parts = (words[start : start + SECTION] for start in range(0, len(words), SECTION))
        blocks += [{"type": "section", "text": _plain(part)} for part in parts if part.strip()]
    elif words.strip():
        blocks.append({"type": "markdown", "text": _mentions(post.text)})
    # `text` is only what notifications show, and chat.update refuses a long one.
    summary = words.strip() or (steps[-1] if steps else post.footer.strip()) or "…"
    return {
        "text": escape(_cut(summary, SUMMARY)),
        "blocks": blocks + ending(post),
        "parse": "none",
        **no_previews(),
    }


def chunks(text: str, steps: Sequence[Step]) -> list[Json]:
    tasks = [
        {
            "type": "task_update",
            "id": step.id,
            "title": _cut(step.title.replace("<", "‹"), 256),  # So that it can name nobody.
            "status": _TASK_STATUS[step.status],
        }
        for step in steps
    ]
    return [*tasks, {"type": "markdown_text", "text": _mentions(text)}] if text else tasks


def metadata(key: str) -> Json:
    return {"event_type": "tagmate_post", "event_payload": {"key": key}}


def key_of(message: Json) -> object:
    return record(record(message.get("metadata")).get("event_payload")).get("key")


def _upload_mark(key: str) -> str:
    return "tagmate-" + hashlib.sha256(key.encode()).hexdigest()[:32]


def caption(name: str, key: str) -> list[Json]:
    """An upload takes no metadata, so its key travels as the id of its caption."""
    return [_context(name) | {"block_id": _upload_mark(key)}]


def is_upload(message: Json, key: str) -> bool:
    return any(b.get("block_id") == _upload_mark(key) for b in records(message.get("blocks")))
