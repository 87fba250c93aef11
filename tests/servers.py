"""Real servers for tests, on loopback. Their programs are looked for on PATH."""

import contextlib
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest


def free_port():
    """Below the range that the kernel hands out, so that no connection takes it before its use."""
    while True:
        port = 10_000 + secrets.randbelow(22_000)
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def missing(reason):
    """CI installs every server, so there a skip would hide a fault."""
    (pytest.fail if os.environ.get("TAGMATE_TEST_EVERYTHING") else pytest.skip)(reason)


def postgres_rows(url, sql, args=()):
    """`sql` is written as for SQLite."""
    import psycopg
    from psycopg.rows import dict_row

    options = {"autocommit": True, "options": "-c search_path=tagmate", "row_factory": dict_row}
    with psycopg.connect(url, **options) as connection:
        cursor = connection.execute(sql.replace("%", "%%").replace("?", "%s"), args)
        return cursor.fetchall() if cursor.description else []


class Postgres:
    MISSING = "PostgreSQL with pgvector is not installed, or its programs are not on PATH."

    def __init__(self, durable=False):
        self.port, self.folder = free_port(), Path(tempfile.mkdtemp(prefix="tagmate-pg-"))
        self._user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        self._options = f"-p {self.port} -h 127.0.0.1 -k '' -c fsync={'on' if durable else 'off'}"
        self._has_template = False

    @staticmethod
    def available():
        if not all(map(shutil.which, ("initdb", "pg_ctl", "pg_config"))):
            return False
        shared = subprocess.check_output(("pg_config", "--sharedir"), text=True).strip()
        return Path(shared, "extension", "vector.control").exists()

    def __enter__(self):
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.start()
        return self

    def __exit__(self, *_):
        with contextlib.suppress(subprocess.CalledProcessError):
            self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        self._run("pg_ctl", "start", "-w", "-l", self.folder / "log", "-o", self._options)

    def stop(self):
        """As a crash would."""
        self._run("pg_ctl", "stop", "-w", "-m", "immediate")

    @property
    def pid(self):
        return int((self.folder / "data" / "postmaster.pid").read_text().split()[0])

    def url(self, name="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{name}"

    def execute(self, sql):
        postgres_rows(self.url(), sql)

    @contextlib.contextmanager
    def database(self, migrated=True):
        """The URL of a new database. Copying a migrated one is much quicker than migrating."""
        from tagmate.store.migrate import migrate

        if migrated and not self._has_template:
            self.execute("CREATE DATABASE migrated")
            migrate(self.url("migrated"))
            self._has_template = True
        name, template = f"test_{secrets.token_hex(6)}", "migrated" if migrated else "template1"
        self.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        try:
            yield self.url(name)
        finally:
            self.execute(f"DROP DATABASE {name} WITH (FORCE)")

    def _run(self, *command):
        subprocess.run(
            (*command, "-D", self.folder / "data"),
            user=self._user,
            cwd=self.folder,
            check=True,
            stdout=subprocess.DEVNULL,
        )


class Temporal:
    MISSING = "Temporal is not installed: `temporal` is not on PATH."

    def __init__(self):
        self.port, self.folder = free_port(), Path(tempfile.mkdtemp(prefix="tagmate-temporal-"))
        self.address = f"127.0.0.1:{self.port}"
        self.process = None

    @staticmethod
    def available():
        return bool(shutil.which("temporal"))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        where = "--ip", "127.0.0.1", "--port", str(self.port), "--db-filename", self.folder / "db"
        quick = "--sqlite-pragma", "journal_mode=WAL", "--sqlite-pragma", "synchronous=NORMAL"
        self.process = subprocess.Popen(
            ("temporal", "server", "start-dev", "--headless", *where, *quick),
            env={"PATH": os.environ["PATH"], "HOME": str(self.folder)},
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        assert self.process.stdout.readline(), "Temporal did not start."

    def stop(self):
        """As a crash would."""
        self.process.kill()
        self.process.communicate()
