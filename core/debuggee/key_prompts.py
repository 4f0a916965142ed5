"""Prompts that read single keys from a terminal, as prompt_toolkit's and questionary's do.

Such a prompt starts by taking its terminal out of line mode, and ends by putting it back. In
between, what the program prints is the prompt's drawing, so it goes there and is not recorded.
POSIX only.
"""

from __future__ import annotations

import contextlib
import os
import termios
from collections.abc import Callable
from typing import Any

_LOCAL_MODES = 3


class KeyPrompts:
    """Notices when such a prompt opens and closes."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.is_open = False
        self._outputs = {number: os.dup(number) for number in (1, 2)}

    def watch(self, opening: Callable[[], None]) -> None:
        """`opening` is called before each prompt, and returns once the user can see it."""
        set_modes = termios.tcsetattr

        def tcsetattr(file: Any, when: int, modes: list[Any], /) -> None:
            number = file if isinstance(file, int) else file.fileno()
            if os.path.sameopenfile(number, self.descriptor):
                reads_keys = not modes[_LOCAL_MODES] & termios.ICANON
                if reads_keys and not self.is_open:
                    opening()
                self.is_open = reads_keys
                for output, usual in self._outputs.items():
                    os.dup2(self.descriptor if reads_keys else usual, output)
            set_modes(file, when, modes)

        termios.tcsetattr = tcsetattr

    def show(self, text: str) -> None:
        with contextlib.suppress(OSError):
            os.write(self.descriptor, text.encode(errors="replace"))
