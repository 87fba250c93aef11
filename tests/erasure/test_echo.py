import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tagmate.runtime.echo import Echo, fingerprint


def echo_of(said, *remaining):
    echo = Echo([fingerprint([(1, said)])])
    echo.allow(remaining)
    return echo


@pytest.mark.parametrize(
    ("said", "written", "left"),
    [
        ("pin 90210", "Use 90210.", "Use [erased]."),
        ("the Bluebird deal", "BLUEBIRD's deal", "[erased]'s deal"),
        ("we will sell the firm", "So we *will* sell\nthe firm now", "So [erased] now"),
        ("my password is swordfish", "Try swordfish.", "Try [erased]."),
        ("we will be in it", "So we will be in time", "So we will be in time"),
        ("Budget meeting moved to Friday, 2027", "Friday's budget meeting, 2027", None),
        ("田中さんは退職します", "報告:田中さんは退職。", "報告:[erased]。"),
        ("it is so", "so it is", "so it is"),
    ],
)
def test_rare_words_and_quotations_are_blotted(said, written, left):
    assert echo_of(said, "a deal").blot(written) == (left or written)


def test_code_loses_no_plain_word():
    echo = echo_of("please print key sk4481x")
    assert echo.blot('print("sk4481x")', sparing=True) == 'print("[erased]")'


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.text(), st.text(), st.booleans())
def test_json_stays_valid_and_loses_the_canary_however_it_is_escaped(before, after, escaped):
    text = f"{before}\ncanärý77\t{after}"
    inner = json.dumps({"text": text, "pin": 90210, "on": True}, ensure_ascii=escaped)
    left = json.loads(echo_of("canärý77 90210").blot_json(json.dumps({"call": [inner]})))
    expected = {"text": f"{before}\n[erased]\t{after}", "pin": "[erased]", "on": True}
    assert json.loads(left["call"][0]) == expected
