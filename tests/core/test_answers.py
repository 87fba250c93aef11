import contextlib

import pytest
from pydantic import BaseModel

from tagmate.core.answers import Cited, Text, read_answer
from tagmate.core.errors import ModelError
from tests.typos import typos


class Item(BaseModel):
    text: Text = ""
    cited: Cited = []


@pytest.mark.parametrize(
    ("written", "text", "cited"),
    [
        ('Here it is:\n```json\n{"text": "a", "from": [1, "2"]}\n```', "a", [1, 2]),
        ('{"text": null, "from": 3}', "", [3]),
        ('{"from": null}', "", []),
    ],
)
def test_an_answer_is_read_as_models_write_it(written, text, cited):
    item = read_answer(Item, written, "It")
    assert (item.text, item.cited) == (text, cited)


def test_any_text_is_an_answer_or_a_model_error():
    for written in (*typos('{"text": "a", "from": [1]}'), '{"a":' * 50_000 + "}"):
        with contextlib.suppress(ModelError):
            assert all(type(n) is int for n in read_answer(Item, written, "It").cited)
