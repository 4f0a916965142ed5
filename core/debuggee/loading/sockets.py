"""Notice that the program is a server: it listens on a port, and its main thread serves that."""

from __future__ import annotations

import contextlib
import socket
import threading
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

from graphdbg.core.clock import running_loop
from graphdbg.core.debuggee.stacks import top_frames

_LOOK_SECONDS, _LOOKS = 0.02, 250
"""How often, and how many times, a bound socket is looked at for whether it is being served."""


class _BoundSocket(NamedTuple):
    descriptor: int
    address: Any
    on_main_loop: bool


class ServerWatch:
    """Follows the sockets that the program binds.

    A mock or a metrics endpoint in a thread of its own does not make a script a server.
    """

    def __init__(
        self, before_bind: Callable[[], None], on_serving: Callable[[tuple[str, ...]], None]
    ) -> None:
        """`before_bind` is called before the main thread takes a fixed port, and may block."""
        self._before_bind, self._on_serving = before_bind, on_serving
        self._bound: list[_BoundSocket] = []
        self._announced: tuple[str, ...] = ()
        self._lock = threading.Lock()

    @property
    def has_port(self) -> bool:
        return any(_is_listening(each) is not None for each in list(self._bound))

    def install(self) -> None:
        plain = socket.socket.bind

        def bind(bound: socket.socket, address: Any) -> None:
            is_main = threading.current_thread() is threading.main_thread()
            if bound.type != socket.SOCK_STREAM or not is_main:
                return plain(bound, address)
            if not isinstance(address, tuple) or address[1:2] != (0,):
                self._before_bind()
            plain(bound, address)
            # uvloop listens in C, so what follows the bind can only be watched for.
            entry = _BoundSocket(bound.fileno(), bound.getsockname(), running_loop() is not None)
            self._bound.append(entry)
            threading.Thread(target=self._look, args=[entry], name="graphdbg", daemon=True).start()
            return None

        socket.socket.bind = bind  # type: ignore[method-assign,assignment]

    def addresses(self) -> tuple[str, ...]:
        """Where the program is serving now."""
        if not self._bound:
            return ()
        with self._lock:
            states = {each: _is_listening(each) for each in list(self._bound)}
            for gone in (each for each, state in states.items() if state is None):
                self._bound.remove(gone)
            served = [
                each
                for each, is_listening in states.items()
                if is_listening and (each.on_main_loop or _main_serves_for_ever())
            ]
            addresses = tuple(_address_text(each.address) for each in served)
            is_news, self._announced = addresses != self._announced, addresses
        if is_news:
            self._on_serving(addresses)
        return addresses

    def _look(self, entry: _BoundSocket) -> None:
        pause = threading.Event()  # Programs mock `time.sleep`.
        for _ in range(_LOOKS):
            pause.wait(_LOOK_SECONDS)
            if self.addresses() or entry not in self._bound:
                return


def _is_listening(bound: _BoundSocket) -> bool | None:
    """None once it has been closed."""
    with contextlib.suppress(OSError):
        view = socket.socket(fileno=bound.descriptor)
        try:
            if view.getsockname() == bound.address:
                return bool(view.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN))
        finally:
            view.detach()
    return None


def _main_serves_for_ever() -> bool:
    frame = top_frames().get(threading.main_thread().ident or 0)
    frames = traceback.walk_stack(frame) if frame else ()
    return any(each.f_code.co_name == "serve_forever" for each, _ in frames)


def _address_text(address: Any) -> str:
    if not isinstance(address, tuple):
        return str(address)
    host, port = address[:2]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
