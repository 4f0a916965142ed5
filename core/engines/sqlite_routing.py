"""Where a program's own SQL goes, on a SQLite connection that is not its saver's.

Such a connection stays real, but for the tables of a saver or a store. A statement is rewritten to
find those in the session's copy of the file, which is attached to the connection for that.
"""

from __future__ import annotations

import re
import sqlite3
from pathlib import Path
from typing import Any

from graphdbg.core.engines.file_copies import SqliteCopies

COPY = "graphdbg_copy"
_LAYOUTS = {
    ("checkpoints", "checkpoint_ns"): ("checkpoints", "writes"),
    ("store", "prefix"): ("store", "store_vectors"),
    ("blobs", "owner"): ("threads", "checkpoints", "tasks", "blobs"),
}
"""The tables of each kind of saver or store, by a table and a column that tell it."""
_NAMES = "|".join(sorted({name for names in _LAYOUTS.values() for name in names}))
_MENTIONED = re.compile(rf"\b(?:{_NAMES})\b", re.I)
_USED = re.compile(
    rf"""'[^']*' | (?P<before>\b(?:from|join|into|update|table|exists)\b|,)\s*
    (?:main\.)?["`\[]?\b(?P<table>{_NAMES}|sqlite_master|sqlite_schema)\b["`\]]?(?!\.)""",
    re.I | re.X,
)
_IN_FROM = re.compile(r"\bfrom\s+(?:(?!\b(?:where|by|returning|select)\b)[^()])*$", re.I)


def mentions_saved_tables(statement: str) -> bool:
    return bool(_MENTIONED.search(statement))


def reroute(
    connection: sqlite3.Connection, statement: str, parameters: Any, copies: SqliteCopies
) -> str:
    """The statement to run in place of one that `mentions_saved_tables`."""
    files = {name: file for _, name, file in _rows(connection, "PRAGMA database_list")}
    if not files["main"]:
        return statement
    file = Path(files["main"])
    if not (copies.is_wanted(file) or _saved_tables(connection, "main")):
        return statement
    copy = copies.of(file)
    if COPY not in files:
        _rows(connection, f"ATTACH ? AS {COPY}", str(copy.path))
    tables = _saved_tables(connection, COPY)
    if tables.isdisjoint(name.lower() for name in _MENTIONED.findall(statement)):
        return statement
    # A write would lock the copy against later filling, for as long as the program's transaction.
    is_read = statement.lstrip().lower().startswith("select")
    copy.fill_for(None, statement if is_read else "SELECT", parameters)

    def moved(use: re.Match[str]) -> str:
        table = (use["table"] or "").lower()
        if table not in tables and not table.startswith("sqlite_"):
            return use[0]
        if use["before"] == "," and not _IN_FROM.search(statement, 0, use.start()):
            return use[0]  # A column of that name.
        return f"{use['before']} {COPY}.{table}"

    return _USED.sub(moved, statement)


def _saved_tables(connection: sqlite3.Connection, schema: str) -> set[str]:
    query = "SELECT 1 FROM pragma_table_info(?, ?) WHERE name = ?"
    return {
        name
        for (table, column), names in _LAYOUTS.items()
        if _rows(connection, query, table, schema, column)
        for name in names
    }


def _rows(connection: sqlite3.Connection, query: str, *parameters: str) -> list[Any]:
    """Text as `str`, whatever factories the program has set."""
    rows = sqlite3.Cursor(connection).execute(query, parameters).fetchall()
    return [[each.decode() if type(each) is bytes else each for each in row] for row in rows]
