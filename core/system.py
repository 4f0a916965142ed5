"""What differs between Windows and POSIX systems: signals, child processes and their files.

The program's process ends with the debugger's, and whatever it starts ends with it. On POSIX it
leads a process group. On Windows it puts itself in a job, which ends when its one handle closes.
"""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

WINDOWS = sys.platform == "win32"

if sys.platform == "win32":
    import ctypes
    import msvcrt

    ENDING_SIGNALS = (signal.SIGTERM, signal.SIGBREAK)
    PYTHON_IN_ENVIRONMENT = ("Scripts/python.exe", "python.exe")
    REOPEN_TEMPORARY = os.O_BINARY | os.O_TEMPORARY

    def start_child(
        command: Sequence[str], passed: Sequence[int], **options: Any
    ) -> subprocess.Popen[bytes]:
        handles = [msvcrt.get_osfhandle(descriptor) for descriptor in passed]
        for handle in handles:
            os.set_handle_inheritable(handle, True)
        return subprocess.Popen(
            [*command, *map(str, handles)],
            startupinfo=subprocess.STARTUPINFO(lpAttributeList={"handle_list": handles}),
            creationflags=subprocess.CREATE_NEW_PROCESS_GROUP,
            **options,
        )

    def take_descriptor(word: str) -> int:
        os.set_handle_inheritable(int(word), False)
        return msvcrt.open_osfhandle(int(word), os.O_NOINHERIT)

    def end_with_parent(lifeline: int) -> None:
        kernel, pointer = ctypes.windll.kernel32, ctypes.c_void_p
        kernel.CreateJobObjectW.restype = pointer
        job = pointer(kernel.CreateJobObjectW(None, None))
        # A JOBOBJECT_EXTENDED_LIMIT_INFORMATION (class 9) with only KILL_ON_JOB_CLOSE set.
        limits = (ctypes.c_uint32 * (36 if sys.maxsize > 2**32 else 28))(0, 0, 0, 0, 0x2000)
        kernel.SetInformationJobObject(job, 9, limits, ctypes.sizeof(limits))
        kernel.AssignProcessToJobObject(job, pointer(-1))

    def kill_child(process: subprocess.Popen[bytes]) -> None:
        with contextlib.suppress(PermissionError):
            process.kill()

    def kill_self() -> None:
        os.kill(os.getpid(), signal.SIGTERM)

    def close_in_forks(descriptor: int) -> None:
        pass

    def is_own(path: os.PathLike[str], beside: os.PathLike[str]) -> bool:
        return True

else:
    import fcntl

    ENDING_SIGNALS = (signal.SIGTERM, signal.SIGHUP)
    PYTHON_IN_ENVIRONMENT = ("bin/python",)
    REOPEN_TEMPORARY = 0
    """The flags with which to open a temporary file that is open already."""

    def start_child(
        command: Sequence[str], passed: Sequence[int], **options: Any
    ) -> subprocess.Popen[bytes]:
        """Start a process that Ctrl-C misses. Each descriptor becomes one more argument."""
        words = [*command, *map(str, passed)]
        return subprocess.Popen(words, pass_fds=passed, start_new_session=True, **options)

    def take_descriptor(word: str) -> int:
        """The descriptor that such an argument names. No further process inherits it."""
        os.set_inheritable(int(word), False)
        return int(word)

    def end_with_parent(lifeline: int) -> None:
        """On Linux, have the kernel end this process group when a pipe's other end closes.

        No Python code need run, so it works even while C code holds the GIL.
        """
        if hasattr(fcntl, "F_SETSIG"):
            fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
            fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)

    def kill_child(process: subprocess.Popen[bytes]) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)

    def kill_self() -> None:
        os.killpg(0, signal.SIGKILL)

    def close_in_forks(descriptor: int) -> None:
        """Have a forked process write to nothing instead, and not hold a pipe open."""
        nothing = os.open(os.devnull, os.O_WRONLY)
        os.register_at_fork(after_in_child=lambda: os.dup2(nothing, descriptor, inheritable=False))

    def is_own(path: os.PathLike[str], beside: os.PathLike[str]) -> bool:
        """Whether it belongs to the user, to root, or to whoever owns `beside`."""
        return os.lstat(path).st_uid in (os.getuid(), 0, os.stat(beside).st_uid)
