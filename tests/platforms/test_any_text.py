"""Whatever a person or a model writes can be read and shown."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tagmate.core.platform import Button, Post
from tagmate.platforms.buttons import ButtonCodes
from tagmate.platforms.discord import reading as discord
from tagmate.platforms.discord.rendering import MOST_CONTENT, body
from tagmate.platforms.slack import reading as slack
from tagmate.platforms.teams import reading as teams
from tagmate.platforms.teams.rendering import activity
from tagmate.platforms.telegram.content import content

PIECES = [
    *("*", "_", "~~", "`", "```\n", "[", "![", "](", ")", "\\", "> ", "- ", "1. ", "# ", "|", "\n"),
    *("<", ">", "<@", "<@7>", "<#1>", "<t:9999999999>", "<![", "<!--", "<a ", "<at>", "</", "'"),
    *("&", "&#", "&lt;", "@", "http://a.", " ", "🎉", "word"),
]
runs = st.lists(st.tuples(st.sampled_from(PIECES), st.sampled_from([1, 1, 2, 70])), max_size=8)
texts = runs.map(lambda found: "".join(piece * count for piece, count in found))
quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)


@quick
@given(texts)
@example("<![" * 3)
def test_no_reader_loses_what_follows(text):
    text += "> the end"
    assert slack.readable(text, {}).endswith("the end")
    assert discord.own_words({"content": text}, None, "7").endswith("the end")
    assert teams.from_text(text, []).endswith("the end")
    assert "the end" in teams.from_html(text, [])


@quick
@given(texts, st.booleans())
@example(f"{'*' * 700}a{'*' * 700}", False)
def test_no_renderer_loses_what_comes_before(text, buttons):
    post = Post(f"The start\n\n{text}"[:1800], buttons=(Button("Stop", "stop", "1"),) * buttons)
    shown = body(post, "key", ButtonCodes(100))["content"]
    assert shown.startswith("The start") and len(shown) <= MOST_CONTENT
    assert content(post, {})["text"].startswith("The start")
    assert "The start" in str(activity(post, "key", {}))


@pytest.mark.parametrize(
    ("html", "text"),
    [("<p>1 <![ 2</p>", "1 <![ 2"), ("<p title='a > b'>c<!-- d --></p>", "c"), ("a <b", "a <b")],
)
def test_a_stray_bracket_in_html_is_text(html, text):
    assert teams.from_html(html, []) == text
