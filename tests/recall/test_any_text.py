from datetime import UTC, datetime

from tagmate.recall.dates import find_dates
from tagmate.recall.terms import terms
from tests.typos import typos


def test_any_query_gives_spans_that_run_forwards_and_terms_that_need_no_quoting():
    now = datetime(2028, 2, 29, 12, tzinfo=UTC)
    queries = (
        "on 31 May 2024 in march",
        "2024-02-29 in 2023",
        "last week, 2 days ago",
        "don't a/b漢",
    )
    for text in typos(*queries):
        assert all(start < end for start, end in find_dates(text, now)[0])
        assert all(term.isascii() and term.isalnum() for term in terms(text))
