from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tagmate.proactive.ambient.signs import says_the_same, signs
from tests.proactive.ambient import threads
from tests.proactive.ambient.scoring import score

MONDAY = datetime(2027, 3, 1, 9, tzinfo=ZoneInfo("Europe/Berlin"))
PIECES = ("I'll ", "due ", "in 999 weeks", "31.02.", "29 Feb", "0/0", "2099-13-40", "12pm", "23:59")


def test_the_filters_pass_what_deserves_attention_and_little_else():
    tuning, held_back = threads.split()
    assert len(threads.read("threads")) >= 200
    for group in (tuning, held_back, threads.read("fresh")):
        caught, noise = score(group)
        assert caught >= 0.9
        assert noise <= 0.3


@pytest.mark.parametrize(
    ("when", "due"),
    [
        ("by FRIDAY", "03-05 17"),
        ("on Monday", "03-08 17"),
        ("tomorrow at 10am", "03-02 10"),
        ("in 2 hours", "03-01 11"),
        ("next week", "03-12 17"),
        ("by the 15th", "03-15 17"),
        *((day, "03-30 17") for day in ("March 30", "30th of Mar", "30.3.", "3/30", "2027-03-30")),
        ("3月30日", "03-30 17"),
        ("by 31 February", None),
    ],
)
def test_dates_as_people_write_them(when, due):
    (sign,) = signs(f"\ufeffI’ll send it {when}\r\n", MONDAY)
    assert (sign.matter, sign.by and f"{sign.by:%m-%d %H}") == ("promise", due)


@pytest.mark.parametrize(
    "text", ["`x = a ? b : c`", "> Who can approve this?", "See https://example.com/a?b=c d"]
)
def test_code_quotes_and_links_are_not_the_authors_words(text):
    assert signs(text, MONDAY) == []


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("I'll send the deck by 5 March", "Sorry, I'll send the deck on Monday at 3pm", True),
        ("I'll send the deck by Friday", "I'll send the invoice by Friday", False),
        ("Can someone please review pull request 12?", "Please review pull request 34?", False),
        ("Please review https://example.com/a", "Please review https://example.com/b", False),
    ],
)
def test_the_same_thing_in_other_words(one, other, same):
    assert says_the_same(one, other) is same


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=6), max_size=8).map(" ".join))
def test_any_text_gives_at_most_two_signs_and_no_day_in_the_past(text):
    found = signs(text, MONDAY)
    assert len(found) <= 2
    assert all(sign.by.date() >= MONDAY.date() for sign in found if sign.by)
