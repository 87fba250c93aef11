"""What is particular to PostgreSQL: sharing a database, outages, and moving in."""

import asyncio
import contextlib
import random

import psycopg
import pytest
from sqlalchemy import func, insert, select

from tagmate.config.settings import load_settings
from tagmate.hub.session import open_hub
from tagmate.store import postgres as store
from tagmate.store.database import Database, StoreError
from tagmate.store.migrate import migrate, revisions
from tagmate.store.schema import spend
from tests.fakes.model import Reply
from tests.fakes.slack import GENERAL
from tests.servers import postgres_rows


def test_tables_that_others_made_are_left_alone(postgres):
    with postgres.database(migrated=False) as url:
        for table in ("messages", "alembic_version", "commits"):
            postgres_rows(url, f"CREATE TABLE public.{table} AS SELECT 'theirs' AS version_num")
        postgres_rows(url, "CREATE EXTENSION vector SCHEMA public")
        migrate(url.replace("postgresql:", "Postgres+asyncpg:"))
        assert postgres_rows(url, "SELECT * FROM tagmate.messages") == []
        theirs = postgres_rows(url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        assert len(theirs) == 3
        for row in theirs:
            found = postgres_rows(url, f"SELECT * FROM public.{row['tablename']}")
            assert found == [{"version_num": "theirs"}]


def test_a_newer_database_or_a_wrong_address_is_refused_without_the_password(postgres):
    with postgres.database() as url:
        postgres_rows(url, "UPDATE alembic_version SET version_num = '9999'")
        with pytest.raises(StoreError, match="newer Tagmate"):
            migrate(url)
    with pytest.raises(StoreError, match="does not exist") as refusal:
        migrate(url.replace("postgres@", "postgres:swordfish@"))
    assert "swordfish" not in str(refusal.value)


@contextlib.asynccontextmanager
async def flaky(port, chance):
    """A way to the server that cuts a connection now and then, before or after a commit."""

    async def serve(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)

        async def pump(source, sink):
            with contextlib.suppress(ConnectionError):
                while (data := await source.read(65536)) and not (b"COMMIT" in data and chance()):
                    sink.write(data)
            writer.close()
            far_writer.close()

        await asyncio.gather(pump(reader, far_writer), pump(far_reader, writer))

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield server.sockets[0].getsockname()[1]


async def test_a_write_is_made_once_whenever_its_connection_is_cut(postgres):
    dice = random.Random(7)

    def add(tx):
        count = tx.one(select(func.count()).select_from(spend))[0]
        tx.run(insert(spend), {"account": str(count), "used": 0, "held": 0})

    with postgres.database() as url:
        async with flaky(postgres.port, lambda: dice.random() < 0.15) as port:
            ours = [Database(url.replace(str(postgres.port), str(port), 1)) for _ in range(2)]
            made = 0
            for _ in range(20):
                ends = await asyncio.gather(*(db.write(add) for db in ours), return_exceptions=True)
                assert all(end is None or isinstance(end, StoreError) for end in ends)
                made += ends.count(None)
            for db in ours:
                await db.close()
        assert 30 < made == len(postgres_rows(url, "SELECT 1 FROM spend"))


async def test_a_mention_waits_while_the_server_is_away(team, postgres):
    with postgres.database() as url:
        await team.start(DATABASE_URL=url)
        await team.ask("first")
        postgres.stop()
        try:
            ts = await team.slack.mention(GENERAL, team.slack.ALICE, "second")
            await asyncio.sleep(0.5)
            assert team.slack.unacked
        finally:
            postgres.start()
        await team.idle()
        assert len(team.slack.replies(GENERAL, ts)) == 1
        postgres.stop()
        try:
            await asyncio.wait_for(team.stop(), 30)  # Stopping doesn't wait for it.
        finally:
            postgres.start()


async def test_an_installation_moves_over_whole(team, postgres, model_folder):
    await team.start(TAGMATE_EMBEDDINGS=model_folder)
    await team.say("The heater in the lobby is broken, ref ERR-4012")
    await team.slack.delete(GENERAL, await team.say("never mind"))
    await team.ask("memory add Deploys are on Tuesdays")
    thread = (await team.ask("hello")).thread
    await team.app.services.search.finish()
    with postgres.database(migrated=False) as url:
        status, _, said = await team.cli("migrate", "--to", url)
        assert status == 1 and "already serving" in said
        await team.stop()
        async with open_hub(load_settings(environ=team.env)):
            assert "coding session" in (await team.cli("migrate", "--to", url))[2]
        for expected, words in ((0, "read back the same"), (1, "already holds")):
            status, _, said = await team.cli("migrate", "--to", url)
            assert status == expected and words in said, said
        (team.data_dir / "tagmate.db").unlink()
        await team.start(DATABASE_URL=url)
        team.model.script = [Reply(calls=[("search_channel_history", {"query": "err4012"})])]
        await team.say("and which one was it?", thread=thread)
        assert "Tuesdays" in team.prompt and "lobby" in team.results[0]
        found = await team.app.services.search.find(1, "radiator failure", patient=True)
        assert "heater" in found[0].text and found[0].similarity > 0.1
        assert (await team.cli("audit", "verify"))[0] == 0
        await team.stop()


async def test_a_server_answers_through_a_newer_ones_migration(team, postgres, monkeypatch):
    def add_columns(connection, schema):
        for table in ("runs", "messages", "outbox", "channels", "conversations", "usage"):
            connection.exec_driver_sql(f"ALTER TABLE {table} ADD COLUMN newer text")
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")

    with postgres.database() as url:
        await team.start(DATABASE_URL=url)
        await team.ask("before")
        monkeypatch.setattr(store, "revisions", lambda: [*revisions(), "9999"])
        monkeypatch.setattr(store, "upgrade", add_columns)
        with monkeypatch.context() as patch, psycopg.connect(url) as backup:
            patch.setattr(store, "FROZEN_SECONDS", 1)
            backup.execute("SELECT 1 FROM tagmate.outbox")
            with pytest.raises(StoreError, match=r"unchanged.*backup"):
                await asyncio.to_thread(migrate, url)
        await asyncio.to_thread(migrate, url)
        assert (await team.ask("after")).text == "Done."
        await team.stop()
