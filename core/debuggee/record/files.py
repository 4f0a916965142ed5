"""A journal in the making: the half that the program's threads use, and the writer's half."""

from __future__ import annotations

import itertools
import os
import platform
import re
import sys
import time
from collections.abc import Hashable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from graphdbg.core.analysis.run_summary import RunTally
from graphdbg.core.debuggee.record.without_values import without_values
from graphdbg.core.debuggee.secrets import api_key_names
from graphdbg.core.engines.interface import Engine
from graphdbg.core.events import Cause, Moment
from graphdbg.core.recording import file
from graphdbg.core.recording.failures import with_source
from graphdbg.core.recording.journal import DEFAULT_MEGABYTES, JournalWriter
from graphdbg.core.recording.kinds import KINDS
from graphdbg.core.recording.rows import RowWriter
from graphdbg.core.source import UnreadText
from graphdbg.core.topology import Topology
from graphdbg.core.values.originals import Originals
from graphdbg.core.values.scrubbing import Scrubber, learn_literals
from graphdbg.core.values.storage import to_bytes
from graphdbg.core.values.tree import Box

if TYPE_CHECKING:
    from graphdbg.core.debuggee.record.run_log import RunMemory

_MAY_FAIL = frozenset(cls for cls in KINDS if hasattr(cls, "failure"))
_NAMED_BY_US = re.compile(rf"runs-\d{{8}}-\d{{6}}-\d+-[0-9a-f]{{6}}{re.escape(file.SUFFIX)}")


class Destination(NamedTuple):
    """Where runs are recorded."""

    path: Path
    is_file: bool = False
    megabytes: float = DEFAULT_MEGABYTES
    """What a folder's journals may come to, before the oldest are deleted."""

    def new_path(self) -> Path:
        if self.is_file:
            return self.path
        when = time.strftime("%Y%m%d-%H%M%S", time.gmtime())
        return self.path / f"runs-{when}-{os.getpid()}-{os.urandom(3).hex()}{file.SUFFIX}"

    def make_room(self, room: int) -> None:
        """Before a new journal, which may come to `room` bytes."""
        if self.is_file:
            file.check_replaceable(self.path)
            self.path.unlink(missing_ok=True)
            return
        if not self.path.is_dir():
            self.path.mkdir(parents=True, exist_ok=True, mode=0o700)
            (self.path / ".gitignore").write_text(f"*{file.SUFFIX}\n.gitignore\n")
        found = []
        for entry in os.scandir(self.path):
            with suppress(FileNotFoundError):  # Another worker is making room too.
                if _NAMED_BY_US.fullmatch(entry.name):
                    found.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
        for _, size, path in sorted(found, reverse=True):
            room += size
            if room > self.megabytes * 2**20:
                Path(path).unlink(missing_ok=True)


class RecordedThread:
    """The runs of a file that follow each other on one branch."""

    def __init__(self, branch: int) -> None:
        self.branch = branch
        self.last_run: int | None = None
        self.stored_in: object = None
        self.is_busy = False
        self.unfinished: RunMemory | None = None
        """What the last run left, if a call could resume it."""


class OpenFile:
    """The numbering of one journal. The program's threads use it, and it touches no disk."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.moments, self.calls = itertools.count(1), itertools.count(1)
        self.checkpoints, self.branches = itertools.count(), itertools.count()
        self.graphs: dict[Topology, int] = {}
        self.graph_ids = itertools.count(1)
        self.threads: dict[Hashable, RecordedThread] = {}
        self.runs = self.dropped = 0
        self.is_full = False
        """It takes no new run."""
        self.is_lost = False
        """It cannot be written any more."""
        self.writer: FileWriter | None = None


class _NoOriginals(Originals):
    """No fork happens in this process, so the program's objects need not be kept for one."""

    def add(self, row: int, live: object, size: int | None = None) -> None:
        pass


class FileWriter(RowWriter):
    """Makes the rows and the summaries of one journal. Only the writing thread uses it."""

    def __init__(self, path: Path, scrubber: Scrubber, folder: str) -> None:
        self.journal = JournalWriter(path)
        self.journal.originals = _NoOriginals()
        super().__init__(self.journal, scrubber)
        self.rows = self.journal.rows
        self._names: dict[int, str] = {}
        self.tally = RunTally(self._names.__getitem__, scrubber.text)
        self.changed: set[int] = set()
        """The runs whose summaries may differ from those in the file."""
        self.unwritten_runs = 0
        self._about: dict[str, str] = {}
        host = platform.node()
        self.describe({"salt": scrubber.salt, "findings": "unreviewed"})
        self.describe({"python": sys.executable, "folder": folder, "pid": f"{os.getpid()} {host}"})

    def describe(self, about: dict[str, str]) -> None:
        for key, value in about.items():
            self._about[self._text(key)] = self._text(value)

    def describe_engine(self, engine: Engine) -> None:
        self.describe({"engine": engine.name, "title": engine.title, "keys": api_key_names()})

    def add_branch(self, branch: int, label: str) -> None:
        self.insert("branches", branch, None, 0, self._text(label), None, None)

    def add_graph(self, id: int, topology: Topology) -> None:
        topology, self._names[id] = _with_text(topology), topology.name
        learn_literals(topology)
        self.insert("graphs", id, to_bytes(topology, self.scrubber))

    def add_moment(
        self, moment: Moment[Any], causes: Sequence[Cause], before: Box | None, is_private: bool
    ) -> None:
        event = moment.event
        if type(event) in _MAY_FAIL and event.failure:
            moment = moment._replace(event=event._replace(failure=with_source(event.failure)))
        if moment.id == 1 and event.origin:
            self.describe({"program": event.origin.program})
        if is_private:
            moment, before = moment._replace(event=without_values(moment.event)), None
        self.write_moment(moment, causes, before)
        if type(event) in RunTally.KINDS:
            self.tally.add(moment)
            self.changed.add(moment.run)

    def end_run(self, run: int) -> None:
        """Nothing more of the run will come, whether or not its end has."""
        self.unwritten_runs += 1
        self.tally.cut_short(run)
        self.changed.add(run)

    def flush(self) -> None:
        summaries: dict[str, Any] = {"about": self._about} if self._about else {}
        for row in self._about.items():
            self.insert("about", *row)
        if runs := [each for run in self.changed if (each := self.tally.summaries.get(run))]:
            summaries["runs"] = runs
        if summaries or self.journal.rows:
            self.journal.append(summaries)
        self._about, self.changed, self.unwritten_runs = {}, set(), 0

    def _text(self, text: str) -> str:
        return self.scrubber.text(text).encode("utf-8", "replace").decode()


def _with_text(part: Any) -> Any:
    if type(part) is UnreadText:
        return part.read()
    if not isinstance(part, tuple):
        return part
    members = map(_with_text, part)
    return type(part)(*members) if hasattr(part, "_fields") else tuple(members)
