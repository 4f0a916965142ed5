"""`PostgresStore` and `AsyncPostgresStore`.

The server is asked how it would keep, filter and sort what an overlay holds, since its JSON and
its collations differ from Python's.
"""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from langgraph.store.postgres import AsyncPostgresStore, PostgresStore
from psycopg.types.json import Jsonb

from graphdbg.core.engines.langgraph.savers.postgres import STORES
from graphdbg.core.engines.langgraph.savers.postgres_addresses import address_of
from graphdbg.core.engines.langgraph.stores.database import DatabaseStore
from graphdbg.core.engines.langgraph.stores.plain import Runner, dot
from graphdbg.core.stores.access import Address, Namespace, Steps
from graphdbg.core.stores.names import facts_of, name_of

# The table is found as the store's SQL finds it, so this follows `search_path` however it was set.
_WHICH_TABLE = """SELECT pg_postmaster_start_time() AS server, current_database()::text AS database,
    'store'::regclass::oid::bigint AS table, current_setting('search_path') AS path"""
_AS_STORED = "SELECT %s::jsonb AS value, now()"
_MATCHING = "SELECT n FROM jsonb_array_elements(%s::jsonb) WITH ORDINALITY AS items (value, n)"
_SORTED = "SELECT prefix FROM jsonb_array_elements_text(%s::jsonb) AS prefix ORDER BY prefix"
_EXPIRED = "SELECT prefix, key, ttl_minutes FROM store WHERE expires_at < now()"


class PostgresServerStore(DatabaseStore):
    keeps_created = True

    def __init__(self, store: Any, runner: Runner, is_async: bool, is_protected: bool) -> None:
        super().__init__(store, runner, is_async)
        self._is_protected, self._facts = is_protected, facts_of(store)
        self.hides_expired = bool((store.ttl_config or {}).get("omit_expired"))

    def name(self) -> Steps[str]:
        if not self._is_protected:  # Recording asks the database nothing.
            return name_of(self.store, "PostgresStore", self._facts.get("address"))
        if "table" not in self._facts or not self._needs_reopening():
            (row,) = yield self._rows(_WHICH_TABLE)
            self._facts.update(path=row.pop("path"), table=tuple(row.values()))
            STORES[self._facts["table"]] = self
        return name_of(self.store, "PostgresStore", self._facts["table"])

    def as_stored(self, value: Any) -> Steps[tuple[Any, datetime]]:
        (row,) = yield self._rows(_AS_STORED, Jsonb(dict(value)))
        return row["value"], row["now"]

    def matching(self, items: Sequence[Any], filter: Any) -> Steps[list[Any]]:
        tests, parameters = [], []
        for key, wanted in filter.items():
            for operator, operand in (wanted if type(wanted) is dict else {"$eq": wanted}).items():
                test, own = self.store._get_filter_condition(key, operator, operand)
                tests.append(test)
                parameters += own
        query = f"{_MATCHING} WHERE {' AND '.join(tests) or 'true'} ORDER BY n"
        rows = yield self._rows(query, Jsonb([item.value for item in items]), *parameters)
        return [items[row["n"] - 1] for row in rows]

    def similarity(self, query: Any, vector: Any) -> float:
        match self.store.index_config.get("distance_type"):
            case "l2":
                return -math.dist(query, vector)
            case "inner_product":
                return dot(query, vector)
        return super().similarity(query, vector)

    def sorted_namespaces(self, namespaces: set[Namespace]) -> Steps[list[Namespace]]:
        rows = yield self._rows(_SORTED, json.dumps([".".join(each) for each in namespaces]))
        return [tuple(row["prefix"].split(".")) for row in rows]

    def expired(self) -> Steps[list[tuple[Address, float]]]:
        rows = yield self._rows(_EXPIRED)
        return [((tuple(r["prefix"].split(".")), r["key"]), r["ttl_minutes"] or 0) for r in rows]

    def _rows(self, query: str, *parameters: Any) -> Any:
        def fetch(store: Any) -> Any:
            with store._cursor() as cursor:
                return cursor.execute(query, parameters or None).fetchall()

        async def fetch_async(store: Any) -> Any:
            async with store._cursor() as cursor:
                return await (await cursor.execute(query, parameters or None)).fetchall()

        return self._connected(fetch_async if self._is_async else fetch)

    def _needs_reopening(self) -> bool:
        return "address" in self._facts and super()._needs_reopening()

    def _is_closed(self) -> bool:
        return bool(self.store.conn.closed)

    def _reopened(self) -> Any:
        cls = AsyncPostgresStore if self._is_async else PostgresStore
        return cls.from_conn_string(address_of(self.store), **self._settings())
