import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tagmate.core.platform import Post, Step
from tagmate.delivery.split import split_measured
from tagmate.platforms.telegram.content import TEXT_UNITS, content, measure
from tagmate.platforms.telegram.markup import render
from tests.fakes.telegram.rules import check_text

PIECES = [
    *("**", "*", "_", "~~", "`", "```", "```py\n", "\n", "\n\n", "\r\n", " ", "    ", "\\"),
    *("- ", "1. ", "- [x] ", "> ", "# ", "---", "|", "[", "]", "](https://example.com/é)"),
    *("](tg://user?id=9)", "<b>", "&amp;", "&#64;", "<@7>", "@", "alice", "🎉", "日本", "word"),
]
markdown = st.lists(st.sampled_from(PIECES), max_size=40).map("".join)


def quick(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None, database=None)


def marked(source):
    text, entities = render(source, {"7": "Alice"})
    wide = text.encode("utf-16-le")
    spans = ((e, wide[e["offset"] * 2 :][: e["length"] * 2].decode("utf-16-le")) for e in entities)
    return text, [(e.get("url") or e.get("language") or e["type"], words) for e, words in spans]


@pytest.mark.parametrize(
    ("source", "text", "entities"),
    [
        ("🎉 **a _b_** `<c>`", "🎉 a b <c>", [("bold", "a b"), ("italic", "b"), ("code", "<c>")]),
        ("# Plan\n```py\nx = 1\n```", "Plan\n\nx = 1", [("bold", "Plan"), ("py", "x = 1")]),
        ("- a\n  - b\n- [x] c", "• a\n   • b\n☑ c", []),
        ("> ~~old~~", "old", [("blockquote", "old"), ("strikethrough", "old")]),
        ("[docs](https://example.com)", "docs", [("https://example.com", "docs")]),
        ("[hey](tg://user?id=9) <b>x</b>", "hey <b>x</b>", []),
        ("<@7> me@example.com", "Alice me@example.com", [("tg://user?id=7", "Alice")]),
        ("@bobby @**carol**", "@\u200bbobby @\u200bcarol", [("bold", "carol")]),
        ("`@cache` 2 * 3 a_b_c", "@cache 2 * 3 a_b_c", [("code", "@cache")]),
    ],
)
def test_markdown_becomes_entities(source, text, entities):
    assert marked(source) == (text, entities)


@quick(300)
@given(markdown, st.sampled_from([1, 1, 1, 200]), st.booleans())
def test_telegram_takes_any_post(source, times, plain):
    steps = (Step("1", "🎉" * 120),) * 6
    args = content(Post(source * times, steps, "a footer", plain=plain), {"7": "🎉" * 80})
    check_text(args["text"], args["entities"] or [])
    assert "id=9" not in str(args["entities"])


@quick(300)
@given(markdown)
def test_no_username_is_left_to_notify_outside_code(source):
    text, entities = render(source, {})
    wide = bytearray(text.encode("utf-16-le"))
    for e in (e for e in entities if e["type"] in ("code", "pre")):
        wide[e["offset"] * 2 : (e["offset"] + e["length"]) * 2] = b" \0" * e["length"]
    outside = re.sub(r"https?://\S+", "", wide.decode("utf-16-le"))
    assert not re.search(r"(?<!\w)@[a-z]{5}", outside, re.ASCII)


@quick(12)
@given(st.lists(st.sampled_from(["🎉" * 40, "**a** ", "@alice " * 9, "\n\n", "- "]), min_size=1))
def test_a_long_answer_loses_nothing_to_the_limit(pieces):
    source = "".join(f"{pieces[n % len(pieces)]} n{n} " for n in range(300))
    parts = split_measured(source, TEXT_UNITS, measure)
    shown = [content(Post(part), {}) for part in parts]
    for args in shown:
        check_text(args["text"], args["entities"] or [])
    whole = " ".join(args["text"] for args in shown)
    assert re.findall(r"\bn(\d+)", whole) == [str(n) for n in range(300)]
    assert whole.count("🎉") == source.count("🎉")
