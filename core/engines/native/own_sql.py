"""A program's own SQL on the tables of one of the runtime's savers."""

from __future__ import annotations

import functools
import re
import sys
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from itertools import islice
from typing import Any

from graphdbg.core.engines.class_hooks import replace
from graphdbg.core.engines.interface import EngineError

_TABLE = re.compile(r"\b(?:from|join|into|update|table|truncate)\s+\S*?(graphdbg_\w+)", re.I)
_CHANGES = re.compile(r"\b(insert|update|delete|merge|truncate|drop|alter)\b", re.I)


def guard_postgres(
    applies: Callable[[], bool], has_written: Callable[[], bool], undo: ExitStack
) -> None:
    """Refuse a statement that would change the tables, or read them without the session's rows."""
    import psycopg

    from graphdbg.core.runtime.checkpoints import postgres_connections

    def is_savers_own() -> bool:
        frames = islice(traceback.walk_stack(sys._getframe()), 8)
        return any(frame.f_globals is vars(postgres_connections) for frame, _ in frames)

    def guarded(plain: Any) -> Any:
        @functools.wraps(plain)
        def execute(cursor: Any, query: Any, *args: Any, **kwargs: Any) -> Any:
            text = query.as_string(cursor) if hasattr(query, "as_string") else str(query)
            table = _TABLE.search(text)
            is_wrong = table and (_CHANGES.search(text) or has_written())
            if table and is_wrong and applies() and not is_savers_own():
                raise EngineError(
                    f"SQL on `{table[1]}` would reach the real database, where this session saves"
                    " nothing. Nothing was changed. Use the saver's methods, or `graphdbg record`."
                )
            return plain(cursor, query, *args, **kwargs)

        return execute

    for cls in psycopg.Cursor, psycopg.AsyncCursor:
        for name in "execute", "executemany":
            replace(cls, name, guarded(vars(cls)[name]), undo)
