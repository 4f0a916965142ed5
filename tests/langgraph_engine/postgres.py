"""A throwaway database, with a role that may only read it."""

import os
import secrets
from typing import NamedTuple
from urllib.parse import urlsplit

import pytest

VARIABLE = "GRAPHDBG_TEST_POSTGRES"


class Database(NamedTuple):
    """LangGraph's tables are set up in it."""

    admin_url: str
    reader_url: str
    password: str
    """The reader's."""


@pytest.fixture
def postgres():
    server = os.environ.get(VARIABLE)
    if not server:
        pytest.skip(f"no PostgreSQL server: set {VARIABLE} to an admin URL")
    import psycopg
    from langgraph.checkpoint.postgres import PostgresSaver

    name, password = f"graphdbg_{secrets.token_hex(6)}", secrets.token_hex(12)
    admin = urlsplit(server)._replace(path=f"/{name}")
    reader = admin._replace(netloc=f"{name}:{password}@{admin.netloc.rpartition('@')[2]}")
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE ROLE {name} LOGIN PASSWORD '{password}'")
        connection.execute(f"CREATE DATABASE {name}")
        try:
            with PostgresSaver.from_conn_string(admin.geturl()) as saver:
                saver.setup()
                saver.conn.execute(f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {name}")
            yield Database(admin.geturl(), reader.geturl(), password)
        finally:
            connection.execute(f"DROP DATABASE {name} WITH (FORCE)")
            connection.execute(f"DROP ROLE {name}")
