"""Where recordings go when the user names no file, and how long they stay there."""

from __future__ import annotations

import contextlib
import os
import re
import time
from pathlib import Path

import platformdirs

from graphdbg.core.errors import LoadError
from graphdbg.core.recording import file

KEPT = 20
KEPT_BYTES = 2**30
_AUTOMATIC = re.compile(rf"auto-\d{{8}}-\d{{6}}-[0-9a-f]{{8}}{re.escape(file.SUFFIX)}")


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
    return (
        recordings_folder()
        / f"auto-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(4).hex()}{file.SUFFIX}"
    )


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
        with contextlib.suppress(OSError, file.RecordingError):
            size += path.stat().st_size
            if count >= KEPT or (count > 1 and size > KEPT_BYTES):
                file.check_replaceable(path)
                path.unlink()
