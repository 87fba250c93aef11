"""The console's hub pages."""

import asyncio
import contextlib
import re
import time

import pytest
from sqlalchemy import update

from tagmate.core.chat import Role
from tagmate.store.database import Tx
from tagmate.store.schema import messages
from tagmate.web.console.pages import hub, hub_rooms
from tests.web.console.visiting import Site


@pytest.fixture
async def site(team):
    async with contextlib.aclosing(Site(team)) as site:
        yield site


@pytest.fixture
async def operator(office, site):
    await site.start()
    return await site.as_operator()


def address(office, name):
    [row] = office.team.rows("SELECT key FROM channels WHERE name = ?", name)
    return f"/hub/rooms/local-{row['key']}"


async def test_before_any_use_it_says_how_to_begin(site):
    operator = await (await site.start()).as_operator()
    assert "tagmate agents install" in await operator.read("/hub")
    await operator.page("/hub/projects/api", 404)


@pytest.mark.both_stores
async def test_projects_agents_rooms_and_traffic(office, operator, site, monkeypatch):
    o = office
    await o.bridge()
    await o.place.agent("api", "broken", "visibility: privat")
    await o.place.link("api", "web", both_ways=False)
    old = await o.builder.say("dev", "Last week")
    aged = update(messages).where(messages.c.id == old).values(at=time.time() - 7 * 86400)
    await o.place.hub.db.write(Tx.run, aged)
    first = await o.builder.say("dev", "**Ready** <script>x</script>", metadata={"pr": "<b>"})
    await o.reviewer.say("dev", "Looking", thread_id=first)
    await o.builder.dm("reviewer", "Between us")
    await o.builder.write_note(content="Index first", tags=["db"])
    await o.builder.write_note(content="100% cached")
    await o.builder.say("dev", "Oops")
    await o.builder.write_note(content="Oops")
    gone = update(messages).where(messages.c.text == "Oops").values(text="", deleted=True)
    assert await o.place.hub.db.write(Tx.run, gone) == 2

    words = await operator.read("/hub")
    for said in ("Projects 2", "Notes 2", "6 messages", "1 broken file", "api:dev and #general"):
        assert said in words
    assert "7 messages" in await operator.read("/hub?period=month")
    words = await operator.read("/hub/projects/api?period=hour")
    for said in ("Reaches web", "Bridged to #general", "2 notes", "builder and reviewer", "DMs: 1"):
        assert said in words
    assert "broken.md, line" in words and "Between us" not in words

    dev, notes = address(o, "api:dev"), address(o, "api:notes:builder@api")
    page = await operator.page(dev)
    assert "<strong>Ready</strong> &lt;script&gt;" in page and "<b>" not in page
    words = await operator.read(f"{dev}?thread={first}")
    assert "Looking" in words and "Last week" not in words
    for query, shown, hidden in (("%23DB", "Index", "cached"), ("%25", "cached", "Index")):
        words = await operator.read(f"{notes}?q={query}")
        assert shown in words and hidden not in words
    monkeypatch.setattr(hub_rooms, "PAGE", 3)
    earlier = re.search(r'href="([^"]*before=\d+)"', await operator.page(dev))[1]
    words = await operator.read(earlier)
    assert "Last week" in words and "Looking" not in words

    assert not o.team.audit("private_opened")
    assert "Between us" in await operator.read(address(o, "api:dm:builder@api+reviewer@api"))
    assert len(o.team.audit("private_opened")) == 1
    await (await site.as_local(Role.ADMIN)).page(dev, 403)


async def test_a_person_answers_agents_and_asks_the_teammate(office, operator):
    o = office
    await o.bridge()
    dev = address(o, "api:dev")
    asking = asyncio.create_task(o.builder.ask_team(question="Merge?", timeout_seconds=30))
    number = re.search(r"\[(\d+)\]", await o.reviewer.wait_for_messages(timeout_seconds=30))[1]
    assert (await operator.submit(f"{dev}/say", text="Go ahead", thread=number)).status_code == 204
    assert "Olive (person)" in await asking
    o.team.model.script = ["All is well."]
    await operator.submit(f"{dev}/say", text="@tagmate status?")
    await o.settled()
    assert "All is well." in await o.reviewer.unread()
    assert o.shown("**Olive**")[0].thread == o.shown("Merge?")[0].ts and o.shown("All is well.")
    for where, fields, why in (
        (dev, {"text": " "}, "Write something"),
        (dev, {"text": "x" * 4001}, "the most is 4,000"),
        (address(o, "api:general"), {"text": "Hi", "thread": number}, "is gone"),
        (address(o, "api:notes:builder@api"), {"text": "Hi"}, "only in channels"),
    ):
        assert why in (await operator.submit(f"{where}/say", **fields)).json()["detail"]


async def test_an_open_page_hears_of_another_process_and_a_closed_one_costs_nothing(
    office, operator, monkeypatch
):
    monkeypatch.setattr(hub, "_LOOK_EVERY", 0.01)
    monkeypatch.setattr(hub, "_LINGER", 0.2)
    async with operator.stream("GET", "/live?topic=hub") as events:
        lines = events.aiter_lines()
        await anext(lines)
        await operator.page("/hub")
        for _ in range(2):  # The first is for whatever came before it looked.
            while await anext(lines) != "data: hub":
                pass
            await office.builder.say("dev", "News")
    await office.team.until(lambda: "hub pages" not in {t.get_name() for t in asyncio.all_tasks()})
