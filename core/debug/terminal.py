"""The terminal on which a program reads single keys, as prompt_toolkit and questionary do.

The screen needs the user's terminal, so there the program gets a pseudo-terminal, which is joined
to the real one only while it asks. With no screen it gets the real one. Both are POSIX only.
"""

from __future__ import annotations

import contextlib
import os
import select
import termios
import time
import tty
from collections.abc import Callable
from typing import Any

_TICK_SECONDS = 0.03
_BETWEEN_QUESTIONS = 0.5
"""How long to wait for a next question, so that keys meant for it are not taken for commands."""


class ProgramTerminal:
    """The debugger's side of it. `descriptor` is the side that the program is given."""

    def __init__(self, behind_screen: bool) -> None:
        self._modes: list[Any] | None = None
        self._master: int | None = None
        if behind_screen:
            self._master, self.descriptor = os.openpty()
        else:
            self.descriptor = os.open(os.ttyname(0), os.O_RDWR | os.O_NOCTTY)
        self._is_closed = False

    def remember_modes(self) -> None:
        """Call it before the program can change them, for `close` to put back."""
        with contextlib.suppress(termios.error):
            self._modes = termios.tcgetattr(0)

    def join(self, meanwhile: Callable[[], object]) -> None:
        """Pass keys and output between the two terminals until the program stops asking."""
        assert self._master is not None
        with contextlib.suppress(OSError, termios.error), contextlib.ExitStack() as undo:
            # A copy, since the program's end closes the other from the link's thread.
            undo.callback(os.close, master := os.dup(self._master))
            undo.callback(termios.tcsetattr, 0, termios.TCSADRAIN, termios.tcgetattr(0))
            tty.setraw(0, termios.TCSADRAIN)
            deadline = time.monotonic() + _BETWEEN_QUESTIONS
            while time.monotonic() < deadline and not self._is_closed:
                termios.tcsetwinsize(master, termios.tcgetwinsize(0))
                meanwhile()
                for source in select.select([0, master], [], [], _TICK_SECONDS)[0]:
                    if not (data := os.read(source, 4096)):
                        return
                    while data:
                        data = data[os.write(1 if source == master else master, data) :]
                if not termios.tcgetattr(master)[tty.LFLAG] & termios.ICANON:
                    deadline = time.monotonic() + _BETWEEN_QUESTIONS

    def close(self) -> None:
        self._is_closed = True
        if self._master is not None:
            os.close(self._master)
        elif self._modes:
            # A program that was killed at a prompt has left the real one as it had set it.
            with contextlib.suppress(OSError, termios.error):
                if termios.tcgetattr(0) != self._modes and os.tcgetpgrp(0) == os.getpgrp():
                    termios.tcsetattr(0, termios.TCSADRAIN, self._modes)
        os.close(self.descriptor)
