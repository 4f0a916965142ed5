"""Run a command in a terminal, wait for the debugger's first stop, step once and quit."""

import os
import pty
import signal
import sys

process, terminal = pty.fork()
if process == 0:
    os.execve(
        sys.argv[1], sys.argv[1:], os.environ | {"TERM": "xterm", "COLUMNS": "120", "LINES": "36"}
    )

signal.alarm(120)
for wanted, key in (b"step 1", b"n"), (b"step 2", b"q"):
    seen = b""
    while wanted not in seen:
        seen += os.read(terminal, 65536)
    os.write(terminal, key)
try:
    while os.read(terminal, 65536):
        pass
except OSError:  # How Linux says that the terminal's other end has closed.
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(process, 0)[1]))
