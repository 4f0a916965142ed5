"""Editing in the user's own editor, which takes over the terminal meanwhile."""

from __future__ import annotations

import os
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from textual.app import App

from graphdbg.core.errors import Refused

_TAKE_A_LINE = ("vi", "vim", "nvim", "nano", "emacs", "emacsclient", "micro", "kak", "hx")


def edit_file(app: App[Any], file: str, line: int = 0) -> None:
    """Returns when the editor has closed."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    problem = None
    # An exception that left this block would leave the screen suspended.
    with app.suspend():
        try:
            words = shlex.split(editor)
            place = [f"+{line}"] if line and Path(words[0]).name in _TAKE_A_LINE else []
            subprocess.run([*words, *place, os.path.abspath(file)], check=False)
        except (OSError, ValueError, IndexError) as error:
            problem = getattr(error, "strerror", None) or error
    if problem:
        raise Refused(f"Cannot start the editor `{editor}`: {problem}. Name one in $EDITOR.")


def edit_text(app: App[Any], text: str, suffix: str) -> str:
    with tempfile.TemporaryDirectory(prefix="graphdbg-") as folder:
        file = Path(folder) / f"value{suffix}"
        file.write_text(text + "\n", "utf-8", "backslashreplace")
        edit_file(app, str(file))
        return file.read_text("utf-8", "replace").rstrip() if file.is_file() else text
