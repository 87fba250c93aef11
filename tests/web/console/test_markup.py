from html.parser import HTMLParser

from hypothesis import example, given, settings
from hypothesis import strategies as st

from tagmate.web.console.markup import Inert

TAGS = "p br hr h1 h2 h3 h4 h5 h6 ul ol li em strong s code pre blockquote a span"
TAGS += " table thead tbody tr th td"
PIECES = [
    *("<script>", "<img src=x onerror=alert(1)>", "<!--", '"', "'", " onclick=", "&#x22;", "&lt;"),
    *("[", "]", "![", "](", ")", "<", ">", "<@U1|", "`", "```", "\n", "\n\n", "> ", "1. ", "**"),
    *("javascript:alert(1)", "JaVaScRiPt&colon;", "data:text/html,", "//a.example", "/sign-out"),
    *("https://a.example/", "mailto:a@b.example", "|a|\n|-:|\n", "\\", "x"),
]
render = Inert()


class Watcher(HTMLParser):
    def handle_starttag(self, tag, attributes):
        assert tag in TAGS.split()
        for name, value in attributes:
            assert name in ("href", "title", "target", "rel", "class", "start")
            assert name != "href" or value.lower().startswith(("https://", "http://", "mailto:"))


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
@example("![a](https://a.example/leak.png) [b](javascript:alert(1)) [c](/sign-out)")
@example("<b>" * 20_000)
def test_no_text_can_run_fetch_or_link_into_the_console(text):
    Watcher().feed(render(text))


def test_ordinary_markdown_still_reads_as_it_should():
    html = render("Hi <@U1|Ann>, **see** https://a.example/x?a=1&b=2.\n\n|n|\n|-:|\n|1|")
    assert '<span class="mention">@Ann</span>, <strong>see</strong>' in html
    assert ">https://a.example/x?a=1&amp;b=2</a>." in html
    assert '<td class="right">1</td>' in html
