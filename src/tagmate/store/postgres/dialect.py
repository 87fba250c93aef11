"""PostgreSQL as the schema and the queries expect it, which were written for SQLite too."""

from copy import copy
from typing import Any

from sqlalchemy import Integer, Text
from sqlalchemy.dialects import registry
from sqlalchemy.dialects.postgresql.base import PGDDLCompiler, PGTypeCompiler
from sqlalchemy.dialects.postgresql.psycopg import PGCompiler_psycopg, PGDialect_psycopg

NAME = "postgresql+tagmate"


class _Statements(PGCompiler_psycopg):
    def _on_conflict_target(self, clause: Any, **options: Any) -> Any:
        """Upserts are built with SQLite's class, which lacks only this attribute."""
        clause = copy(clause)
        clause.constraint_target = None
        return super()._on_conflict_target(clause, **options)  # type: ignore[no-untyped-call]

    def render_bind_cast(self, type_: Any, dbapi_type: Any, sqltext: str) -> Any:
        """The driver gives a number the type that it needs. Few functions take a bigint."""
        if isinstance(type_, Integer):
            return sqltext
        return super().render_bind_cast(type_, dbapi_type, sqltext)  # type: ignore[no-untyped-call]


class _Types(PGTypeCompiler):
    def visit_integer(self, type_: Any, **options: Any) -> str:
        return "BIGINT"


class _Definitions(PGDDLCompiler):
    def get_column_specification(self, column: Any, **options: Any) -> str:
        written = str(super().get_column_specification(column, **options))  # type: ignore[no-untyped-call]
        # Keys are compared and sorted by their bytes, whatever the server's language.
        order = ' COLLATE "C"' * isinstance(column.type, Text)
        return written.replace(" SERIAL", " BIGSERIAL") + order

    def visit_create_index(self, create: Any, *flags: Any, **options: Any) -> Any:
        given = create.element.dialect_options
        given["postgresql"]["where"] = given["sqlite"]["where"]
        return super().visit_create_index(create, *flags, **options)  # type: ignore[no-untyped-call]


class Dialect(PGDialect_psycopg):
    supports_statement_cache = True
    statement_compiler = _Statements
    type_compiler_cls = _Types
    ddl_compiler = _Definitions


registry.register(NAME.replace("+", "."), __name__, "Dialect")
