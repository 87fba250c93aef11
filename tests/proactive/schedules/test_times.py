"""Cron expressions, zones and moments, as people and models write them."""

from datetime import UTC, datetime
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tagmate.core.errors import TagmateError
from tagmate.core.zones import find_zone
from tagmate.proactive import cron, moments

BERLIN = ZoneInfo("Europe/Berlin")
NOW = datetime(2027, 1, 6, 10, tzinfo=BERLIN).timestamp()  # A Wednesday.
quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)


def utc(text):
    return datetime.fromisoformat(f"{text}Z").timestamp()


@pytest.mark.parametrize(
    ("expression", "after", "expected"),
    [
        ("0 9 * * *", "2027-03-27 00:00", ["03-27 08:00", "03-28 07:00"]),
        ("30 2 * * *", "2027-03-27 12:00", ["03-28 01:00", "03-29 00:30"]),  # It is skipped.
        ("30 2 * * *", "2027-10-30 12:00", ["10-31 00:30", "11-01 01:30"]),  # It comes twice.
        ("30 2 * * *", "2027-10-31 01:10", ["11-01 01:30"]),  # A restart in its second pass.
        ("0 * * * *", "2027-10-30 23:30", ["10-31 00:00", "10-31 01:00", "10-31 02:00"]),
        ("0,30 2,3 * * *", "2027-03-28 00:00", ["03-28 01:00", "03-28 01:30", "03-29 00:00"]),
    ],
)
def test_slots_keep_to_the_wall_clock(expression, after, expected):
    found = islice(cron.slots(expression, BERLIN, utc(after)), len(expected))
    assert [f"{datetime.fromtimestamp(slot, UTC):%m-%d %H:%M}" for slot in found] == expected


def test_cron_is_read_as_people_write_it():
    spellings = ["0 9 * * mon-fri", " 0  9 * * MON-FRI\r\n", "`0 9 ? * Monday–Friday`"]
    assert {cron.parse(text) for text in spellings} == {"0 9 * * mon-fri"}
    assert cron.parse("@Daily") == "0 0 * * *"
    assert cron.parse("0 9 * * sat-sun") == "0 9 * * sat-7"
    for text in ("", "daily", "0 0 9 * * *", "61 * * * *", "0 0 30 2 *", "*/90 * * * *"):
        with pytest.raises(TagmateError, match="not a usable cron"):
            cron.parse(text)


def test_zones_are_found_again_by_their_own_name():
    names = {"europe/berlin": "Europe/Berlin", "new york": "America/New_York", "gmt": "UTC"}
    for written, name in (names | {"PST": "America/Los_Angeles", "+5:30": "UTC+05:30"}).items():
        assert str(find_zone(written)) == str(find_zone(name)) == name
    for written in ("IST", "Mars/Olympus", "../etc/passwd", "", "Europe"):
        with pytest.raises(TagmateError, match=r"ambiguous|not a time zone"):
            find_zone(written)


def test_one_moment_in_many_spellings():
    spellings = """2027-01-15 14:30 | 2027-01-15T14:30:00 | 2027-01-15T13:30:00.000Z
        | 2027-01-15T08:30-05:00 | 20270115T143000 | 15.01.2027 14:30 | 1/15/2027 2:30 PM
        | Friday, January 15th at 2:30pm | 15 Jan 2027 14:30 CET | 2027/01/15 8:30am EST
        | in 9 days, 4 hours and 30 minutes | ２０２７-０１-１５ １４:３０ | 1800019800"""
    for text in spellings.split("|"):
        assert moments.parse(text, BERLIN, NOW) == utc("2027-01-15 13:30"), text
    near = {"9am": "07", "tomorrow 09:00": "07", "friday 9:00": "08", "wed 9am": "13"}
    for text, day in near.items():
        assert moments.parse(text, BERLIN, NOW) == utc(f"2027-01-{day} 08:00"), text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("01/02/2027 09:00", "ambiguous between"),
        ("2027-01-15", "needs a time of day"),
        ("tomorrow 3:00", "am or pm"),
        ("next friday 9am", "this week's"),
        ("Monday 2027-01-15 09:00", "is a Friday"),
        ("2027-02-30 09:00", "out of range|must be in range"),
        ("2027-03-28 02:30", "is skipped"),
        ("2027-10-31 02:30", "comes twice"),
    ],
)
def test_a_moment_that_could_be_misread_is_refused(text, cause):
    with pytest.raises(TagmateError, match=cause):
        moments.parse(text, BERLIN, NOW)


PIECES = "0 1 12 31 2027 9999 0000 : - / . + * , # l w am pm t z utc jan mon next in day noon ٣ ²"
jumbles = st.lists(st.sampled_from([*PIECES.split(), " ", " ", "09:00"]), max_size=14).map("".join)


@quick
@given(jumbles | st.text(max_size=30))
@example("9999-12-31 midnight")
@example("0001-01-01 00:00 +14")
@example("² * * * *")
@example("*/0 * * * *")
def test_any_text_is_read_or_refused_plainly(text):
    readers = cron.parse, find_zone, lambda text: moments.when(None, text, BERLIN)
    for read in readers:
        try:
            assert read(text)
        except TagmateError as error:
            assert str(error)


def test_parts_of_the_day_and_other_spoken_times():
    for written, expected in {
        "tomorrow morning at 9am": "01-07 09:00",
        "tomorrow evening 7:30": "01-07 19:30",
        "this afternoon at 3 o'clock": "01-06 15:00",
        "Friday, 8:15 in the evening": "01-08 20:15",
        "friday at 15h30": "01-08 15:30",
        "in half an hour": "01-06 10:30",
    }.items():
        moment = datetime.fromtimestamp(moments.parse(written, BERLIN, NOW), BERLIN)
        assert f"{moment:%m-%d %H:%M}" == expected
    for written in ("tomorrow morning 15:00", "friday evening 9am", "evening 12:30", "in 1h30"):
        with pytest.raises(TagmateError):
            moments.parse(written, BERLIN, NOW)
