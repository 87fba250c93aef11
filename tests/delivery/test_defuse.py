import html
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tagmate.core.secrets import Redactor
from tagmate.delivery.defuse import BREAK, MAX_HELD, defuse, settled

PEOPLE = {"U1": "Ann"}
PING = re.compile(
    r"<!(channel|here|everyone|group|subteam)[>|^]|<@[!&]?(?!U1>)\w+[|>]"
    r"|(?<![a-z0-9])@(channel|here|everyone)(?!\w)",
    re.IGNORECASE,
)
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=400)


def texts(*parts):
    return st.lists(st.sampled_from(parts), max_size=14).map("".join)


pings = texts(
    *"<>@!|&\\_ \na",
    *("<@", "<!", "U1", "U2", "<@U1>", "<@U2|", "<@U2|here>", "<!here>", "here", "Channel"),
    *("subteam^S1", "&lt;", "&gt;", "&#64;", "&#x21;", "&#104;ere", "&amp;", "![", "](u)"),
)
images = texts(
    *"![]()`\\ \na", "![", "](u)", "![a]", "[a]", "\n\n[a]: u\n\n", "<b c=']'>", "<@U2|!>"
)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("<@U1|Ann> and <@U1>", "<@U1> and <@U1>"),
        ("<@U2|Bo Li> <@U3>", "@·Bo Li @·U3"),
        ("<!channel> <!HERE|here> <!group>", "@·channel @·here @·group"),
        ("<!subteam^S1|@eng> <@&42>", "@·eng @·role"),
        ("_@here_ 请@everyone看", "_@·here_ 请@·everyone看"),
        ("&lt;!channel&gt; \\<\\!here\\>", "&lt;·!channel&gt; \\<·\\!here\\>"),
        ("![]![a]\n\n[a]: u", "[][a]\n\n[a]: u"),
        ("Look![a [b]](http://x/y)", "Look[a [b]](http://x/y)"),
        ("![a][b] ![B]\n\n[b]: http://x", "[a][b] [B]\n\n[b]: http://x"),
    ],
)
def test_pings_become_text_and_images_links(text, shown):
    assert defuse(text, PEOPLE).replace(BREAK, "·") == shown


@pytest.mark.parametrize(
    "code",
    [
        "<!DOCTYPE html> <!-- here --> <![CDATA[x]]>",
        "@channel_decorator a@here.com @heresy",
        "vec![1]: see [the book](http://x), vec![vec![0; 2]; 3][0], #![allow(unused)]",
        "tags <@ ARRAY[1] && a &lt; b",
    ],
)
def test_ordinary_code_is_untouched(code):
    assert defuse(code, PEOPLE) == code


@seeded
@given(pings)
def test_nothing_pings_however_it_is_decoded(text):
    safe = defuse(text, PEOPLE)
    unescaped = re.sub(r"\\([^\w\s])", r"\1", safe)
    entities = re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), unescaped)
    assert not any(PING.search(form) for form in (safe, unescaped, entities))
    assert defuse(safe, PEOPLE) == safe


@seeded
@given(images)
def test_no_image_is_left(text):
    safe = defuse(text, PEOPLE)
    assert "<img" not in MarkdownIt().render(safe)
    assert defuse(safe, PEOPLE) == safe


KEY = "-----BEGIN RSA PRIVATE KEY-----\n" + "Qk1u" * 16 + "\nQk==\n-----END RSA PRIVATE KEY-----"
WORDS = (
    *("Hello", "a < b", "<@U1|Ann Lee>", "<@U2|李 明>,", "<!here|all of you>", "@here", "\n"),
    *("@channel_id", "![a big 图](http://x/y)", "vec![1, 2]", "你好hunter2-hunter2。", KEY),
    "xoxb-" + "12345-" * 4 + "aBc",
)


@settings(seeded, max_examples=60)
@given(st.lists(st.sampled_from(WORDS), max_size=6).map(" ".join))
def test_a_stream_only_ever_grows_into_the_final_text(text):
    redact = Redactor({"API_KEY": "hunter2-hunter2"})
    final, shown = defuse(redact(text), PEOPLE), ""
    for end in range(len(text) + 1):
        now = defuse(redact(settled(text[:end])), PEOPLE)
        assert now.startswith(shown)
        assert final.startswith(now)
        shown = now


def test_little_is_held_back():
    assert settled("Hello wor") == "Hello"
    assert settled("你好，世界") == "你好，世界"
    assert settled("if a < b then c ") == "if a < b then c"
    for start in ("", "<@", "![", "-----BEGIN PRIVATE KEY-----"):
        for filler in ("a", "a "):
            text = start + filler * 10_000
            assert len(text) - len(settled(text)) <= MAX_HELD + 1


@pytest.mark.parametrize("unit", ["<@", "![", "!", "\\", "<!here|", "@here", "a![`]", "&amp;"])
def test_a_megabyte_of_hostile_text(unit):
    text = unit * (1_000_000 // len(unit))
    assert not PING.search(defuse(text, PEOPLE))
    assert text.startswith(settled(text))
