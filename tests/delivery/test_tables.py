import re

from hypothesis import given, settings
from hypothesis import strategies as st

from tagmate.delivery.tables import without_tables

TABLE = "| City | **Staff** |\n|:--|--:|\n| 東京 | `12` |\n| Lima |\n"


def test_a_narrow_table_is_aligned_and_its_surroundings_are_kept():
    assert without_tables(f"Before\n\n{TABLE}\nAfter".replace("\n", "\r\n")) == (
        "Before\n\n```\nCity  Staff\n----  -----\n東京  12\nLima\n```\n\nAfter"
    )


def test_a_table_with_links_or_long_cells_becomes_a_list():
    linked = "| Doc | Owner |\n|---|---|\n| [a](https://a.example) | x \\| y |"
    assert without_tables(linked) == "- Doc: [a](https://a.example)\n  - Owner: x | y"
    assert without_tables(f"A | B\n--|--\n{'a' * 70} | b") == f"- A: {'a' * 70}\n  - B: b"


def test_a_table_in_code_is_left_alone_and_one_in_a_quote_stays_there():
    assert without_tables(f"```\n{TABLE}```") == f"```\n{TABLE}```"
    assert without_tables("> a | b\n> --|--\n> 1 | 2") == "> ```\n> a  b\n> -  -\n> 1  2\n> ```"


def test_a_bare_pipe_in_a_cell_loses_nothing():
    table = "| Run | To |\n|---|---|\n| ps | see `ps | wc` count |"
    assert without_tables(table).splitlines()[3] == "ps   see ps | wc count"


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(1, 6), st.integers(1, 6), st.integers(0, 30))
def test_no_cell_is_lost(columns, rows, padding):
    cells = [[f"c{r}x{c}{'_' * padding}" for c in range(columns)] for r in range(rows + 1)]
    lines = [f"| {' | '.join(row)} |" for row in cells]
    shown = without_tables("\n".join([lines[0], "|---" * columns + "|", *lines[1:]]))
    assert set(re.findall(r"c\w+", shown)) == {cell for row in cells for cell in row}
    assert "|" not in shown
