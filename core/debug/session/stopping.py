"""Set and change a session's breakpoints."""

from __future__ import annotations

import dataclasses
from typing import Literal

from graphdbg.core.debug import breakpoints
from graphdbg.core.debug.results import (
    BreakpointChanged,
    BreakpointList,
)
from graphdbg.core.debug.session.base import SessionBase
from graphdbg.core.protocol import (
    Breakpoint,
)


class Stopping(SessionBase):
    """A change reaches the program even while it runs."""

    def parse_breakpoint(self, text: str) -> Breakpoint:
        """Read a breakpoint as `str` spells it: `break ...` or `watch ...`."""
        verb, _, rest = text.partition(" ")
        if verb == "watch":
            return breakpoints.parse_watch(rest)
        return self._known_graphs().read(
            lambda graph: breakpoints.parse_break(rest, graph, self._within)
        )

    def add_breakpoint(self, spec: Breakpoint, *, replaces: int | None = None) -> BreakpointChanged:
        """The spec's number is ignored. Setting the same one twice gives the first."""
        spec = self._known_graphs().read(lambda graph: breakpoints.checked(spec, graph))
        old = None if replaces is None else self._breakpoints[replaces]
        point = self._breakpoints.add(spec)
        if old and old.number != point.number:
            self._breakpoints.remove(old.number)
        doubt = self._known_graphs().doubt_about(point.node)
        return dataclasses.replace(self._breakpoint_changed(point, "set"), doubt=doubt)

    def delete_breakpoint(self, number: int) -> BreakpointChanged:
        point = self._breakpoints[number]
        self._breakpoints.remove(number)
        return self._breakpoint_changed(point, "deleted")

    def enable_breakpoint(self, number: int, enabled: bool) -> BreakpointChanged:
        point = self._breakpoints.put(self._breakpoints[number]._replace(enabled=enabled))
        return self._breakpoint_changed(point, "on" if enabled else "off")

    def breakpoints(self) -> BreakpointList:
        known = self.cursor or self.loaded
        compiled = tuple(breakpoints.compiled_interrupts(self.topology)) if known else ()
        return BreakpointList(tuple(self._breakpoints), dict(self._breakpoints.stops), compiled)

    def _breakpoint_changed(
        self, point: Breakpoint, change: Literal["set", "deleted", "on", "off"]
    ) -> BreakpointChanged:
        self._process.aim()
        self._view.announce()
        return BreakpointChanged(point, change)
