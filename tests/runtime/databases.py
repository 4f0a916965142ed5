"""Empty databases for the savers: a SQLite file, or a schema on the PostgreSQL test server."""

import os
import uuid
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from graphdbg.core import PostgresSaver, SqliteSaver

VARIABLE = "GRAPHDBG_TEST_POSTGRES"


@pytest.fixture
def new_schema():
    """A function that gives the connection string of a new schema."""
    if not (server := os.environ.get(VARIABLE)):
        pytest.skip(f"no PostgreSQL server: set {VARIABLE} to an admin URL")
    schemas = []

    def make():
        schemas.append(name := f"runtime_{uuid.uuid4().hex}")
        sql(server, f"CREATE SCHEMA {name}")
        return make_conninfo(server, options=f"-csearch_path={name}", application_name=name)

    yield make
    for name in schemas:
        sql(server, f"DROP SCHEMA {name} CASCADE")


@pytest.fixture
def url(new_schema):
    return new_schema()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "threads.sqlite"


@pytest.fixture(params=["path", "url"], ids=["sqlite", "postgres"])
def database(request):
    return request.getfixturevalue(request.param)


def opened(database):
    saver = SqliteSaver if isinstance(database, Path) else PostgresSaver
    return saver.from_conn_string(database)


def sql(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def size_of(database):
    if isinstance(database, Path):
        return database.stat().st_size
    [(size,)] = sql(
        database,
        """SELECT sum(pg_total_relation_size(oid)) FROM pg_class WHERE relkind = 'r'
        AND relnamespace = current_schema()::regnamespace""",
    )
    return size


def bytes_of_values(database):
    """Without the room that pages and indexes take."""
    if not isinstance(database, Path):
        return sql(database, "SELECT sum(length(data)) FROM graphdbg_values")[0][0]
    with opened(database) as saver:
        return saver.conn.execute("SELECT sum(length(data)) FROM blobs").fetchone()[0]
