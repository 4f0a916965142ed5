"""Random scripts print the same alone and debugged, and debugging leaves the database as it was."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from driving import run
from runtime.databases import new_schema, sql  # noqa: F401

SCRIPT = Path(__file__).with_name("random_calls.py")
SEEDS = range(int(os.environ.get("GRAPHDBG_TEST_SEEDS", "1")))
"""Each is one script for each kind of saver. Set it higher to search further."""
ON_NATIVE = """from graphdbg.core.engines.aliases import install_aliases
import runpy, sys
install_aliases()
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")"""


def alone(engine, *words):
    python = [sys.executable, *(["-c", ON_NATIVE] if engine == "native" else [])]
    subprocess.run([*python, SCRIPT, *words], check=True, timeout=100)


def compare(engine, folder, kinds, new_database, contents):
    def arguments():
        return [word for k in kinds for seed in SEEDS for word in (k, f"{k}{seed}", new_database())]

    plain, debugged = arguments(), arguments()
    expected, found = folder / "alone.txt", folder / "debugged.txt"
    alone(engine, "fill", expected, *plain, *debugged)
    before = contents(debugged[2::3])
    alone(engine, "use", expected, *plain)
    outcome = run(SCRIPT, flags=["--engine", engine, "--", "use", found, *debugged])
    assert found.read_text().splitlines() == expected.read_text().splitlines(), outcome.err
    assert expected.read_text().count(" turn ([('log', [") > len(kinds)
    assert contents(debugged[2::3]) == before


@pytest.mark.slow
def test_in_memory_and_in_files(engine, tmp_path):
    kinds = ["memory", "sqlite", "async-sqlite", *["file"] * (engine == "langgraph")]
    paths = (str(tmp_path / f"{number:03}.db") for number in range(1000))

    def contents(databases):
        files = [file for path in databases for file in tmp_path.glob(f"{Path(path).name}*")]
        return {file.name: file.read_bytes() for file in files}

    compare(engine, tmp_path, kinds, lambda: next(paths), contents)


@pytest.mark.slow
def test_in_postgresql(engine, tmp_path, new_schema):  # noqa: F811
    def contents(urls):
        tables = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema() ORDER BY 1"
        return [
            sql(url, f"SELECT whole::text FROM {table} AS whole ORDER BY 1")
            for url in urls
            for (table,) in sql(url, tables)
        ]

    compare(engine, tmp_path, ["postgres", "async-postgres"], new_schema, contents)
