"""Where a program's own SQL goes, on a SQLite connection that is not its saver's.

Such a connection stays real, but for the tables of a saver or a store. A statement is rewritten to
find those in the session's copy of the file, which is attached to the connection for that.
"""

from __future__ import annotations

import re
import sqlite3
import zlib
from pathlib import Path
from typing import Any

from graphdbg.core.engines.file_copies import SqliteCopies, SqliteCopy

COPY = "graphdbg_copy"
_LAYOUTS = {
    ("checkpoints", "checkpoint_ns"): ("checkpoints", "writes"),
    ("store", "prefix"): ("store", "store_vectors"),
    ("blobs", "owner"): ("threads", "checkpoints", "tasks", "blobs"),
}
"""The tables of each kind of saver or store, by a table and a column that tell it."""
_NAMES = "|".join(sorted({name for names in _LAYOUTS.values() for name in names}))
_MENTIONED = re.compile(rf"\b(?:{_NAMES})\b", re.I)
_QUOTED = r"""'[^']*'|"[^"]*"|`[^`]*`|\[[^]]*]"""
_COMMENT = re.compile(rf"({_QUOTED})|--[^\n]*|/\*.*?(?:\*/|\Z)", re.S)
_USED = re.compile(
    rf"""{_QUOTED} | \bdistinct\s+from\b |
    (?P<before>\b(?:from|join|into|update(?:\s+or\s+\w+)?|table|exists)\b|,)\s*
    (?:["`\[]?(?P<schema>\w+)["`\]]?\s*\.\s*)? (?P<quote>['"`\[])?
    \b(?P<table>{_NAMES}|sqlite_master|sqlite_schema)\b (?(quote)['"`\]]) (?!\.)""",
    re.I | re.X,
)
_COLUMNS = "SELECT 1 FROM pragma_table_info(?, ?)"
_CREATING = re.compile(r"\b(?:create\s+(?:temp\w*\s+)?table|not\s+exists)$", re.I)
_IN_FROM = re.compile(r"\bfrom\s+(?:(?!\b(?:where|by|returning|select)\b)[^()])*$", re.I)


def mentions_saved_tables(statement: str) -> bool:
    return bool(_MENTIONED.search(statement))


def reroute(
    connection: sqlite3.Connection, statement: str, parameters: Any, copies: SqliteCopies
) -> str:
    """The statement to run in place of one that `mentions_saved_tables`."""
    files = {name: file for _, name, file in _rows(connection, "PRAGMA database_list")}
    for schema, file in files.items():
        if not file or schema.startswith(COPY):
            continue
        if copies.is_wanted(Path(file)) or _saved_tables(connection, schema):
            copy = copies.of(Path(file))
            name = f"{COPY}_{zlib.crc32(copy.path.as_uri().encode())}"
            if name not in files:
                _rows(connection, f"ATTACH ? AS {name}", str(copy.path))
            statement = _to_copy(connection, statement, parameters, schema, name, copy)
    return statement


def _to_copy(
    connection: sqlite3.Connection,
    statement: str,
    parameters: Any,
    schema: str,
    name: str,
    copy: SqliteCopy,
) -> str:
    """For one of the connection's databases, whose copy is attached as `name`."""
    tables = _saved_tables(connection, name)
    if tables.isdisjoint(each.lower() for each in _MENTIONED.findall(statement)):
        return statement
    statement = _COMMENT.sub(lambda found: found[1] or " ", statement)
    # A write would lock the copy against later filling, for as long as the program's transaction.
    is_read = statement.lstrip().lower().startswith("select")
    copy.fill_for(None, statement if is_read else "SELECT", parameters)

    def moved(use: re.Match[str]) -> str:
        table = (use["table"] or "").lower()
        if table not in tables and not table.startswith("sqlite_"):
            return use[0]
        # A bare name is the main database's, unless it means a table that only another has.
        is_new = _CREATING.search(statement, 0, use.end("before"))
        is_main = is_new or _rows(connection, _COLUMNS, table, "main")
        if (use["schema"] or ("main" if is_main else schema)).lower() != schema.lower():
            return use[0]
        if use["before"] == "," and not _IN_FROM.search(statement, 0, use.start()):
            return use[0]  # A column of that name.
        return f"{use['before']} {name}.{table}"

    return _USED.sub(moved, statement)


def _saved_tables(connection: sqlite3.Connection, schema: str) -> set[str]:
    return {
        name
        for (table, column), names in _LAYOUTS.items()
        if _rows(connection, f"{_COLUMNS} WHERE name = ?", table, schema, column)
        for name in names
    }


def _rows(connection: sqlite3.Connection, query: str, *parameters: str) -> list[Any]:
    """Text as `str`, whatever factories the program has set."""
    rows = sqlite3.Cursor(connection).execute(query, parameters).fetchall()
    return [[each.decode() if type(each) is bytes else each for each in row] for row in rows]
