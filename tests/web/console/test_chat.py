import asyncio
import html
import re

import pytest

from tagmate.core.chat import Message, Person, Place, Role
from tagmate.platforms.local.names import local_channel
from tagmate.store.channels import save_channel
from tagmate.store.messages import add_message
from tagmate.web.console import talk
from tests.fakes.model import Reply

HOME = "/chat/local-general"
POST = Reply(calls=[("post_to_channel", {"text": "Lunch at one"})])


@pytest.fixture
async def sam(site, operator):
    await operator.page("/chat")
    return await site.as_local()


async def say(visitor, text, thread="", ask="on", **more):
    """Returns the thread's address."""
    key = thread.rpartition("/")[2]
    response = await visitor.submit(f"{HOME}/say", text=text, thread=key, ask=ask, **more)
    assert response.status_code == 204, response.text
    return response.headers["X-Go"]


async def seen(visitor, address, words):
    """The page, once it has these words."""
    async with asyncio.timeout(30):
        while words not in html.unescape(page := await visitor.page(address)):
            await asyncio.sleep(0.03)
    return page


async def press(visitor, thread, label):
    page = await seen(visitor, thread, f">{label}</button>")
    value = re.findall(rf'value="([^"]*)">(?:<svg.*?</svg>)?{label}</button>', page)[-1]
    assert (await visitor.submit(f"{thread}/click", button=value)).status_code == 204
    return value


async def test_a_draft_streams_to_everyone_and_can_be_stopped_and_retried(site, operator, sam):
    team = site.team
    endless = Reply("Once upon a time there was", hold=asyncio.Event())
    team.model.script = [endless, Reply(status=401), "A shorter one."]
    async with operator.stream("GET", "/live?topic=chat:local-general") as events:
        thread = await say(sam, "Tell @olive a story")
        first = await anext(line async for line in events.aiter_lines() if line.startswith("data"))
        assert first == "data: chat:local-general"
    assert '"mention">@Olive' in await seen(operator, thread, "Once upon")
    await press(operator, thread, "Stop")
    assert "Once upon" not in await seen(sam, thread, "Stopped by")
    await say(sam, "@Tagmate try again", thread, ask="off")
    await press(sam, thread, "Retry")
    assert ">Retry<" not in await seen(sam, thread, "A shorter one.")
    assert [row["requester_name"] for row in team.rows("SELECT * FROM runs")] == ["Sam"] * 3


@pytest.mark.both_stores
async def test_an_approval_is_its_askers_alone_and_outlasts_a_restart(site, operator, sam):
    team = site.team
    team.write("local-general", "tools.toml", '[tools]\npost_to_channel = "ask"')
    team.model.script = [POST, "It is posted."]
    thread = await say(sam, "Post lunch")
    await seen(sam, thread, "Lunch at one")
    await press(operator, thread, "Review")
    assert "Lunch at one" not in await seen(operator, thread, "not yours to approve")

    await site.restart()
    await press(sam, thread, "Review")
    await press(sam, thread, "Allow once")
    assert "Allow once" not in await seen(sam, thread, "It is posted.")
    await seen(operator, HOME, "Lunch at one")


async def test_talk_among_people_costs_nothing_and_bad_input_says_why(site, operator, sam):
    thread = await say(sam, "<b>Lunch?</b>", ask="off")
    await say(operator, "Yes\r\nplease", thread, ask="off")
    assert "<b>" not in await seen(sam, thread, "Yes<br>\nplease")
    assert not site.team.rows("SELECT * FROM runs")
    for fields, status, why in (
        ({"text": " "}, 400, "Write something"),
        ({"text": "x" * 200_001}, 400, "Attach it"),
        ({f"f{n}": "x" * 2**19 for n in range(5)}, 413, "too large"),
        ({"text": "Hi", "thread": "../x"}, 404, "is gone"),
    ):
        response = await sam.submit(f"{HOME}/say", **fields)
        assert response.status_code == status
        assert why in response.json()["detail"]
    site.team.write("local-general", "tools.toml", '[access]\naskers = ["olive"]')
    assert (await sam.submit(f"{HOME}/say", text="Hi", ask="on")).status_code == 403
    assert (await operator.submit("/chat/new", name="../up")).status_code == 400
    made = await operator.submit("/chat/new", name="Büro Nord")
    assert "#büro-nord" in await sam.read(made.headers["X-Go"])


async def test_files_go_in_and_out_as_downloads_and_leave_with_their_message(site, operator, sam):
    team = site.team
    write = ("write_file", {"path": "out.html", "text": "<script>1</script>"})
    team.model.script = [Reply(calls=[write]), Reply(calls=[("share_file", {"path": "out.html"})])]
    thread = await say(sam, "Read it", files={"attached": ("../q3.csv", b"July,4711\n")})
    await seen(sam, thread, "Done.")
    await team.idle()
    page = await sam.page(thread)
    assert "July,4711" in team.prompt
    assert str(team.data_dir) not in page
    addresses = re.findall(r'href="([^"]*/files/0)"', page)
    given, made = [await operator.get(address) for address in addresses]
    assert (given.text, made.text) == ("July,4711\n", "<script>1</script>")
    assert made.headers["Content-Type"] == "application/octet-stream"
    assert made.headers["Content-Disposition"] == 'attachment; filename="out.html"'

    theirs = (await say(operator, "Mine", ask="off")).replace("/t/", "/m/")
    assert (await sam.submit(f"{theirs}/delete")).status_code == 403
    assert (await sam.submit(f"{thread.replace('/t/', '/m/')}/delete")).headers["X-Go"] == HOME
    assert [(await sam.get(address)).status_code for address in addresses] == [404, 404]
    assert "Nothing is here" in await sam.read(thread)
    assert not team.rows("SELECT * FROM local_posts")


async def test_paging_reaches_every_thread_and_every_message(site, sam):
    channel, ann = local_channel("general"), Person("ann", "Ann", Role.MEMBER)
    count = talk.MESSAGES + talk.THREADS

    def fill(tx):
        channel_id = save_channel(tx, channel)
        for n in range(2 * count):
            place = Place(channel, "k0" if n < count else f"k{n}")
            add_message(tx, channel_id, Message(place, f"k{n}", ann, f"Line-{n}.", 1e9 + n))

    await site.team.app.services.db.write(fill)
    found = set()
    for base, name in ((HOME, "older"), (f"{HOME}/t/k0", "before")):
        query = [""]
        while query:
            page = await sam.page(base + query[0])
            found |= set(re.findall(r"Line-(\d+)", page))
            query = re.findall(rf"\?{name}=[\d.]+", page)
    assert len(found) == 2 * count
