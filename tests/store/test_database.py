import asyncio
import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import insert, select

from tagmate.app import load_registry
from tagmate.config.settings import load_settings
from tagmate.core.secrets import Redactor
from tagmate.store.database import Database, StoreError, connect
from tagmate.store.migrate import migrate
from tagmate.store.schema import metadata, spend


@pytest.fixture
def path(tmp_path):
    migrate(tmp_path / "tagmate.db")
    return tmp_path / "tagmate.db"


def test_the_migrations_build_the_tables_that_the_code_declares(path):
    load_registry(load_settings(environ={"DATA_DIR": str(path.parent)}), Redactor({}))
    with connect(path).connect() as connection:
        declared = {
            "include_name": lambda name, kind, _: kind != "table" or name in metadata.tables
        }
        assert (
            compare_metadata(MigrationContext.configure(connection, opts=declared), metadata) == []
        )


def test_a_newer_or_damaged_database_is_refused_untouched(path):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(StoreError, match="newer Tagmate"):
        migrate(path)
    path.write_bytes(b"not a database" * 100)
    with pytest.raises(StoreError, match="can't be opened"):
        migrate(path)
    assert path.read_bytes() == b"not a database" * 100


async def test_one_failing_transaction_undoes_only_itself(path):
    db, called_back = Database(path), []

    def add(tx, number):
        tx.run(insert(spend), {"account": str(number), "used": 0, "held": 0})
        tx.then(called_back.append, number)
        return 1 / (number % 10)

    results = await asyncio.gather(*(db.write(add, n) for n in range(100)), return_exceptions=True)
    stored = await db.read(lambda tx: tx.all(select(spend.c.account)))
    await db.close()
    kept = [n for n in range(100) if n % 10]
    assert sorted(int(row.account) for row in stored) == called_back == kept
    assert [n for n, result in enumerate(results) if isinstance(result, float)] == kept
