"""A post as the arguments of a message."""

from collections.abc import Mapping

from tagmate.core.platform import Post
from tagmate.platforms.buttons import ButtonCodes
from tagmate.platforms.shapes import Json
from tagmate.platforms.telegram.markup import MOST_ENTITIES, clipped, plain, quiet, render, units

MOST_UNITS = 4096
TEXT_UNITS = 3800  # The rest is for the footer and the steps.
_MARKS = {"running": "⏳", "done": "✓", "failed": "✗"}


def measure(markdown: str) -> int:
    """With its marks, since they stay if it has to go as plain text."""
    return units(quiet(markdown))


def content(post: Post, names: Mapping[str, str]) -> Json:
    text, entities = ("", []) if post.plain else render(post.text, names)
    if not text or units(text) > MOST_UNITS:
        text, entities = plain(post.text, names), []
    if units(text) > MOST_UNITS:  # Long names have replaced short ids.
        text = clipped(plain(post.text, {}), MOST_UNITS)
    notes = [f"{_MARKS[step.status]} {step.title}" for step in post.steps]
    notes += [post.footer] if post.footer else []
    if not (text or notes):
        notes = ["Working…" if post.state == "working" else "…"]
    room = MOST_UNITS - units(text) - 2
    while len(notes) > 1 and units(quiet("\n".join(notes))) > room:
        del notes[0]
    if notes and room > 1:
        text, note = f"{text}\n\n" if text else "", clipped(quiet("\n".join(notes)), room)
        if not post.plain and len(entities) < MOST_ENTITIES:
            entities.append({"type": "italic", "offset": units(text), "length": units(note)})
        text += note
    # A preview would make Telegram fetch an address that a model wrote.
    previews = {"is_disabled": True}
    return {"text": text, "entities": entities or None, "link_preview_options": previews}


def keyboard(post: Post, codes: ButtonCodes) -> Json | None:
    keys = [
        {"text": button.label, "callback_data": codes.of(button)}
        | ({} if button.style == "plain" else {"style": button.style})
        for button in post.buttons
    ]
    rows = [keys[start : start + 2] for start in range(0, len(keys), 2)]
    return {"inline_keyboard": rows} if rows else None
