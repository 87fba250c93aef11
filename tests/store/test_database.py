import asyncio
import sqlite3
from contextlib import closing, nullcontext

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from sqlalchemy import bindparam, func, insert, inspect, literal, select, update
from sqlalchemy.exc import StatementError

from tagmate.app import load_registry
from tagmate.config.settings import load_settings
from tagmate.core.secrets import Redactor
from tagmate.store import prepared
from tagmate.store.connections import connect
from tagmate.store.database import Database, StoreError
from tagmate.store.migrate import migrate, revisions
from tagmate.store.schema import channels, metadata, spend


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


async def test_unhurried_writes_share_commits_and_keep_their_place_in_line(path, monkeypatch):
    monkeypatch.setattr("tagmate.store.database._GATHER_SECONDS", 3600)
    db, done = Database(path), []

    def note(tx, name):
        done.append(name)

    await db.write_unhurried(note, "alone")
    held = [db.write_unhurried(note, n) for n in range(3)]
    await db.read(lambda tx: None)
    assert done == ["alone"]
    await db.write(note, "urgent")
    assert all(future.done() for future in held)
    last = db.write_unhurried(note, "at the end")
    await db.close()
    await last
    assert done == ["alone", 0, 1, 2, "urgent", "at the end"]


async def test_an_unhurried_write_needs_nothing_after_it(path):
    db = Database(path)
    assert await asyncio.gather(*(db.write_unhurried(lambda _, n=n: n) for n in (1, 2))) == [1, 2]
    await db.close()


async def test_a_statement_gives_the_same_however_often_it_is_run(path):
    db, c = Database(path), channels.c
    add = insert(channels).values(platform="p", workspace="w", kind="k", heard_since=1.5)
    add = add.returning(c.id, c.shared)
    rename = update(channels).where(c.key == bindparam("which"))
    read = select(c.name, c.shared, c.apart, func.count(), (c.id > 0).label("real"))
    read = read.where(c.key == bindparam("key"), c.platform == "p")
    among = select(c.id).where(c.id.in_(bindparam("ids", expanding=True)))

    def work(tx, n):
        row = {"key": f"k{n}", "name": "", "shared": n % 2 == 0, "joined": True}
        assert tx.one(add, row)._asdict() == {"id": n, "shared": n % 2 == 0}
        change = {"name": f"n{n}"} if n % 2 else {"name": f"n{n}", "apart": True}
        assert tx.run(rename, {"which": f"k{n}", **change}) == 1
        assert tx.run(rename, {"which": "none", **change}) == 0
        [found] = tx.all(read, {"key": f"k{n}"})
        assert repr(tuple(found)) == repr((f"n{n}", n % 2 == 0, n % 2 == 0 or None, 1, True))
        assert len(tx.all(among, {"ids": list(range(n + 1))})) == n
        return row

    for n in range(1, 7):
        row = await db.write(work, n)
    assert prepared.find(add, row)
    with pytest.raises(StoreError, match="UNIQUE constraint failed"):
        await db.write(lambda tx: tx.one(add, row))
    await db.close()


@pytest.mark.parametrize("label", ["plain", "from", "_own", "two words"])
async def test_a_row_keeps_its_names_however_often_it_is_read(path, label):
    db, read = Database(path), select(literal(7).label(label))
    for _ in range(4):
        row = await db.read(lambda tx: tx.one(read))
        assert row._asdict() == dict(row._mapping) == {label: 7}
    await db.close()


@pytest.mark.parametrize("nested", [False, True])
async def test_writing_goes_on_once_a_full_disk_has_room(path, nested):
    db, add = Database(path), insert(spend)

    def limit(tx, pages):
        tx.connection.exec_driver_sql(f"PRAGMA max_page_count = {pages}").all()

    def work(tx, name, size):
        tx.run(add, {"account": name, "used": 0, "held": 0})
        with tx.connection.begin_nested() if nested else nullcontext():
            tx.run(add, {"account": name + "." * size, "used": 0, "held": 0})

    for name in "ab":
        await db.write(limit, 1)
        with pytest.raises(StoreError, match="full"):
            await db.write(work, "lost", 100_000)
        await db.write(limit, 100_000)
        await db.write(work, name, 1)
    stored = await db.read(lambda tx: tx.all(select(spend.c.account)))
    await db.close()
    assert sorted(account for (account,) in stored) == ["a", "a.", "b", "b."]


async def test_a_caught_mistake_does_not_end_its_transaction(path):
    db = Database(path)

    def work(tx):
        tx.run(insert(spend), {"account": "kept", "used": 0, "held": 0})
        with pytest.raises(StatementError):
            tx.one(select(spend).where(spend.c.account == bindparam("not given")))

    await db.write(work)
    assert await db.read(lambda tx: tx.one(select(spend)).account) == "kept"
    await db.close()


def test_migrations_only_add_so_that_the_last_release_can_run_beside_them(tmp_path):
    with connect(tmp_path / "tagmate.db").connect() as connection:
        config = Config(attributes={"connection": connection, "version_table_schema": None})
        config.set_main_option("script_location", "tagmate.store:migrations")
        before = {}  # Clusters, and so rolling upgrades, begin with 0014.
        for revision in revisions():
            command.upgrade(config, revision)
            looking = inspect(connection)
            after = {
                table: {c["name"]: (str(c["type"]), c["nullable"], c["default"]) for c in columns}
                for (_, table), columns in looking.get_multi_columns().items()
            }
            for table, columns in before.items() if revision > "0013" else ():
                assert columns.items() <= after.get(table, {}).items(), (revision, table)
                for name in after[table].keys() - columns.keys():
                    _, nullable, default = after[table][name]
                    assert nullable or default is not None, (revision, table, name)
            before = after
