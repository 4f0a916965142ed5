"""One way to run a statement on any of psycopg's connections and pools, sync or async."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import threading
from collections.abc import Sequence
from typing import Any

from graphdbg.core.runtime.errors import CheckpointError
from graphdbg.core.runtime.execution.drivers import complete

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
    from psycopg.pq import TransactionStatus
    from psycopg.rows import tuple_row
except ImportError as error:
    raise ImportError(
        "`PostgresSaver` needs psycopg 3. Install graphdbg with its extra `psycopg`, or run "
        "`pip install 'psycopg[binary]'`."
    ) from error

# Without these, a server that vanishes is waited for until the system gives up, for hours.
_PATIENCE = {
    "connect_timeout": 10,
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 3,
    "tcp_user_timeout": 60_000,
}


class Connection:
    """The program's connection or pool. Every call blocks, and ends any transaction it began."""

    def __init__(self, given: Any) -> None:
        self.given = given
        self._is_pool = hasattr(given, "getconn")
        if not (self._is_pool or isinstance(given, psycopg.Connection | psycopg.AsyncConnection)):
            raise TypeError(
                f"A {type(given).__name__} is not a psycopg 3 connection or pool. For a URL, use "
                "`with PostgresSaver.from_conn_string(url) as saver`."
            )
        self._lock = contextlib.nullcontext() if self._is_pool else threading.Lock()
        self._loop = None
        if inspect.iscoroutinefunction(given.close):
            if (loop := _running_loop()) is None:
                raise RuntimeError("Make a saver for an async connection inside its event loop.")
            self._loop = loop

    def run(self, sql: str, parameters: Sequence[object] = (), *, writes: bool) -> list[Any]:
        """The rows of a statement. Several statements with no parameters are one transaction."""
        if self._loop and (self._loop is _running_loop() or not self._loop.is_running()):
            raise CheckpointError(
                "The saver has an async connection, which works only while its event loop is free "
                "to run. Use the async methods, such as `ainvoke` and `aget_state`."
            )
        try:
            with self._lock:
                work = self._run(sql, parameters, writes)
                if self._loop:
                    return asyncio.run_coroutine_threadsafe(work, self._loop).result()
                return complete(work)
        except psycopg.Error as error:
            raise _unusable(error) from error

    async def _run(self, sql: str, parameters: Sequence[object], writes: bool) -> list[Any]:
        if not self._is_pool:
            return await _execute(self.given, sql, parameters, writes)
        borrowed = await _result(self.given.getconn())
        try:
            return await _execute(borrowed, sql, parameters, writes)
        finally:
            await _result(self.given.putconn(borrowed))


class OwnConnection(Connection):
    """A connection made from a URL. After the server has gone away, the next call reconnects."""

    def __init__(self, url: str) -> None:
        try:
            self._settings: dict[str, Any] = _PATIENCE | conninfo_to_dict(url)
        except psycopg.Error:
            # libpq's message quotes the text, which may hold a password.
            raise CheckpointError(
                "The connection string cannot be read. Write it as "
                "postgresql://user:password@host:5432/database, with special characters %-encoded."
            ) from None
        try:
            super().__init__(self._connect())
        except psycopg.Error as error:
            raise _unusable(error) from error

    def close(self) -> None:
        self.given.close()
        self._settings.clear()

    def _connect(self) -> psycopg.Connection[Any]:
        return psycopg.connect(autocommit=True, **self._settings)

    async def _run(self, sql: str, parameters: Sequence[object], writes: bool) -> list[Any]:
        if self.given.closed and self._settings:
            self.given = self._connect()
        return await super()._run(sql, parameters, writes)


async def _execute(
    connection: Any, sql: str, parameters: Sequence[object], writes: bool
) -> list[Any]:
    in_transaction = connection.pgconn.transaction_status != TransactionStatus.IDLE
    if in_transaction and writes:
        # A step left in the program's transaction would be lost with it.
        await _result(connection.commit())
        in_transaction = False
    # Not `connection.cursor()`, which has the program's choice of rows and placeholders.
    kind = psycopg.Cursor if isinstance(connection, psycopg.Connection) else psycopg.AsyncCursor
    cursor = kind(connection, row_factory=tuple_row)
    must_end = not (in_transaction or connection.autocommit)
    try:
        if parameters:
            await _result(cursor.execute(sql, parameters, binary=True))
        else:
            await _result(cursor.execute(sql, prepare=False))
        rows: list[Any] = await _result(cursor.fetchall()) if cursor.rownumber is not None else []
    except BaseException:
        if must_end and not connection.closed:
            await _result(connection.rollback())
        raise
    if must_end:
        await _result(connection.commit())
    return rows


async def _result(outcome: Any) -> Any:
    """What a method gives, whether it is of psycopg's sync classes or of its async ones."""
    return await outcome if inspect.iscoroutine(outcome) else outcome


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def _unusable(error: psycopg.Error) -> CheckpointError:
    cause = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
    message = f"The PostgreSQL database cannot be used: {cause}."
    if isinstance(error, psycopg.OperationalError):
        message += " The steps that were saved are safe, and `invoke(None, thread)` resumes them."
    return CheckpointError(message)
