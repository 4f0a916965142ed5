"""What the screen keeps between launches: the theme, and each program's breakpoints and input."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
from pathlib import Path
from typing import Any, TypeVar

import platformdirs

from graphdbg.core.recording.file import RecordingError, replacing

T = TypeVar("T")

_SECRET_NAME = re.compile(
    r"secret|passw|pwd|credential|authorization|cookie|(?:^|_|api|access|private)key$|token$|^auth$",
    re.IGNORECASE,
)
_SECRET_TEXT = re.compile(r"\b(?:sk|pk|ghp|xox\w)[-_][\w-]{12,}|://[^/\s:@]+:[^/\s@]+@")


class SavedSettings:
    """One small JSON file that only its owner can read. Losing it is never worth an error."""

    def __init__(self, name: str) -> None:
        self._path: Path = platformdirs.user_state_path("graphdbg") / f"{name}.json"

    @staticmethod
    def of_program(target: str) -> SavedSettings:
        return SavedSettings(f"program-{hashlib.sha256(os.fsencode(target)).hexdigest()[:24]}")

    def get(self, key: str, default: T) -> T:
        """What was kept, if it has the type of `default`."""
        kept = self._read().get(key)
        return kept if isinstance(kept, type(default)) else default

    def set(self, key: str, value: Any) -> None:
        with contextlib.suppress(OSError, RecordingError, TypeError):
            self._path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            with replacing(self._path) as draft:
                draft.write_text(json.dumps(self._read() | {key: value}, default=list))

    def _read(self) -> dict[str, Any]:
        try:
            kept = json.loads(self._path.read_bytes())
        except (OSError, ValueError, RecursionError):
            return {}
        return kept if isinstance(kept, dict) else {}


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name.replace("-", "_")))


def holds_secret(name: str, data: Any) -> bool:
    """Whether a field of JSON data, or any part of it, looks like a key or a password."""
    if is_secret_name(name):
        return True
    if isinstance(data, dict):
        return any(holds_secret(str(key), member) for key, member in data.items())
    if isinstance(data, list | tuple | set):
        return any(holds_secret("", item) for item in data)
    return isinstance(data, str) and bool(_SECRET_TEXT.search(data))
