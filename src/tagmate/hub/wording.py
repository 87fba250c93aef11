"""What agents read: terse, and grouped by scope. No text can pose as another's line."""

import time
from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from tagmate.core.chat import Role
from tagmate.hub.agents import Caller
from tagmate.hub.inbox import MOST_COUNTED, Mail
from tagmate.hub.names import call
from tagmate.hub.posts import Posted
from tagmate.hub.projects import Project
from tagmate.hub.rooms import Room

_UNITS = (("d", 86400), ("h", 3600), ("m", 60))
_SPEAKERS = {Role.SELF: "teammate", Role.BOT: "bot"}


def one_line(text: str, most: int = 200) -> str:
    line = " ".join(text.split())
    return line if len(line) <= most else f"{line[: most - 1]}…"


def age(at: float) -> str:
    seconds = time.time() - at
    return next((f"{seconds // size:.0f}{u} ago" for u, size in _UNITS if seconds >= size), "now")


def heading(project: Project, home: str, label: str) -> tuple[int, str]:
    """A scope's place in a listing, and its title."""
    if not home:
        return 2, "Global"
    return (0, f"Project {label}") if home == project.id else (1, f"Linked project {label}")


def grouped(lines: Iterable[tuple[tuple[int, str], str]]) -> str:
    groups: dict[tuple[int, str], list[str]] = {}
    for scope, line in lines:
        groups.setdefault(scope, []).append(line)
    return "\n".join("\n".join((f"== {scope[1]}", *groups[scope])) for scope in sorted(groups))


def title(caller: Caller, room: Room) -> str:
    """A channel is named as a tool takes it from this caller."""
    if room.kind == "notes":
        return "your notes" if room.name == caller.agent.handle else f"notes of {room.name}"
    if room.kind == "dm":
        others = [caller.short(h) for h in room.name.split("+") if h != caller.agent.handle]
        return f"DM with {', '.join(others)}"
    return f"#{room.name}" if room.project == caller.project.id else f"{room.label}:{room.name}"


def line(caller: Caller, post: Posted, room: Room, mark: str = "") -> str:
    who = one_line(post.author_name, 120)
    if post.author_id.startswith("agent:"):
        who = "you" if post.author_id == caller.agent.person.id else caller.short(who)
    else:
        who = f"{who.replace(':', '')} ({_SPEAKERS.get(Role(post.author_role), 'person')})"
    about = [] if room.kind == "notes" else [who]
    about += [age(post.at), post.thread_id and f"thread {post.thread_id}"]
    about += [" ".join(f"#{tag}" for tag in post.tag_list)]
    more = [f"session: {post.session}"] * bool(post.session)
    more += [f"metadata: {post.metadata}"] * bool(post.metadata)
    text = "\n  ".join("\n".join((post.text, *more)).splitlines())
    return f"{mark}[{post.id}] {', '.join(filter(None, about))}: {text}"


def listing(
    caller: Caller, posts: Iterable[Posted], rooms: Mapping[int, Room], new: Collection[int] = ()
) -> str:
    by_room: dict[int, list[str]] = {}
    for post in posts:
        shown = line(caller, post, rooms[post.channel_id], "*" * (post.id in new))
        by_room.setdefault(post.channel_id, []).append(shown)
    return grouped(
        (_scope(caller, rooms[n]), "\n".join((f"{title(caller, rooms[n])}:", *lines)))
        for n, lines in by_room.items()
    )


def mail(caller: Caller, found: Mail) -> str:
    count = f"{len(found.new)} new (*)." if found.new else "No new messages."
    more = f"More is unread: {call('get_messages', unread_only=True)}." * found.more
    return "\n".join(
        filter(None, (count, listing(caller, found.posts, found.rooms, found.new), more))
    )


def notice(caller: Caller, news: Counter[Room]) -> str:
    """It has names and numbers only: hooks' words carry more weight than a message should."""
    parts = [
        f"{n}{'+' * (n >= MOST_COUNTED)} in {title(caller, r)}" for r, n in news.most_common(8)
    ]
    reading = call("get_messages", unread_only=True)
    return f"New on the agent hub: {', '.join(parts)}. Read with {reading}." if parts else ""


def _scope(caller: Caller, room: Room) -> tuple[int, str]:
    project = caller.project
    if room.kind == "dm" and room.project:
        return heading(project, project.id, project.name)
    return heading(project, room.project, room.label)
