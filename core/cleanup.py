"""Commands that tidy up after this process, even if it is killed."""

from __future__ import annotations

import contextlib
import os
import subprocess
from collections.abc import Callable

# Its standard input is a pipe that only this process holds. A line on it calls the command off.
_WAIT = 'exec 3<&0; (read line <&3 || exec "$@") &'


def run_at_death(*command: str) -> Callable[[], None]:
    """Have a shell outside this process's group run the command. Returns what cancels that.

    Windows has no such shell, and nothing is run there.
    """
    if os.name != "posix":
        return lambda: None
    watched, held = os.pipe()
    subprocess.run(
        ["/bin/sh", "-c", _WAIT, "sh", *command],
        stdin=watched,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        start_new_session=True,
        check=True,
    )
    os.close(watched)

    def cancel() -> None:
        with contextlib.suppress(BrokenPipeError):
            os.write(held, b"\n")
        os.close(held)

    return cancel
