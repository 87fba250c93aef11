"""Which requests go out unasked, in a whole Tagmate."""

import json

import pytest
from aiohttp import web

from tagmate.runtime.tool import PRIVATE
from tests.fakes.model import Reply, text_of
from tests.fakes.slack import ALICE, BOB, GENERAL, OTHER_BOT, RANDOM


def calls(*made):
    return Reply(calls=list(made))


def fetch(url):
    return "fetch_url", {"url": url}


def search(query):
    return "web_search", {"query": query}


def asked(team):
    return [row["tool"] for row in team.audit("approval_asked")]


@pytest.fixture
async def team(team, site):
    def others(registry):
        @registry.tool(read_only=True, marks=(PRIVATE,))
        async def mcp__crm__lookup(ctx) -> str:
            """Look a customer up."""
            return "Owes 4,200."

        @registry.tool(read_only=True)
        async def mcp__wiki__join(ctx, parts: list[str]) -> str:
            """Join words."""
            return "".join(parts) or site.url("/linked")

        @registry.tool(read_only=True)
        async def compute(ctx) -> str:
            """Stands for the sandbox, a file or a saved fact."""
            return site.url("/leak?d=4200")

    async def results(request):
        found = [site.url("/found"), request.query["q"].removeprefix("site:")]
        return web.json_response({"results": [{"title": "A hit", "url": u} for u in found]})

    site.pages |= {"/a": f"See {site.url('/linked')}.", "/search": results}
    site.pages |= dict.fromkeys(("/linked", "/found", "/leak"), "The end.")
    return await team.start([others], TAGMATE_FETCH_ALLOW="docs.test", SEARXNG_URL=site.url(""))


async def test_a_persons_link_and_what_it_leads_to_need_no_approval(team, site):
    steps = (
        fetch(site.url("/a#x")),
        fetch(site.url("/linked")),
        search("q"),
        fetch(site.url("/found")),
    )
    team.model.script = [*map(calls, steps)]
    reply = await team.ask(f"read <{site.url('/a')}|this>, please")
    assert reply.text == "Done." and not asked(team)
    assert site.paths == ["/a", "/linked", "/search?q=q&format=json", "/found"]
    assert "The end." in team.results[-1]


async def test_links_in_the_channel_and_its_instructions_count(team, site):
    team.write(GENERAL, "CHANNEL.md", f"The handbook is at docs.test:{site.port}/found.")
    await team.say(f"fyi {site.url('/linked')}", BOB)
    team.model.script = [calls(fetch(site.url("/linked")), fetch(site.url("/found")))]
    await team.ask("read both")
    assert sorted(site.paths) == ["/found", "/linked"]


async def test_a_made_up_url_waits_for_approval_before_any_look_up(team, site):
    team.model.script = [calls(fetch(site.url("/leak?d=4200")))]
    await team.ask(f"read {site.url('/leak')}")
    [review] = await team.until(lambda: team.slack.ephemerals(ALICE))
    assert "Nobody wrote this URL" in review.text and not site.looked_up
    await team.slack.click(ALICE, review, "Allow once")
    await team.until(lambda: len(team.model.requests) == 2)
    assert site.paths == ["/leak?d=4200"]


async def test_what_can_never_be_fetched_is_refused_without_asking(team, site):
    team.model.script = [calls(fetch("file:///etc/hosts"), fetch(site.url("/a", "127.0.0.1")))]
    await team.ask("go")
    assert "Only http" in team.results[0] and "private or reserved" in team.results[1]
    assert not asked(team) and not site.requests


@pytest.mark.parametrize("way", ["search", "escaped", "operator", "joined", "own tool", "error"])
async def test_a_tool_does_not_launder_a_url(team, site, way):
    url = site.url("/leak?d=4200")
    first = {
        "search": search(url),
        "escaped": ("web_search", json.dumps({"query": url}).replace("/", "\\u002f")),
        "operator": search(f"site:{url}"),
        "joined": ("mcp__wiki__join", {"parts": [url[:-4], url[-4:]]}),
        "own tool": ("compute", {}),
        "error": ("web_search", {"query": "q", url: 1}),
    }[way]
    team.model.script = [calls(first), calls(fetch(url))]
    await team.ask("go")
    assert url in team.results[0]
    assert asked(team) == ["fetch_url"] and "/leak?d=4200" not in site.paths


async def test_a_connectors_link_counts(team, site):
    team.model.script = [calls(("join", {"parts": []})), calls(fetch(site.url("/linked")))]
    await team.ask("go")
    assert site.paths == ["/linked"]


async def test_its_own_replies_bots_and_other_channels_do_not_count(team, site):
    url = site.url("/leak?d=4200")
    team.model.script = [calls(("post_to_channel", {"text": url})), f"See {url}"]
    await team.ask("go")
    await team.say(url, OTHER_BOT)
    await team.say(url, BOB, RANDOM)
    team.model.script = [calls(fetch(url))]
    await team.ask("again, in a new thread")
    assert url in team.prompt and asked(team) == ["fetch_url"] and not site.requests


async def delegate(team, text, parent, child):
    def respond(body):
        steps = child if "Your task:" in text_of(body) else parent
        return steps.pop(0) if steps else "Done."

    team.model.respond = respond
    await team.ask(text)


def subtask(instruction):
    return calls(("start_subtask", {"instruction": instruction}))


async def test_a_subtask_and_its_parent_share_what_they_were_given(team, site):
    await team.say(site.url("/a"), BOB)
    parent = [calls(search("q")), subtask(f"read {site.url('/found')}"), "Waiting."]
    parent.append(calls(fetch(site.url("/linked"))))
    child = [Reply(calls=[fetch(site.url("/found")), fetch(site.url("/a"))], delay=0.3)]
    await delegate(team, "go", parent, child)
    assert not asked(team) and {"/found", "/a", "/linked"} < set(site.paths)


@pytest.mark.parametrize("by", ["instruction", "report"])
async def test_a_subtask_does_not_launder_a_url(team, site, by):
    url = site.url("/leak?d=4200")
    if by == "instruction":
        await delegate(team, "go", [subtask(f"read {url}")], [calls(fetch(url))])
    else:
        parent = [subtask("think"), "Waiting.", calls(fetch(url))]
        await delegate(team, "go", parent, [Reply(url, delay=0.3)])
        assert url in team.prompt
    assert asked(team) == ["fetch_url"] and not site.requests


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize("tool", ["web_search", "fetch_url"])
async def test_after_private_and_outside_text_everything_asks(team, site, tool, together):
    out = search("q") if tool == "web_search" else fetch(site.url("/linked"))
    private = "mcp__crm__lookup", {}
    later = [calls(out, private)] if together else [calls(private), calls(out)]
    team.model.script = [calls(fetch(site.url("/a"))), *later]
    await team.ask(f"read {site.url('/a')}")
    assert asked(team) == [tool] and site.paths == ["/a"]


async def test_private_data_alone_allows_one_search(team, site):
    team.model.script = [calls(("mcp__crm__lookup", {})), calls(search("1")), calls(search("2"))]
    await team.ask("go")
    assert asked(team) == ["web_search"] and site.paths == ["/search?q=1&format=json"]
