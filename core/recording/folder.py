"""Where recordings go when the user names no file, and how long they stay there."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path

import platformdirs

from graphdbg.core.cleanup import run_at_death
from graphdbg.core.errors import LoadError
from graphdbg.core.recording import file
from graphdbg.core.recording.reader import Recording
from graphdbg.core.values.storage import DamagedError

KEPT = 20
KEPT_BYTES = 2**30
_AUTOMATIC = re.compile(rf"auto-\d{{8}}-\d{{6}}-[0-9a-f]{{8}}{re.escape(file.SUFFIX)}")
_PATIENCE = 10
"""Seconds that a killed debugger's program may take to end, and so to let go of the recording."""

_cleanups: dict[Path, Callable[[], None]] = {}
"""What cancels the cleanup that would follow this process's death, for each open recording."""


def recordings_folder() -> Path:
    return platformdirs.user_cache_path("graphdbg") / "recordings"


def new_recording_path() -> Path:
    try:
        recordings_folder().mkdir(parents=True, exist_ok=True, mode=0o700)
    except OSError as error:
        raise LoadError(
            f"Cannot make {recordings_folder()}: {error.strerror}. Name a file with --record."
        ) from None
    _prune()
    name = f"auto-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(4).hex()}{file.SUFFIX}"
    path = recordings_folder() / name
    _cleanups[path] = run_at_death(sys.executable, "-m", __name__, str(path))
    return path


def remember(path: Path) -> None:
    """Note a recording kept elsewhere, for `graphdbg last`."""
    with contextlib.suppress(OSError):
        recordings_folder().mkdir(parents=True, exist_ok=True, mode=0o700)
        (recordings_folder() / "latest").write_bytes(os.fsencode(path.absolute()))


def latest() -> Path:
    found = _automatic()
    with contextlib.suppress(OSError):
        found.append(Path(os.fsdecode((recordings_folder() / "latest").read_bytes())))
    if not (found := [path for path in found if path.is_file()]):
        raise LoadError("There is no recording yet. Debug a program first, or try `graphdbg demo`.")
    return max(found, key=_modified)


def is_temporary(recording: Recording) -> bool:
    """Whether it is automatic and holds, in the clear, a thread which its program encrypts."""
    return _is_automatic(recording.path) and "encrypted" in recording.about()


def discard_if_temporary(path: Path) -> bool:
    """Delete such a recording as its session ends, unless another debugger has it open."""
    if cancel := _cleanups.pop(path, None):
        cancel()
    return _discard(path)


def _discard(path: Path) -> bool:
    if not _is_automatic(path):
        return False
    with contextlib.suppress(OSError, file.RecordingError, DamagedError):
        with contextlib.closing(Recording(path)) as recording:
            is_due = is_temporary(recording)
        if is_due:
            file.check_replaceable(path)
            path.unlink()
            return True
    return False


def _is_automatic(path: Path) -> bool:
    return path.parent == recordings_folder() and bool(_AUTOMATIC.fullmatch(path.name))


def _automatic() -> list[Path]:
    found = [path for path in recordings_folder().glob("auto-*") if _AUTOMATIC.fullmatch(path.name)]
    return sorted(found, key=_modified, reverse=True)


def _modified(path: Path) -> int:
    with contextlib.suppress(OSError):
        return path.stat().st_mtime_ns
    return 0


def _prune() -> None:
    """Keep the newest, up to `KEPT` of them and `KEPT_BYTES` in all, and any that is in use."""
    size = 0
    for count, path in enumerate(_automatic(), 1):
        # A debugger that was killed leaves SQLite's write-ahead log behind.
        if Path(f"{path}-wal").exists() and _discard(path):
            continue
        with contextlib.suppress(OSError, file.RecordingError):
            size += path.stat().st_size
            if count >= KEPT or (count > 1 and size > KEPT_BYTES):
                file.check_replaceable(path)
                path.unlink()


def _discard_abandoned(path: Path) -> None:
    with contextlib.closing(Recording(path)) as recording:
        is_due = is_temporary(recording)
    give_up = time.monotonic() + _PATIENCE
    while is_due and not _discard(path) and time.monotonic() < give_up:
        time.sleep(0.05)


if __name__ == "__main__":
    _discard_abandoned(Path(sys.argv[1]))
