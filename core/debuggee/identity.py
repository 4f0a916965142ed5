"""A name for each compiled graph that stays the same from one process to the next.

Node names will not do: a notebook or a script may build one graph several times, a little
differently. So a graph is known by where it was compiled, as in `app.py graph build:#0.1`: the
file, the variables and functions that led to the `compile`, which of the lines that fit those
it was, and how many times that line had compiled one before. Edits elsewhere change none of it.
"""

from __future__ import annotations

import dis
import functools
import os
import sys
import threading
from collections import defaultdict
from collections.abc import Hashable
from types import CodeType, FrameType
from typing import Any, NamedTuple

from graphdbg.core.debuggee.loading.building import building_of
from graphdbg.core.debuggee.loading.own_files import is_own
from graphdbg.core.engines.compiling import origin_of
from graphdbg.core.engines.interface import Graph
from graphdbg.core.events import BuildingStep
from graphdbg.core.targets import file_on_disk


class GraphIdentity(NamedTuple):
    """As the module describes. The recording holds its text."""

    place: str
    line: int = 0
    """Not a line number, but a count of the other lines before it that have the same `place`."""
    repeat: int = 0

    def __str__(self) -> str:
        return f"{self.place}#{self.line}.{self.repeat}"

    def is_like(self, other: GraphIdentity) -> bool:
        """Whether they differ only in their outermost callers, as a server's command is one."""
        mine, theirs = (each.place.split()[:0:-1] for each in (self, other))
        is_same = all(a == b for a, b in zip(mine, theirs, strict=False))
        return (
            is_same
            and all(":" in "".join(each) for each in (mine, theirs))
            and self[1:] == other[1:]
        )

    @classmethod
    def parse(cls, text: str) -> GraphIdentity | None:
        place, _, counts = text.rpartition("#")
        line, _, repeat = counts.partition(".")
        is_whole = line.isdecimal() and repeat.isdecimal()
        return cls(place, int(line), int(repeat)) if is_whole else None


class Compilation(NamedTuple):
    """One graph that the program compiled."""

    compiled: Any
    identity: GraphIdentity
    variable: str
    building: tuple[BuildingStep, ...]


class Compilations:
    """Every graph that the program has compiled, in order."""

    def __init__(self) -> None:
        self._by_original: dict[int, Compilation] = {}
        self._lines: dict[str, dict[Hashable, list[Compilation]]] = defaultdict(dict)
        self._lock = threading.Lock()
        self.rebuilt: set[int] = set()
        """The ids of those that were built again for one run, and so are no other run's."""

    @property
    def all(self) -> list[Compilation]:
        return list(self._by_original.values())

    @property
    def own(self) -> list[Compilation]:
        """Those that the program made by itself."""
        return [each for each in self.all if id(each) not in self.rebuilt]

    @property
    def recent(self) -> list[Compilation]:
        """The first and the last few, since a tool may compile a graph at every call."""
        every = self.all
        return every[:100] + every[100:][-20:]

    def add(self, compiled: Any) -> None:
        """Called from inside `compile`."""
        frames = own_frames()
        place, line, variable = place_of(frames)
        with self._lock:
            earlier = self._lines[place].setdefault(line, [])
            identity = GraphIdentity(place, list(self._lines[place]).index(line), len(earlier))
            if earlier and _same_plan(earlier[0].compiled, compiled):
                identity = earlier[0].identity
            building = building_of(frames, identity.repeat > 0)
            earlier.append(Compilation(compiled, identity, variable, building))
            self._by_original[origin_of(compiled)] = earlier[-1]

    def of(self, graph: Graph) -> Compilation | None:
        return self._by_original.get(origin_of(graph.compiled))

    def find(self, identity: GraphIdentity) -> Compilation | None:
        return next((each for each in self.own if each.identity == identity), None)


def place_of(frames: list[FrameType]) -> tuple[str, Hashable, str]:
    """An identity's place, a key for the lines that led there, and the graph's variable."""
    steps = [(frame.f_code, frame.f_lasti) for frame in reversed(frames)]
    variables = [_variable(*step) for step in steps]
    file = os.path.basename(file_on_disk(steps[0][0].co_filename)) if steps else ""
    names = (f"{code.co_name}:{name}" for (code, _), name in zip(steps, variables, strict=True))
    place = " ".join([file, *names]).replace("<module>:", "")
    line = tuple((frame.f_code.co_filename, frame.f_lineno) for frame in frames)
    return place, line, next(filter(None, variables), "graph")


def _same_plan(a: Any, b: Any) -> bool:
    """Whether one builder was compiled twice in the same way, as for each request."""
    parts = "builder", "interrupt_before_nodes", "interrupt_after_nodes"
    return all(getattr(a, part) == getattr(b, part) for part in parts)


def own_frames() -> list[FrameType]:
    """The program's frames, innermost first, as far as the top level of a module."""
    frames: list[FrameType] = []
    frame: FrameType | None = sys._getframe(1)
    while frame and not (frames and frames[-1].f_code.co_name == "<module>"):
        if is_own(frame.f_code.co_filename):
            frames.append(frame)
        frame = frame.f_back
    return frames


@functools.lru_cache(256)
def _variable(code: CodeType, offset: int) -> str:
    """The name that the statement being run assigns to, if any."""
    for step in dis.get_instructions(code):
        if step.offset > offset and step.opname.startswith(("STORE_", "POP_TOP", "RETURN_")):
            name = step.argval[0] if isinstance(step.argval, tuple) else step.argval
            return str(name or "") if step.opname.startswith("STORE_") else ""
    return ""
