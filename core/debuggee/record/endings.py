"""The ways in which a recorded process can end, each of which must wait for its last runs."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _thread
import atexit
import contextlib
import functools
import os
import signal
import sys
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

from graphdbg.core import system

_set_handler, _get_handler = _signal.signal, _signal.getsignal
"""As they are before `Endings` hides its handler from the program."""


class Endings:
    """Calls `flush` before the process exits, or dies of a SIGTERM that it has no handler for."""

    def __init__(self, flush: Callable[[], None]) -> None:
        self._flush = flush
        self._wakeups: tuple[int, int] | None = None
        """In a worker, the pipe to which Python writes the number of each signal."""
        atexit.register(flush)
        for name in "_exit", "execv", "execve":
            self._flush_before(os, name)
        # Uvicorn's workers end so, with their own handlers gone.
        self._flush_before(signal, "raise_signal")
        self._hide_handler()
        self._handle_sigterm()

    def run_ended(self) -> None:
        """A pool may terminate its worker as soon as that has answered."""
        if (worker := _worker()) and not self._guard_worker() and worker.daemon:
            self._flush()

    def forked(self) -> None:
        """The child may be a worker, which must have no handler until `_guard_worker` gives one."""
        if self._has_handler and "multiprocessing.pool" in sys.modules:
            _set_handler(signal.SIGTERM, _signal.SIG_DFL)
        if self._wakeups:
            if (other := signal.set_wakeup_fd(-1)) != self._wakeups[1]:
                signal.set_wakeup_fd(other)
            self._wakeups = None

    @property
    def _has_handler(self) -> bool:
        return bool(_get_handler(signal.SIGTERM) == self._die_after_flush)

    def _handle_sigterm(self) -> None:
        """Stand in for the default action. A worker must be guarded first."""
        is_worker = "--multiprocessing-fork" in sys.orig_argv or _worker() is not None
        is_default = _get_handler(signal.SIGTERM) == _signal.SIG_DFL
        if is_default and _is_main_thread() and (self._wakeups or not is_worker):
            _set_handler(signal.SIGTERM, self._die_after_flush)

    def _hide_handler(self) -> None:
        """A program may test for the default action, chain to it, or put it back."""

        def shown(handler: object) -> object:
            return _signal.SIG_DFL if handler == self._die_after_flush else handler

        def set_handler(number: int, handler: object) -> object:
            earlier = _set_handler(number, handler)
            if number == signal.SIGTERM:
                self._handle_sigterm()
            return shown(earlier)

        # `signal` looks these up at each call, so names imported from it earlier are covered too.
        _signal.signal, _signal.getsignal = set_handler, lambda number: shown(_get_handler(number))

    def _guard_worker(self) -> bool:
        """Returns whether SIGTERM will now wait for a flush.

        A handler in Python is not enough here. It misses a signal that comes just before a wait
        for a lock, or during a long call in C, and the pool would then wait for ever. So a thread
        hears of the signal too.
        """
        is_ours = signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
        if is_ours and not (self._wakeups or system.WINDOWS) and _is_main_thread():
            reader, writer = os.pipe()
            os.set_blocking(writer, False)
            if (other := signal.set_wakeup_fd(writer)) != -1:
                signal.set_wakeup_fd(other)
                os.close(reader)
                os.close(writer)
                return False
            self._wakeups = reader, writer
            _thread.start_new_thread(self._await_sigterm, (reader,))
            self._handle_sigterm()
        return bool(self._wakeups) and self._has_handler

    def _await_sigterm(self, reader: int) -> None:
        with contextlib.suppress(OSError):
            while numbers := os.read(reader, 64):
                if signal.SIGTERM in numbers and self._has_handler:
                    import ctypes

                    self._flush()
                    # `signal.signal` works only in the main thread.
                    ctypes.pythonapi.PyOS_setsig(int(signal.SIGTERM), None)
                    os.kill(os.getpid(), signal.SIGTERM)

    def _die_after_flush(self, number: int, _: object) -> None:
        _set_handler(number, _signal.SIG_DFL)
        self._flush()
        os.kill(os.getpid(), number)

    def _flush_before(self, module: ModuleType, name: str) -> None:
        plain = getattr(module, name)

        @functools.wraps(plain)
        def after_flush(*arguments: Any, **named: Any) -> None:
            try:
                self._flush()
            finally:
                plain(*arguments, **named)

        after_flush.__module__ = module.__name__  # Pickle finds a function by its names.
        setattr(module, name, after_flush)


def _worker() -> Any:
    """This process, if `multiprocessing` started it."""
    module = sys.modules.get("multiprocessing.process")
    return module.current_process() if module and module.parent_process() else None


def _is_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident
