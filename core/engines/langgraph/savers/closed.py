"""A fork's reads from a saver that the script has closed."""

from __future__ import annotations

import sqlite3
from contextvars import Context
from typing import Any

from graphdbg.core.engines.interface import EngineError
from graphdbg.core.engines.langgraph.savers import reading
from graphdbg.core.engines.sqlite_connections import original_file
from graphdbg.core.stores.names import facts_of

_PACKAGES = ("langgraph.checkpoint.sqlite", "langgraph.checkpoint.postgres")


def is_closed(saver: Any) -> bool:
    """Only a saver of LangGraph's, or a subclass, can be asked."""
    if not any(cls.__module__.startswith(_PACKAGES) for cls in type(saver).__mro__):
        return False
    if isinstance(connection := saver.conn, sqlite3.Connection):
        try:
            return connection.total_changes < 0
        except sqlite3.ProgrammingError:
            return True
    return bool(getattr(connection, "closed", not getattr(connection, "_running", True)))


def read(saver: Any, method: str, *args: Any, **kwargs: Any) -> Any:
    """Make one of its reads on a connection of graphdbg's own."""
    file, address = original_file(saver.conn), facts_of(saver).get("address")
    if not file and getattr(saver.conn, "_is_safe", False):  # In memory, it had no past.
        return [] if method == "list" else None
    if not ((file or address) and type(saver).__module__.startswith(_PACKAGES)):
        raise EngineError(
            f"This branch needs what the thread held before the session, and the script has closed"
            f" its `{type(saver).__name__}`. Fork while the script's call is stopped, or open the"
            " thread with --thread."
        )

    def read_anew() -> Any:
        if address:
            from graphdbg.core.engines.langgraph.savers.postgres_addresses import address_of

            opened = reading.open_postgres(address_of(saver), saver.serde)
        else:
            opened = reading.open_saver(saver)
        with opened as reader:
            found = getattr(getattr(reader, "saver", reader), method)(*args, **kwargs)
            return [*found] if method == "list" else found

    return Context().run(read_anew)  # Outside the fork, whose overlay is what asks.
