import os
import uuid

import pytest


@pytest.fixture
def database():
    """The URL of an empty database on a PostgreSQL server."""
    psycopg = pytest.importorskip("psycopg")
    if not (url := os.environ.get("GRAPHDBG_TEST_POSTGRES")):
        pytest.skip("GRAPHDBG_TEST_POSTGRES is not set")
    name = f"stores_{uuid.uuid4().hex}"
    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        yield psycopg.conninfo.make_conninfo(url, dbname=name)
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
