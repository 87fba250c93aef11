"""A run as a report for someone outside: what happened, without who, where or what was said."""

import platform
import re
from collections.abc import Callable, Sequence
from importlib.metadata import version

from tagmate.core.chat import MENTION
from tagmate.governance.run_log import LoggedRun, Step

# Of each step's detail, only these go in.
_PLAIN = (
    *("tool", "outcome", "limit", "error"),
    *("purpose", "thinking", "input", "output", "cached", "estimated"),
)
_PRIVATE = {
    "[address]": r"\b[a-z][a-z0-9+.-]{1,15}://\S*[^\s.,)]",
    "[email]": r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+",
    "[path]": r"(?<![\w/])(?:~|[a-z]:)?[/\\][\w.-]+(?:[/\\][\w.-]*\w)+",
    "[host]": (
        r"\b(?:[0-9]{1,3}\.){3}[0-9]{1,3}(?::[0-9]+)?|\[[0-9a-f:]{2,45}\](?::[0-9]+)?"
        r"|(?<![\w.-])(?:[\w-]+\.)+(?:com|net|org|io|ai|dev|internal|local|corp|lan)\b(?::[0-9]+)?"
    ),
    "[person]": MENTION.pattern,
}


def error_report(run: LoggedRun, steps: Sequence[Step], redact: Callable[[str], str]) -> str:
    lines = [
        f"Tagmate {version('tagmate')}, Python {platform.python_version()}, {platform.system()}",
        f"Run: {run.kind}, {run.state}" + (f" after {run.seconds:g} s" if run.seconds else ""),
        f"Model: {run.model or 'none'}, thinking {run.thinking or 'default'}",
    ]
    if run.error:
        lines.append(f"Error: {_scrubbed(redact(run.error), run)}")
    lines.append("Steps:")
    for step in steps:
        detail = step.detail or {}
        facts = (f"{key}={detail[key]}" for key in _PLAIN if detail.get(key) is not None)
        lines.append(redact(" ".join((f"  {step.after:.1f} s", step.what, *facts))))
        lines += (f"    at {frame}" for frame in detail.get("trace", ()))
    return "\n".join(lines)


def _scrubbed(text: str, run: LoggedRun) -> str:
    text = text[:2000]
    for label, pattern in _PRIVATE.items():
        text = re.sub(pattern, label, text, flags=re.IGNORECASE)
    known = dict.fromkeys((run.channel, run.channel_name), "[channel]")
    known |= dict.fromkeys((run.person, run.person_name), "[person]")
    known |= dict.fromkeys((*run.files_received, *run.files_shared), "[file]")
    for name in sorted(filter(None, known), key=len, reverse=True):
        text = re.sub(rf"(?<![\w\[]){re.escape(name)}(?!\w)", known[name], text)
    return text
