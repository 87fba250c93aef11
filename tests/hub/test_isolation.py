"""Projects see nothing of each other until they are linked."""

import itertools
import json

import pytest

from tagmate.core.errors import TagmateError
from tagmate.hub import projects
from tagmate.hub.folders import project_root
from tagmate.hub.tables import projects as project_rows
from tests.hub.place import SERVER, Agent, Refused, request

pytestmark = pytest.mark.both_stores


@pytest.fixture
async def vault(place):
    """A project in which everything says "zebra", and where a global agent has worked too."""
    owner = await place.agent("vault", "keeper", "channels:\n  project: [zebra-room]")
    roamer = await place.agent("vault", "roamer", everywhere=True)
    await place.agent("vault", "drifter", everywhere=True)
    await place.agent("vault", "zebra-agent")
    await owner.create_channel(channel_id="plans", description="zebra plans")
    await roamer.subscribe_to_channel(channel_id="zebra-two")
    await roamer.subscribe_to_channel(channel_id="plans")
    for agent in (owner, roamer):
        for channel in ("dev", "plans"):
            await agent.say(channel, "secret zebra", thread_id="topic")
        await agent.write_note(content="secret zebra", tags=["tag"], session_context="secret")
    await owner.dm("roamer", "secret zebra")
    await roamer.dm("drifter", "secret zebra")
    return owner


async def everything_tried(session, name, theirs):
    """Each tool that is listed, with every way to name the other project's things."""
    homes = ("", f"proj_{theirs.id}:", "vault:")
    people = ("keeper", "keeper@vault", f"keeper@{theirs.id}", "roamer", "roamer@vault", "drifter")
    channels = [f"{home}plans" for home in homes] + ["vault:dev"]
    varied = {
        "channel_id": channels,
        "recipient_id": people,
        "target_agent": people,
        "thread_id": ["topic", "1", "3", "7"],
        "messages": [[{"channel_id": "vault:dev", "content": "intruder"}]],
    }
    fixed = {"content": "intruder", "description": "intruder", "query": "secret", "question": "?"}
    fixed |= {"timeout_seconds": 0, "include_archived": True}
    for tool in (await SERVER.answer(session, request("tools/list").encode()))["result"]["tools"]:
        known, needed = tool["inputSchema"]["properties"], tool["inputSchema"].get("required", [])
        given = {k: v for k, v in fixed.items() if k in known}
        choices = [[(k, v) for v in varied[k]] for k in varied if k in needed]
        tries = [dict(chosen) for chosen in itertools.product(*choices)]
        if "channel_id" in known and "channel_id" not in needed:
            tries += [tries[0] | {"channel_id": channel} for channel in channels]
        for arguments in tries:
            try:
                yield await getattr(Agent(session, name), tool["name"])(**given | arguments)
            except Refused as error:
                yield str(error)


async def test_no_tool_reaches_an_unlinked_project(place, vault):
    theirs, session = await vault.session.project(), place.session("shop")
    await vault.get_messages(limit=200)
    before = await vault.list_channels(include_archived=True)
    for name in ("assistant", "roamer", "keeper@vault"):
        results = [text async for text in everything_tried(session, name, theirs)]
        assert len(results) > 50
        assert "zebra" not in json.dumps(results) and theirs.path not in json.dumps(results)
    assert await vault.list_channels(include_archived=True) == before
    for name in ("keeper", "roamer", "drifter"):
        assert "intruder" not in await Agent(vault.session, name).get_messages(limit=200)


async def test_a_link_opens_one_way_and_unlinking_closes_it_again(place, vault):
    visitor = await place.agent("shop", "visitor")
    await place.agent("vault", "local-only", "visibility: project")
    await visitor.say("dev", "shop business")
    await place.link("shop", "vault", both_ways=False)
    assert "keeper@vault" in (listed := await visitor.list_agents()) and "local-only" not in listed
    assert "vault:plans" in await visitor.list_channels()
    assert "zebra" in await visitor.peek_agent_notes(target_agent="keeper")
    found = await visitor.search_messages(query="secret", limit=50)
    assert "Linked project vault" in found and "DM" not in found
    await visitor.subscribe_to_channel(channel_id="vault:plans")
    await visitor.dm("keeper@vault", "Knock")
    assert "visitor@shop, now: Knock" in await vault.unread()
    await vault.dm("visitor@shop", "zebra reply")  # It can answer, and nothing more.
    await vault.say("plans", "zebra update")
    assert (await visitor.unread()).count("zebra") == 2
    assert "shop" not in await vault.list_agents() + await vault.list_channels()
    assert "it can reach you" in await vault.get_linked_projects()
    assert "shop business" not in await vault.search_messages(query="business")
    for refused in (
        vault.peek_agent_notes(target_agent="visitor@shop"),
        vault.dm("assistant@shop"),
        visitor.say("vault:brand-new", "x"),
        visitor.archive_channel(channel_id="vault:plans"),
        Agent(visitor.session, "keeper@vault").get_messages(),
    ):
        with pytest.raises(Refused):
            await refused

    await place.link("shop", "vault", undo=True)
    theirs = await vault.session.project()
    assert "zebra" not in str(
        [t async for t in everything_tried(visitor.session, "visitor", theirs)]
    )
    with pytest.raises(Refused):
        await vault.dm("visitor@shop")


async def test_global_channels_and_what_is_marked_global_are_common(place, vault):
    shop = await place.agent("shop", "assistant")
    await vault.say("announcements", "Released")
    assert "keeper@vault, now: Released" in await shop.unread()
    roamer = Agent(vault.session, "roamer")
    await roamer.write_note(content="Portable", scope="global")
    await roamer.dm("drifter", "Anywhere", scope="global")
    assert "Portable" in await shop.peek_agent_notes(target_agent="roamer")
    assert "Anywhere" in await Agent(shop.session, "drifter").unread()
    with pytest.raises(Refused, match="stay in your project"):
        await vault.write_note(content="x", scope="global")


async def test_projects_are_never_merged_by_home_name_or_id(place):
    for path in ("one/src/deep", "two/.git", "two/lib", "three/.git", "three/app/.claude"):
        (place.home / path).mkdir(parents=True)
    for path in ("code/.claude", "code/repo/.git"):
        (place.home / path).mkdir(parents=True)
    assert project_root(str(place.home / "code/repo")) == str(place.home / "code/repo")
    found = {"one/src": "one/src", "two/lib": "two", "three/app": "three/app", "": ""}
    for start, root in found.items():
        assert project_root(str(place.home / start)) == str(place.home / root)
    first, second = [await place.session(f"{side}/api").project() for side in "ab"]
    assert (first.name, second.name) == ("api", f"api-{second.id[:4]}")
    clash = {"id": projects.project_id("/clash"), "name": "other", "path": "/other"}
    await place.hub.db.write(lambda tx: tx.run(project_rows.insert(), clash))
    with pytest.raises(TagmateError, match="Another project has the id"):
        await place.hub.db.write(projects.save_project, "/clash")


async def test_links_from_the_command_line(place):
    place.root("web")
    await place.agent("api", "broken", "visibility: privat")
    assert await place.cli("link", ".", "../web", within="api") == "api <-> web\n"
    assert await place.cli("links") == "api <-> web\n"
    await place.cli("unlink", "api", "web", "--one-way")
    assert await place.cli("links") == "web -> api\n"
    assert "Unlinked" in await place.cli("unlink", "API", str(place.root("web")))
    assert "no such link" in await place.cli("unlink", "api", "web")
    assert "line 4: visibility: it must be" in await place.cli("list")
    for words, why in ((("api", "nowhere"), "Known: api, web"), (("api", "api"), "two projects")):
        with pytest.raises(TagmateError, match=why):
            await place.cli("link", *words)
