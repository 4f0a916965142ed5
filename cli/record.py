"""`graphdbg record`: run a command as it is, with every Python process in it recording."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from graphdbg.core import system
from graphdbg.core.debug.interpreter import environment_with
from graphdbg.core.errors import LoadError

_STARTUP = Path(system.__file__).parent / "debuggee" / "record" / "startup"
_NOT_FOUND, _NOT_RUNNABLE = 127, 126


def run_recorded(options: argparse.Namespace) -> int:
    """Become the command, so that its streams, signals and exit status are its own."""
    command, folder = options.arguments, Path(options.to).expanduser().absolute()
    if not command:
        raise LoadError("Give the command after `--`, as in `graphdbg record -- python app.py`.")
    if folder.exists() and not folder.is_dir():
        raise LoadError(f"{folder} is a file. --to takes a folder.")
    environment = os.environ | {
        "GRAPHDBG_RECORD": json.dumps([str(folder), options.max_size]),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(_STARTUP), os.environ.get("PYTHONPATH")])),
    }
    if shutil.which(command[0]) is None and not Path(command[0]).exists():
        if (commands := environment_with(command[0])) is None:
            print(f"graphdbg: There is no command `{command[0]}`.", file=sys.stderr)
            return _NOT_FOUND
        # As if the environment had been activated.
        environment["PATH"] = os.pathsep.join([str(commands), *os.get_exec_path()])
        command = shutil.which(command[0], path=commands), *command[1:]
    try:
        if system.WINDOWS:  # There `exec` would leave the shell with nothing to wait for.
            signal.signal(signal.SIGINT, lambda *_: None)
            return subprocess.call(command, env=environment)
        # Python ignores these, and the command would inherit that.
        for number in signal.SIGPIPE, signal.SIGXFSZ:
            signal.signal(number, signal.SIG_DFL)
        os.execvpe(command[0], command, environment)
    except OSError as error:
        advice = " Put `python` before it." if command[0].endswith(".py") else ""
        print(f"graphdbg: Cannot run `{command[0]}`: {error.strerror}.{advice}", file=sys.stderr)
        return _NOT_RUNNABLE
