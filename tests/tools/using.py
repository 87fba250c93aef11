"""Having the scripted model use tools, and finding what they left behind."""

import contextlib
from pathlib import Path

from tests.fakes.model import Reply
from tests.fakes.slack import GENERAL, GUEST, OTHER_BOT, OUTSIDER


async def use(team, *calls, **asking):
    """Ask for something that takes these (tool, arguments) calls, and return their results."""
    team.model.script += [Reply(calls=[call]) for call in calls]
    await team.ask("go", **asking)
    return latest_results(team)[-len(calls) :]


async def held_for_a_member(team, call):
    """Nobody below a member gets this call made. Returns the request to approve a listed bot's."""
    team.write("default", "tools.toml", f'[alerts]\nbots = "{OTHER_BOT}"')
    team.model.script = [Reply(calls=[call])]
    for user in (GUEST, OUTSIDER):
        await team.slack.mention(GENERAL, user, "go")
    await team.idle()
    assert not team.model.requests
    [request] = team.slack.replies(GENERAL, await team.say("go", OTHER_BOT))
    assert [row["tool"] for row in team.audit("approval_asked")] == [call[0]]
    assert not team.audit("tool_result")
    return request


def latest_results(team):
    """Not always in the last request: long work is followed by one that learns from it."""
    requests = (request["messages"] for request in reversed(team.model.requests))
    messages = next(messages for messages in requests if messages[-1]["role"] == "tool")
    return [message["content"] for message in messages if message["role"] == "tool"]


def python(code):
    return "run_python", {"code": code}


def shell(command):
    return "run_shell", {"command": command}


def read(path, offset=0):
    return "read_file", {"path": str(path), "offset": offset}


def write(path, text):
    return "write_file", {"path": str(path), "text": text}


def share(path):
    return "share_file", {"path": str(path)}


def holding(team, text):
    """The channels' files that contain this text."""
    files = (path for path in (team.data_dir / "channels").rglob("*") if path.is_file())
    return [path for path in files if text.encode() in path.read_bytes()]


def uploads(team, channel):
    return {name: data for r in team.slack.replies(channel) for name, data in r.files.items()}


def descendants(pid):
    found = set()
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for child in map(int, children.read_text().split()):
                found |= {child, *descendants(child)}
    return found


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False
