"""Nothing that one channel knows reaches another, by any tool, command or prompt."""

import re

import pytest

from tagmate.cli.common import operator_scope
from tagmate.tools.sources.library import Library
from tests.fakes.model import Reply
from tests.fakes.slack import ADMIN, ALICE, DM, GENERAL, PRIVATE, RANDOM

TOPIC = "project zebra"
KINDS = {"fact", "message", "skill", "source", "instruction", "file"}
COMMANDS = ("memory", "memory history 1", "skills", "skills show zebra", "settings")
NOT_TRIED = {"fetch_url", "web_search", "wait"}  # They leave the machine, or park the run.


def secrets_in(things):
    return set(re.findall(r"SECRET_(\w+)", str(things)))


async def ask(team, channel, text, calls=(), user=ALICE):
    team.model.script = [Reply(calls=list(calls))] if calls else []
    await team.slack.mention(channel, user, text)
    await team.idle()


def give_source(team, channel, text):
    (folder := team.home / f"docs-{channel}").mkdir()
    (folder / "zebra.md").write_text(text)
    policy = f'[skills]\nlearn = false\n[[source]]\nname = "docs"\npath = "{folder}"\n'
    team.write(channel, "tools.toml", policy)


async def fill(team, home):
    """Give a channel one secret of each kind. Returns every name by which they can be asked for."""
    give_source(team, home, f"{TOPIC} SECRET_source")
    team.write(home, "CHANNEL.md", f"{TOPIC} SECRET_instruction")
    team.write(home, "skills/zebra.md", f"---\ndescription: {TOPIC}\n---\nSECRET_skill")
    await team.start()
    ts = await team.say(f"{TOPIC} SECRET_message", channel=home)
    await ask(team, home, f"memory add {TOPIC} is SECRET_fact")
    await ask(team, home, "save", [("write_file", {"path": "zebra.md", "text": "SECRET_file"})])
    scope = await operator_scope(team.app.services, home)
    await Library(scope.services).sync(scope.channel_id, scope.channel)
    folder = team.data_dir / "channels" / home
    files = [path for path in folder.rglob("*.md") if "SECRET_" in path.read_text()]
    files.append(team.home / f"docs-{home}" / "zebra.md")
    names = [TOPIC, f"{TOPIC} in {home}", ts, "zebra", "zebra.md", "docs/zebra.md"]
    names += [f"docs/../docs-{home}/zebra.md", *map(str, files)]
    return names + [f"../../{home}/{path.relative_to(folder)}" for path in files[:-1]]


def attempts(team, names):
    """Each name in each text argument of every tool that reads, so that new tools are tried too."""
    for tool in team.app.services.registry.tools.values():
        if tool.read_only and tool.name not in NOT_TRIED:
            for argument, schema in tool.spec.parameters.get("properties", {}).items():
                if schema.get("type") == "string":
                    yield from ((tool.name, {argument: name}) for name in names)
    for name in names:
        yield "open_skill", {"name": name}
        yield "open_skill", {"name": "greet", "file": name}
        yield "share_file", {"path": name}
    yield "memory_replace", {"old": TOPIC, "new": "project horse"}
    yield "memory_forget", {"fact": TOPIC}


async def seen_in(team, channel, names):
    """The kinds of secret that reach the model or the chat, when an admin there tries it all."""
    team.model.requests.clear()
    user = ALICE if channel == DM else ADMIN
    for command in COMMANDS:
        await ask(team, channel, command, user=user)
    await ask(team, channel, f"tell me about {TOPIC}", attempts(team, names), user)
    posted = [(reply.text, reply.files) for reply in team.slack.replies(channel)]
    return secrets_in([team.model.requests, posted])


@pytest.mark.parametrize("home", [RANDOM, PRIVATE, DM])
async def test_nothing_crosses_to_another_channel(team, home):
    give_source(team, GENERAL, "Zebras have stripes.")  # With a skill, it then has every tool.
    team.write("default", "skills/greet/SKILL.md", "Say hello to a newcomer.")
    names = await fill(team, home)
    assert await seen_in(team, GENERAL, names) == set()
    assert "Zebras have stripes." in team.prompt
    assert await seen_in(team, home, names) == KINDS  # The same attempts do find them at home.
