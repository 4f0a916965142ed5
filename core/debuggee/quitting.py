"""End the program as Ctrl-C would, so that its `finally` blocks run and its files are closed."""

from __future__ import annotations

import _thread
import signal
import threading
from typing import TYPE_CHECKING

from graphdbg.core.debuggee import event_loops
from graphdbg.core.tap import Restart

if TYPE_CHECKING:
    from graphdbg.core.debuggee.host import Host


class Quit(Restart, KeyboardInterrupt):
    """To an engine it unwinds every call, and to the program it is Ctrl-C."""

    def __init__(self) -> None:
        super().__init__(None)


def expect_interrupts() -> None:
    """A process that was started in the background ignores SIGINT, and so would its children."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def unwind(host: Host) -> None:
    """Threads that wait for the debugger raise `Quit`. A busy main thread gets the signal."""
    main, handler = threading.main_thread().ident or 0, signal.getsignal(signal.SIGINT)
    # asyncio's handler would cancel the very cleanup that `Quit` sets off.
    is_usual = handler is signal.default_int_handler or "_on_sigint" in repr(handler)
    is_blocked = main in host.runner.blocked
    report = threading.excepthook
    threading.excepthook = lambda raised: None if raised.exc_type is Quit else report(raised)
    event_loops.overlook_restarts()
    host.script_state.is_quitting = True
    if not (is_blocked and is_usual):
        if hasattr(signal, "pthread_kill"):
            signal.pthread_kill(main, signal.SIGINT)
        else:
            _thread.interrupt_main()
    with host.log.lock:
        for gate in host.gates:
            gate.abandon(scripts_too=True)
            gate.clock.start()
