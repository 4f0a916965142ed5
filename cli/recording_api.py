"""Recording from Python: `with record(...)`."""

from __future__ import annotations

import os
from collections import deque
from pathlib import Path
from typing import Self

from graphdbg.core.debuggee.record.files import Destination
from graphdbg.core.debuggee.record.process import this_process
from graphdbg.core.debuggee.record.recorder import BackgroundRecorder
from graphdbg.core.recording import file
from graphdbg.core.recording.journal import DEFAULT_FOLDER, DEFAULT_MEGABYTES

_SHOWN = 3


class record:
    """Record every graph call in this process while the block runs.

    A path that ends in `.graphdbg` is one file, which replaces any earlier recording there. Any
    other is a folder, whose oldest files are deleted once they come to `max_size` megabytes.
    """

    def __init__(
        self, path: str | os.PathLike[str] = DEFAULT_FOLDER, *, max_size: float = DEFAULT_MEGABYTES
    ) -> None:
        if not max_size > 0:
            raise ValueError(f"max_size is a number of megabytes above 0, not {max_size!r}.")
        self.path = Path(path).expanduser().absolute()
        is_file = self.path.suffix == file.SUFFIX and not self.path.is_dir()
        self._destination = Destination(self.path, is_file, max_size)
        self._recorders: list[BackgroundRecorder] = []
        self._latest: deque[tuple[Path, int]] = deque(maxlen=_SHOWN)

    def __enter__(self) -> Self:
        self._recorders.append(recorder := this_process().start(self._destination))
        recorder.on_run_end = lambda path, run: self._latest.append((path, run))
        return self

    def __exit__(self, *_: object) -> None:
        """Waits until the runs are on disk."""
        this_process().stop(self._recorders.pop())

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        """In a notebook, it shows itself as its latest runs."""
        from graphdbg.cli.notebook import picture_of_runs

        this_process().flush()
        return picture_of_runs(self._latest)
