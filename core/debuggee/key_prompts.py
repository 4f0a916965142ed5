"""Prompts that read single keys from a terminal, as prompt_toolkit's and questionary's do.

Such a prompt starts by taking its terminal out of line mode, and ends by putting it back. In
between, what the program prints is the prompt's drawing, so it goes there and is not recorded.
POSIX only.
"""

from __future__ import annotations

import contextlib
import os
import termios
import threading
from collections.abc import Callable
from typing import Any

_LOCAL_MODES = 3
_REPLAY_SECONDS = 5
"""A prompt that has not ended by then has changed, and meets the end of the file."""


class KeyPrompts:
    """Notices when such a prompt opens and closes, and what was typed at it."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.is_open = False
        self._undo = contextlib.ExitStack()
        self._set_modes = termios.tcsetattr

    def watch(self, opening: Callable[[], bytes | None], typed: Callable[[bytes], object]) -> None:
        """`opening` returns once the user can see the prompt, or with the keys to answer it.

        `typed` is given the keys of each prompt that the user has answered.
        """

        def tcsetattr(file: Any, when: int, modes: list[Any], /) -> None:
            number = file if isinstance(file, int) else file.fileno()
            reads_keys = not modes[_LOCAL_MODES] & termios.ICANON
            if reads_keys == self.is_open or not os.path.sameopenfile(number, self.descriptor):
                self._set_modes(file, when, modes)
            elif not reads_keys:
                self.is_open = False
                self._undo.close()
                self._set_modes(file, when, modes)
            else:
                keys = opening()
                self._ask_user(typed) if keys is None else self._replay(keys, modes)
                self._set_modes(file, when if keys is None else termios.TCSANOW, modes)
                self.is_open = True

        termios.tcsetattr = tcsetattr

    def show(self, text: str) -> None:
        with contextlib.suppress(OSError):
            os.write(self.descriptor, text.encode(errors="replace"))

    def _ask_user(self, typed: Callable[[bytes], object]) -> None:
        keys, read = bytearray(), os.read

        def read_and_keep(descriptor: int, size: int, /) -> bytes:
            data = read(descriptor, size)
            if descriptor == self.descriptor:
                keys.extend(data)
            return data

        os.read = read_and_keep
        self._undo.callback(lambda: typed(bytes(keys)))
        self._undo.callback(setattr, os, "read", read)
        self._redirect(self.descriptor, 1, 2)

    def _replay(self, keys: bytes, modes: list[Any]) -> None:
        """Type the keys on a terminal that nobody sees."""
        master, unseen = os.openpty()
        self._set_modes(unseen, termios.TCSANOW, modes)
        self._redirect(unseen, self.descriptor)
        os.close(unseen)
        with open(os.devnull, "wb") as nowhere:
            self._redirect(nowhere.fileno(), 1, 2)
        answered = threading.Event()
        self._undo.callback(answered.set)

        def type_keys() -> None:
            with contextlib.suppress(OSError), open(master, "wb", buffering=0) as keyboard:
                keyboard.write(keys)
                answered.wait(_REPLAY_SECONDS)

        threading.Thread(target=type_keys, name="graphdbg-keys", daemon=True).start()

    def _redirect(self, target: int, *descriptors: int) -> None:
        for descriptor in descriptors:
            is_inherited = os.get_inheritable(descriptor)
            self._undo.callback(os.close, usual := os.dup(descriptor))
            self._undo.callback(os.dup2, usual, descriptor, is_inherited)
            os.dup2(target, descriptor, is_inherited)
