"""`SqliteStore` and `AsyncSqliteStore`."""

from __future__ import annotations

import inspect
import math
import os
import sqlite3
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from langgraph.store.sqlite import AsyncSqliteStore, SqliteStore, base

from graphdbg.core.engines.langgraph.stores.database import DatabaseStore
from graphdbg.core.engines.langgraph.stores.plain import Runner, filtered_by
from graphdbg.core.engines.sqlite_connections import original_file
from graphdbg.core.stores.access import Namespace, Steps, at_once
from graphdbg.core.stores.names import facts_of, name_of


def remember_file(store: Any) -> None:
    """Note which file a store was opened on, which a closed connection does not say."""
    connection, name = store.conn, ""
    if isinstance(connection, sqlite3.Connection):
        cursor = sqlite3.Connection.cursor(connection)
        cursor.row_factory = None
        name = cursor.execute("PRAGMA database_list").fetchall()[0][2]
    elif connector := getattr(connection, "_connector", None):
        # `aiosqlite` could only be asked from a coroutine.
        name = inspect.getclosurevars(connector).nonlocals.get("database", "")
    own = Path(os.fsdecode(name)).resolve()
    facts_of(store)["file"] = original_file(connection) or (own if own.is_file() else None)


class SqliteFileStore(DatabaseStore):
    """A store on a SQLite connection."""

    def __init__(self, store: Any, runner: Runner, is_async: bool, is_moved: bool) -> None:
        """`is_moved`: its connection is on the session's copy of its file, or has no file."""
        super().__init__(store, runner, is_async)
        self.persists = not is_moved
        self.refreshes_on_read = bool((store.ttl_config or {}).get("refresh_on_read"))

    @property
    def is_copy(self) -> bool:  # type: ignore[override]
        return not self.persists and self._file is not None

    def name(self) -> Steps[str]:
        data = self._file or (self.store.conn if self.persists else None)
        return at_once(name_of(self.store, "SqliteStore", data))

    def as_stored(self, value: Any) -> Steps[tuple[Any, datetime]]:
        now = datetime.now(UTC).replace(microsecond=0, tzinfo=None)
        json = vars(base)["orjson"]  # Which library that is depends on the release.
        return at_once((json.loads(json.dumps(dict(value))), now))

    def matching(self, items: Sequence[Any], filter: Any) -> Steps[list[Any]]:
        with SqliteStore.from_conn_string(":memory:") as scratch:
            return at_once(filtered_by(scratch, items, filter))

    def similarity(self, query: Any, vector: Any) -> float:
        match self.store.index_config.get("distance_type"):
            case "l2":
                return math.dist(query, vector)
            case "inner_product":  # So LangGraph has it.
                return -float(sum(abs(x - y) for x, y in zip(query, vector, strict=True)))
        return super().similarity(query, vector)

    def sorted_namespaces(self, namespaces: set[Namespace]) -> Steps[list[Namespace]]:
        return at_once(sorted(namespaces, key=".".join))

    @property
    def _file(self) -> Any:
        facts = facts_of(self.store)
        facts["file"] = facts.get("file") or original_file(self.store.conn)
        return facts["file"]

    def _indexed_fields(self, config: dict[str, Any]) -> list[str]:
        return super()._indexed_fields({"fields": config.get("text_fields")})

    def _needs_reopening(self) -> bool:
        return bool(self._file or not self.persists) and super()._needs_reopening()

    def _is_closed(self) -> bool:
        try:
            _ = self.store.conn.in_transaction
        except (sqlite3.ProgrammingError, ValueError):
            return True
        return False

    def _reopened(self) -> Any:
        # It is moved to the copy, if the store was.
        cls = AsyncSqliteStore if self._is_async else SqliteStore
        return cls.from_conn_string(str(self._file or ":memory:"), **self._settings())
