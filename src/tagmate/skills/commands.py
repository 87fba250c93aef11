"""The `skills` command's words, for chat and for the terminal."""

import re
import time

from tagmate.core.spelling import phrase
from tagmate.runtime.context import Scope
from tagmate.runtime.plugins import Registry
from tagmate.skills import changes
from tagmate.skills.changes import Entry

_NAME = r"(?P<name>[^\s`*]{1,200}?)"
_MAX_LISTED = 100


async def listing(scope: Scope) -> str:
    entries, problems = await changes.list_skills(scope)
    entries.sort(key=lambda entry: (not entry.waiting, entry.status == "archived"))
    lines = [
        f"- `{entry.skill.name}` ({standing(entry)}): {entry.skill.content.description[:150]}"
        for entry in entries[:_MAX_LISTED]
    ]
    if more := entries[_MAX_LISTED:]:
        lines.append(f"- and {len(more)} more, which `tagmate skills list` shows")
    lines += (f"⚠️ {problem}" for problem in problems[:_MAX_LISTED])
    return "\n".join(lines) or "No skills yet. I write one after a job of five or more tool calls."


def standing(entry: Entry) -> str:
    skill = entry.skill
    parts = [f"{entry.status}: {skill.reason[:100]}" if skill.reason else entry.status]
    parts += ["an improvement waits for approval"] * bool(entry.proposal)
    parts.append("shared" if skill.shared else "learned" if skill.ages else "the team's own")
    if entry.uses:
        parts.append(f"{entry.uses} use{'s' * (entry.uses > 1)}")
    if entry.failed:
        parts.append(f"{entry.failed} failed")
    if entry.used_at > 0:
        parts.append(time.strftime("last %Y-%m-%d", time.gmtime(entry.used_at)))
    return ", ".join(parts)


async def show(scope: Scope, name: str) -> str:
    """Fenced, so that a reviewer sees every character and no link is fetched."""
    entry = await changes.get_skill(scope, name)
    name, old = entry.skill.name, entry.skill.content
    text = f"{old.description}\n\n{old.body}"
    parts = [f"`{name}` ({standing(entry)})", _fenced(text)]
    if entry.proposal:
        parts += ("The improvement:", _fenced(entry.improvement, "diff"))
    if entry.waiting:
        parts.append(f"`skills approve {name} {entry.waiting.digest}` or `skills reject {name}`")
    return "\n".join(parts)


async def history(scope: Scope, name: str, most: int = 5) -> str:
    parts: list[str] = []
    for version in (await changes.history(scope, name))[:most]:
        when = time.strftime("%Y-%m-%d %H:%M", time.gmtime(version.at))
        parts += (f"{when} UTC: {version.action} by {version.actor}", _fenced(version.diff, "diff"))
    return "\n".join(parts) or "I have recorded no changes to that skill."


def _fenced(text: str, language: str = "") -> str:
    fence = "`" * max((len(run) + 1 for run in re.findall("`{3,}", text)), default=3)
    return f"{fence}{language}\n{text}\n{fence}"


def register(registry: Registry) -> None:
    every = f"{phrase('skills?')}|{phrase('skills?', 'list')}"
    registry.command(every, "skills", "List this channel's skills")(listing)
    for word, summary, run in (
        ("show", "Read a skill, and what waits for approval", show),
        ("history", "See a skill's latest changes", history),
        ("approve", "Put a draft or an improvement to use", changes.approve),
        ("reject", "Turn down a draft or an improvement", changes.reject),
        ("archive", "Stop using a skill", changes.archive),
        ("restore", "Use an archived or demoted skill again", changes.restore),
        ("undo", "Take back a skill's last change", changes.undo),
        ("delete", "Delete a skill", changes.delete_skill),
    ):
        registry.command(phrase("skills?", word, _NAME), f"skills {word} <name>", summary)(run)
    as_shown = phrase("skills?", "approve", _NAME, "(?P<seen>[0-9a-f]{10})")
    registry.command(as_shown, "", "")(changes.approve)
