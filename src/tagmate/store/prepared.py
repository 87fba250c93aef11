"""Statements that run again and again go straight to SQLite's driver.

SQLAlchemy still writes their SQL and converts their values. Its work around each execution, which
this skips, takes several times as long as SQLite's own.
"""

import sqlite3
from collections import namedtuple
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast
from weakref import WeakKeyDictionary

from sqlalchemy import CursorResult, Executable, ReturnsRows
from sqlalchemy.exc import DBAPIError
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.dml import UpdateBase

Values = Mapping[str, Any]
_Converters = Sequence[tuple[int, Callable[[Any], Any]]]  # By position, where there is one.

_OFTEN = 2  # Most statements are built for one use, and never get this far.


def execute(driver: sqlite3.Connection, sql: str, arguments: Sequence[Any] = ()) -> sqlite3.Cursor:
    try:
        return driver.execute(sql, arguments)
    except sqlite3.Error as error:
        raise _wrapped(sql, error) from error


def _wrapped(sql: str, error: sqlite3.Error) -> Exception:
    return DBAPIError.instance(sql, None, error, sqlite3.Error)


@dataclass(frozen=True, slots=True)
class Prepared:
    sql: str
    names: Sequence[str]  # Of its parameters, in order.
    fixed: Values  # Those whose values are part of the statement.
    going: _Converters
    coming: _Converters
    row: Any

    def run(self, driver: sqlite3.Connection, values: Values) -> int:
        return self._execute(driver, values).rowcount

    def rows(self, driver: sqlite3.Connection, values: Values, *, first: bool = False) -> list[Any]:
        cursor = self._execute(driver, values)
        try:
            found = cursor.fetchmany(1) if first else cursor.fetchall()
        except sqlite3.Error as error:
            raise _wrapped(self.sql, error) from error
        finally:
            cursor.close()
        if self.coming:
            found = [_converted(list(row), self.coming) for row in found]
        return [tuple.__new__(self.row, row) for row in found]

    def _execute(self, driver: sqlite3.Connection, values: Values) -> sqlite3.Cursor:
        given = {**self.fixed, **values} if self.fixed else values
        arguments = _converted(list(map(given.__getitem__, self.names)), self.going)
        return execute(driver, self.sql, arguments)


def _converted(values: list[Any], converters: _Converters) -> list[Any]:
    for position, convert in converters:
        values[position] = convert(values[position])
    return values


@dataclass(slots=True)
class _Known:
    uses: int = 0
    # By the names of the values given. None where SQLAlchemy must run it.
    forms: dict[tuple[str, ...], Prepared | None] = field(default_factory=dict)


_known = WeakKeyDictionary[Executable, _Known]()


def find(statement: Executable, values: Values) -> Prepared | None:
    known = _known.get(statement)
    return known.forms.get(tuple(values)) if known else None


def learn(statement: Executable, values: Values, result: CursorResult[Any]) -> None:
    """Call this with each result of a statement that `find` does not have."""
    known = _known.setdefault(statement, _Known())
    known.uses += 1
    if known.uses >= _OFTEN and (names := tuple(values)) not in known.forms:
        known.forms[names] = _prepare(statement, names, result)


def _prepare(
    statement: Executable, given: Sequence[str], result: CursorResult[Any]
) -> Prepared | None:
    """None if its SQL or its values are worked out at each execution, as for `IN` with a list."""
    if not isinstance(statement, ReturnsRows):
        return None
    dialect = result.dialect
    columns: dict[str, Any] = (
        {"column_keys": list(given)} if isinstance(statement, UpdateBase) else {}
    )
    compiled = statement.compile(dialect=dialect, **columns)
    assert isinstance(compiled, SQLCompiler)
    binds = [(name, compiled.binds[name]) for name in compiled.positiontup or ()]
    keys = list(result.keys()) if result.returns_rows else []
    kinds = [column.type.dialect_impl(dialect) for column in statement.exported_columns]
    row = cast(Any, namedtuple("Row", keys, rename=True))
    row._mapping = property(row._asdict)
    late = any(b.expanding or b.literal_execute or b.callable for _, b in binds)
    if late or compiled.prefetch or len(keys) != len(kinds) or list(row._fields) != keys:
        return None
    going = [bind.type.dialect_impl(dialect).bind_processor(dialect) for _, bind in binds]
    coming = [kind.result_processor(dialect, None) for kind in kinds]
    return Prepared(
        compiled.string,
        [name for name, _ in binds],
        {name: bind.value for name, bind in binds if name not in given},
        [(position, convert) for position, convert in enumerate(going) if convert],
        [(position, convert) for position, convert in enumerate(coming) if convert],
        row,
    )
