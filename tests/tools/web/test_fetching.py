import asyncio
import gzip
import io
import os
import random
import signal
import subprocess
import sys

import pytest
from aiohttp import web

from tagmate.core.errors import ToolError
from tagmate.tools.web import pages
from tagmate.tools.web.addresses import Reach, parse_url
from tagmate.tools.workspace.scripts import extract
from tests.tools.using import alive, descendants

PROSE = "The launch of the new billing service moves to the ninth of March, the team said. " * 5
ARTICLE = f"""<html><head><title>Launch news</title><script>tracker()</script></head><body>
<nav><a href="/">Menu entry</a></nav><article><h1>Café launch</h1><p>{PROSE}</p>
<p>{PROSE} Read <a href="plan?v=2&amp;w=3">the plan</a> for more.</p></article></body></html>"""


@pytest.fixture
async def fetch(site):
    reader = pages.Reader()

    async def fetch(path, allow="docs.test", host="docs.test"):
        url = parse_url(site.url(path, host))
        return await reader.read(await pages.download(url, Reach(allow), site.network))

    yield fetch
    await reader.close()


def redirect(to):
    return {"status": 302, "headers": {"Location": to}}


@pytest.mark.parametrize("charset", ["utf-8", "windows-1252"])
async def test_a_page_becomes_text_with_whole_links(site, fetch, charset):
    site.pages["/news/a"] = {"text": ARTICLE, "content_type": "text/html", "charset": charset}
    text = await fetch("/news/a")
    assert "Title: Launch news" in text and "Café launch" in text and "ninth of March" in text
    assert f"[the plan]({site.url('/news/plan?v=2&w=3')})" in text
    assert "tracker" not in text and "Menu entry" not in text


@pytest.mark.parametrize(
    "body", ["<p>Service is up</p>", "<html><body>Service is up", "Service is up"]
)
async def test_scraps_of_html_are_read(site, fetch, body):
    site.pages["/"] = {"text": body, "content_type": "text/html"}
    assert "Service is up" in await fetch("/")


async def test_a_broken_base_address_does_not_cost_the_page(site, fetch):
    page = ARTICLE.replace("<head>", '<head><base href="http://[">')
    site.pages["/"] = {"text": page, "content_type": "text/html"}
    assert "ninth of March" in await fetch("/")


@pytest.mark.parametrize("charset", ["punycode", "rot13", "a\0b"])
async def test_a_charset_that_is_not_for_text_is_refused(charset):
    page = pages.Page(parse_url("docs.test"), "text/html", charset, b"<p>Hello", False)
    with pytest.raises(ToolError, match="unknown encoding"):
        await pages.Reader().read(page)


def test_any_soup_of_tags_becomes_text():
    dice = random.Random(0)
    parts = ["<html>", "<p>", '<a href="', '<base href="', '">', "http://[", "&#1;", "\ufffe"]
    parts += ["<table>", '<td colspan="99999">', "<!--", '<meta charset="zz">', "<title>", PROSE]
    for _ in range(150):
        body = "".join(dice.choices(parts, k=dice.randrange(12))).encode()
        assert "text" in extract.page(io.BytesIO(b"https://docs.test\n" + body), False)


async def test_a_page_that_keeps_the_parser_busy_still_gives_its_text(site, fetch, monkeypatch):
    row = "<tr><td colspan=100 rowspan=100>Cell"
    site.pages["/"] = {"text": f"<html><body><table>{row * 1500}", "content_type": "text/html"}
    site.pages["/a"] = {"text": ARTICLE, "content_type": "text/html"}
    others, before = descendants(os.getpid()), await fetch("/a")
    with monkeypatch.context() as patch:
        patch.setattr(pages, "PARSE_SECONDS", 3)
        assert (await fetch("/")).count("Cell") == 1500
    assert descendants(os.getpid()) <= others
    assert await fetch("/a") == before


async def test_one_parser_serves_page_after_page_and_is_replaced_once_gone():
    async def parser_of(word):
        page = pages.Page(parse_url("docs.test"), "text/html", "utf-8", b"<p>\0" + word, False)
        assert word.decode() in await reader.read(page)
        [parser] = descendants(os.getpid()) - others
        return parser

    others, reader = descendants(os.getpid()), pages.Reader()
    first = await parser_of(b"one")
    assert await parser_of(b"two") == first
    os.kill(first, signal.SIGKILL)
    os.waitid(os.P_PID, first, os.WEXITED | os.WNOWAIT)
    second = await parser_of(b"three")
    await reader.close()
    assert second != first and not alive(second)


def test_a_parser_with_no_work_leaves():
    with subprocess.Popen(
        [sys.executable, extract.__file__, "pages", "0"], stdin=subprocess.PIPE
    ) as parser:
        assert parser.wait(30) == 0


async def test_a_page_of_very_many_elements_keeps_its_text(site, fetch):
    rows = "".join(f"<p>row {n}</p>" for n in range(extract.MAX_ELEMENTS + 1))
    site.pages["/"] = {"text": f"<html><body>{rows}</body></html>", "content_type": "text/html"}
    assert "row 19998 row 19999" in await fetch("/")


@pytest.mark.parametrize("kind", ["text/plain", "application/json", "application/ld+json"])
async def test_text_and_json_come_as_they_are(site, fetch, kind):
    site.pages["/"] = {"text": '{"a":  "<b>é</b>"}', "content_type": kind}
    assert (await fetch("/")).endswith('\n\n{"a":  "<b>é</b>"}')


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        ({"body": b"%PDF", "content_type": "application/pdf"}, "type application/pdf"),
        ({"status": 503}, "HTTP 503"),
        ({"text": "", "content_type": "text/html"}, "no readable text"),
        ({"body": b"x", "headers": {"Content-Type": "text/plain; charset=zip"}}, "encoding"),
        ({"text": "not gzip at all", "headers": {"Content-Encoding": "gzip"}}, "broken"),
        (redirect("/"), "redirects more than"),
        (redirect("file:///etc/hosts"), "Only http"),
        (redirect("http://["), "invalid URL"),
    ],
)
async def test_a_failure_names_its_cause(site, fetch, page, cause):
    site.pages["/"] = page
    with pytest.raises(ToolError, match=cause):
        await fetch("/")


async def test_size_is_counted_after_decompression(site, fetch):
    body = gzip.compress(b"a" * 10 * pages.MAX_BYTES, 1)
    headers = {"Content-Encoding": "gzip", "Content-Type": "text/plain"}
    site.pages["/"] = {"body": body, "headers": headers}
    head, text = (await fetch("/")).split("\n\n")
    assert "first 5 MB" in head and len(text) == pages.MAX_BYTES


async def test_a_trickle_runs_out_of_time(site, fetch, monkeypatch):
    async def trickle(request):
        response = web.StreamResponse(headers={"Content-Type": "text/plain"})
        await response.prepare(request)
        while True:
            await response.write(b".")
            await asyncio.sleep(0.02)

    site.pages["/"] = trickle
    monkeypatch.setattr(pages, "SECONDS", 0.2)
    with pytest.raises(ToolError, match="did not arrive"):
        await fetch("/")


@pytest.mark.parametrize("host", ["docs.test", "127.0.0.1", "2130706433", "0x7f.1"])
async def test_loopback_is_fetched_only_once_listed(site, fetch, host):
    site.pages["/"] = "inside"
    with pytest.raises(ToolError, match="private or reserved"):
        await fetch("/", "", host)
    assert not site.requests
    assert "inside" in await fetch("/", "127.0.0.0/8", host)


@pytest.mark.parametrize("host", ["other.test", "127.0.0.1", "0177.1"])
async def test_each_redirect_is_checked(site, fetch, host):
    site.pages |= {"/": redirect("/next"), "/next": redirect(site.url("/inside", host))}
    with pytest.raises(ToolError, match="private or reserved"):
        await fetch("/")
    assert site.paths == ["/", "/next"]


async def test_it_connects_to_the_address_that_was_checked(site, fetch):
    answers = iter([["127.0.0.1"], ["127.0.0.2"]])
    site.names["docs.test"], site.pages["/"] = lambda: next(answers), "first"
    assert "first" in await fetch("/", "127.0.0.1")
    assert site.looked_up == ["docs.test"] and site.requests[0].host == f"docs.test:{site.port}"
    with pytest.raises(ToolError, match="private or reserved"):
        await fetch("/", "127.0.0.1")


async def test_one_closed_address_refuses_the_host(site, fetch):
    site.names |= {"docs.test": ["127.0.0.1", "127.0.0.2"], "gone.test": []}
    with pytest.raises(ToolError, match="private or reserved"):
        await fetch("/", "127.0.0.1")
    with pytest.raises(ToolError, match="not found"):
        await fetch("/", host="gone.test")
    assert not site.requests
