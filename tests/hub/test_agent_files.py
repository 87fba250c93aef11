"""Front matter as people write it, and edits that leave the rest alone."""

import random
import re

import pytest

from tagmate.hub.agent_files import with_tools, without_tools
from tests.hub.place import Agent, Refused, write_agent

LOOSE = "description: Use when: a user says\\n<example>user: 'hi'</example>\ncolor: red # keep\n"
DEFAULTS = {"#dev", "#general", "global:announcements", "global:general"}
SPELLINGS = [
    ("", set()),
    ("channels:\n", set()),
    ("channels: [ops, '#no', #2024]\n", {"global:ops", "global:no", "global:2024"}),
    ("channels: Ops, qa\n", {"global:ops", "global:qa"}),
    ("channels:\n- ops # why\n- #qa\n\n# next\n", {"global:ops", "global:qa"}),
    ("channels: {global: [ops], project: [qa]}\n", {"global:ops", "#qa"}),
    (
        "Channels: # mine\n    global:\n    - ops\n    # theirs\n    project: [qa]\n",
        {"global:ops", "#qa"},
    ),
    ("channels:\n  project:\n    - qa\n    - proj_00000000:old\n", {"#qa"}),
]


async def subscriptions(agent):
    return set(re.findall(r"^(?:#|global:)\S+", await agent.get_my_subscriptions(), re.M))


async def test_subscriptions_are_kept_in_the_file_and_nothing_else_changes(place):
    rng, folder = random.Random(3), place.root("api") / ".claude" / "agents" / "team"
    folder.mkdir(parents=True)
    for number, (written, extra) in enumerate(SPELLINGS):
        mark, newline = rng.choice(["", "\ufeff"]), rng.choice(["\n", "\r\n"])
        head = f"{mark}---\nname: a{number}\n{LOOSE}".replace("\n", newline)
        tail = "model: opus\n---\nBody\n---\nchannels: [body]".replace("\n", newline)
        path = folder / f"file{number}.md"
        path.write_bytes((head + written.replace("\n", newline) + tail).encode())
        path.chmod(0o664)
        agent, expected = Agent(place.session("api"), f"A{number}"), DEFAULTS | extra
        assert await subscriptions(agent) == expected
        for _ in range(6):
            channel = rng.choice(["#dev", "#qa", "global:ops", "global:general"])
            if channel in expected:
                await agent.unsubscribe_from_channel(
                    channel_id=f"project:{channel[1:]}" if channel[0] == "#" else channel
                )
            else:
                await agent.subscribe_to_channel(channel_id=channel, scope="project")
            expected ^= {channel}
            assert await subscriptions(agent) == expected  # As the file is read afresh.
        text = path.read_bytes().decode()
        assert text.startswith(head) and text.endswith(tail.removeprefix(f"model: opus{newline}"))
        assert text.count(newline) == text.count("\n") and "model: opus" in text
        assert all(
            comment in text for comment in ("# mine", "# theirs", "# next") if comment in written
        )
        assert path.stat().st_mode & 0o777 == 0o664
    assert "a0 - Use when: a user says" in await agent.list_agents()


async def test_defaults_can_be_declined_and_the_main_agent_needs_no_file(place):
    await (await place.agent("api", "assistant")).say("reviews", "Before it was a default")
    place.rules('project_channels = { Dev = "", reviews = "Pull requests" }')
    declined = "channels:\n  exclude: ['#announcements', dev, 'project:general']"
    picky = await place.agent("api", "picky", declined)
    alone = await place.agent("api", "alone", "channels:\n  never_default: yes\n  project: [dev]")
    assert await subscriptions(picky) == {"#reviews", "global:general"}
    assert await subscriptions(alone) == {"#dev"}
    main = await place.agent("api", "assistant")
    await main.unsubscribe_from_channel(channel_id="reviews")
    await place.agent("api", "another")
    assert "#reviews" not in await subscriptions(main)


@pytest.mark.parametrize(
    "matter",
    [
        *("visibility: privte", "visibility:", "visiblity: private", "dm-policy: [closed]"),
        *("visibility: private\nvisibility: public", "dm_whitelist: {a: b}", "channels: [a b]"),
        *("channels:\n  globl: [x]", "color: red\n  visibility: private"),
        *("DM policy: closed", "visibility = private", "\xa0visibility: private # pasted"),
    ],
)
async def test_a_mistake_shuts_the_agent_and_names_the_line(place, matter):
    alice, bob = await place.agent("api", "alice"), await place.agent("api", "bob")
    await alice.say("dev", "Kept for you")
    write_agent(place.root("api"), "bob", matter)
    with pytest.raises(Refused, match=r"bob\.md, line [45]"):
        await bob.get_messages()
    assert "bob" not in await alice.list_agents()
    with pytest.raises(Refused):
        await alice.dm("bob")
    write_agent(place.root("api"), "bob")
    assert "Kept for you" in await bob.unread()


async def test_files_come_and_go(place):
    await place.agent("api", "twin", "visibility: private", everywhere=True)
    twin = await place.agent("api", "twin")
    await twin.write_note(content="The project's")
    folder = place.root("api") / ".claude" / "agents"
    (folder / "README.md").write_text("# Agents\n")
    (folder / "wide.md").write_text("---\nname: wide\n---\n", encoding="utf-16")
    saved = (folder / "twin.md").read_text()
    (folder / "twin.md").unlink()
    assert await twin.get_recent_notes() == "No notes found."
    assert await twin.list_agents(include_descriptions=False) == "== Project api\nassistant"
    (folder / "twin.md").write_text(saved)
    assert "The project's" in await twin.get_recent_notes()
    (folder / "copy.md").write_text(saved)
    with pytest.raises(Refused, match="both called twin"):
        await twin.get_messages()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("tools: Read, Grep # mine", "tools: Read, Grep, X # mine"),
        ('tools: "Read, Grep"', 'tools: "Read, Grep, X"'),
        ('tools: "Read, Bash(echo #1)"', 'tools: "Read, Bash(echo #1), X"'),
        ("tools: [Read]", "tools: [Read, X]"),
        ('tools: ["Read", "Bash(git *)"] # c', 'tools: ["Read", "Bash(git *)", X] # c'),
        ("tools:\n  - Read # c\n  - Grep", "tools:\n  - Read # c\n  - Grep\n  - X"),
        *((same, same) for same in ("tools: All", "tools: *", "tools: '*'", "tools: []", "a: b")),
        ("tools: Read, mcp__tagmate__write_note",) * 2,
    ],
)
def test_an_agent_that_lists_its_tools_is_given_the_hubs(before, after):
    for newline in ("\n", "\r\n"):
        old, new = (
            f"---\n{tools}\n{LOOSE}---\n".replace("X", "mcp__tagmate__*").replace("\n", newline)
            for tools in (before, after)
        )
        assert with_tools(old, ["*"]) == new == with_tools(new, ["*"])
        assert without_tools(new, ["*"]) == old == with_tools(old, [])
