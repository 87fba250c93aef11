import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tagmate.delivery.defuse import defuse
from tagmate.delivery.split import split

HEADER = "| a | b |\n|---|---|\n"
LINK = "[the full guide](https://example.com/a_(b))"
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)


def code_of(pieces):
    tokens = (token for piece in pieces for token in MarkdownIt().parse(piece))
    return [token for token in tokens if token.type == "fence"]


def visible(text):
    return re.sub(r"```py|```|\| a \| b \||[\s|-]", "", text)


def repeated(unit, start="", end=""):
    return st.integers(1, 9000 // len(unit)).map(lambda count: start + unit * count + end)


documents = st.lists(
    st.one_of(
        st.just("## Heading\n\nIts text."),
        repeated("A sentence goes here. "),
        repeated("漢字だけ"),
        repeated(f"<@U1|Ann Lee>{LINK}"),
        repeated("- item\n  - inner\n    - innermost\n"),
        repeated("    x = 1\n\n", "```py\n", "```"),
        repeated("y", "```py\n", "\n```"),
        repeated("| 1 | 2 |\n", HEADER),
    ),
    min_size=1,
    max_size=6,
).map("\n\n".join)


@seeded
@given(documents, st.sampled_from([2000, 2001, 4096, 12_000]), st.sampled_from(["\n", "\r\n"]))
def test_documents_keep_their_text_and_structure(text, limit, newline):
    pieces = split(text.replace("\n", newline), limit)
    assert visible("".join(pieces)) == visible(text)
    for piece in (piece.replace("\r\n", "\n") for piece in pieces):
        assert 0 < len(piece) <= limit
        assert piece.count("```") == 2 * piece.count("```py")
        assert not piece.endswith("## Heading")
        assert piece.count("<@") == piece.count("<@U1|Ann Lee>")
        assert piece.count("[") == piece.count(LINK)
        assert "| 1 |" not in piece or HEADER in piece


fragments = st.sampled_from(
    [*"a \n>`|#\\_[", "```", "\n```\n", "- ", "    ", "a@here", "@channel_x", HEADER, "\n\n"]
)


@settings(seeded, max_examples=200)
@given(st.lists(st.tuples(fragments, st.sampled_from([1, 1, 2, 30, 333])), max_size=12))
def test_any_text_fits_loses_nothing_and_stays_defused(runs):
    text = defuse("".join(fragment * count for fragment, count in runs), {})
    pieces = split(text, 200)
    assert all(len(piece) <= 200 and defuse(piece, {}) == piece for piece in pieces)
    remaining = iter("".join(pieces))
    assert all(char in remaining for char in "".join(text.split()))


def test_short_text_is_untouched():
    assert split("a\r\nb ", 2000) == ["a\r\nb "]
    assert split(" \n", 2000) == []


def test_a_block_that_fits_a_message_moves_there_with_its_heading():
    section = "# Code\n\n```\n" + "x\n" * 980 + "```"
    assert split("Intro. " * 20 + "\n\n" + section, 2000)[1] == section


def test_prose_is_cut_after_a_sentence():
    assert all(piece.endswith("end.") for piece in split("Words up to the end. " * 300, 2000))
    assert all(piece.endswith("。") for piece in split("これは文章です。" * 999, 2001))


@pytest.mark.parametrize(
    ("above", "indent"), [("", ""), ("1. Do:\n", "   "), ("- a\n  - b\n", "    "), ("", "> ")]
)
def test_cut_code_is_still_the_same_code(above, indent):
    lines = ["````md", *["  a", "", "```", "b"] * 600, "````"]
    text = above + "\n".join(indent + line for line in lines)
    blocks = code_of(split(text, 2000))
    assert {block.info for block in blocks} == {"md"}
    assert "".join(block.content for block in blocks) == code_of([text])[0].content


def test_an_overlong_cell_stays_in_its_column():
    pieces = split(f"{HEADER}| 1 | {'word ' * 500}|\n| 2 | 3 |", 2000)
    assert pieces[1].startswith(f"{HEADER}| | word")


@pytest.mark.parametrize("word", ["a@here.com", "@channel_id", "@everyones"])
def test_no_cut_frees_a_broadcast(word):
    for shift in range(1985, 2001):
        pieces = split("字" * shift + word + "字" * 50, 2000)
        assert [defuse(piece, {}) for piece in pieces] == pieces


@pytest.mark.parametrize("unit", ["a", "`", "[", "字", "a@here"])
def test_a_megabyte_of_hostile_text(unit):
    text = unit * (1_000_000 // len(unit))
    pieces = split(text, 12_000)
    assert "".join(pieces) == text
    assert max(map(len, pieces)) <= 12_000
