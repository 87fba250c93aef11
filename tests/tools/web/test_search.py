import json
from urllib.parse import quote

import pytest

from tagmate.core.errors import ToolError
from tagmate.tools.web.search import Search

LINK = "https://docs.test/a%20b?x=1&y=2"
SHOWN = f"Tea & cake\n{LINK}\nAll about tea"


def duck(*links):
    results = "".join(
        f'<div class="links_main result__body"><h2><a href="{link}">Tea &amp; cake</a></h2>'
        f'<a class="result__snippet" href="{link}">All about <b>tea</b></a></div>'
        for link in links
    )
    return {"text": f"<html><body>{results}</body></html>", "content_type": "text/html"}


def wrapped(link):
    return f"//duckduckgo.com/l/?uddg={quote(link, safe='')}&amp;rut=abc"


@pytest.mark.parametrize("link", [LINK, wrapped(LINK)])
async def test_duckduckgo_is_the_default_and_adverts_are_left_out(site, link):
    site.pages["/duckduckgo"] = duck(wrapped("https://duckduckgo.com/y.js?ad=1"), link)
    assert await Search({}, site.network).run("tea & cake") == SHOWN
    assert [request.query["q"] for request in site.requests] == ["tea & cake"]


async def test_a_refusal_is_not_taken_for_no_results(site):
    search = Search({}, site.network)
    site.pages["/duckduckgo"] = duck()
    assert await search.run("tea") == "Nothing was found."
    site.pages["/duckduckgo"] = {"status": 202, "text": "Are you a person?"}
    with pytest.raises(ToolError, match="DuckDuckGo refused"):
        await search.run("tea")


async def test_searxng(site):
    results = [{"title": "Tea & cake", "url": LINK, "content": "All about\ntea"}, {"url": "x:y"}]
    site.pages["/sx/search"] = json.dumps({"results": results})
    env = {"SEARXNG_URL": site.url("/sx/"), "BRAVE_API_KEY": "unused"}
    assert await Search(env, site.network).run("a&b=c") == SHOWN
    assert dict(site.requests[0].query) == {"q": "a&b=c", "format": "json"}


async def test_brave(site):
    hit = {"title": "Tea &amp; cake", "url": LINK, "description": "All about <strong>tea</strong>"}
    site.pages["/brave"] = json.dumps({"web": {"results": [hit]}})
    assert await Search({"BRAVE_API_KEY": "key-1"}, site.network).run("tea") == SHOWN
    assert site.requests[0].headers["X-Subscription-Token"] == "key-1"


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        ({"status": 403}, "search.formats"),
        ({"status": 429}, "HTTP 429"),
        ("<html>", "not a list of results"),
        ("[1]", "not a list of results"),
        ('{"results": [], "unresponsive_engines": [["a", "timeout"]]}', "no answer"),
    ],
)
async def test_a_failing_provider_is_named_and_no_other_is_asked(site, page, cause):
    site.pages["/search"] = page
    with pytest.raises(ToolError, match=cause):
        await Search({"SEARXNG_URL": site.url("")}, site.network).run("tea")
    assert len(site.requests) == 1
