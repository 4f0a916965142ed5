"""A check of what a node or router does to its copy of the state, which the engine discards."""

from __future__ import annotations

import operator
from typing import Any

from graphdbg.core.events import (
    Pairs,
)
from graphdbg.core.recording.causes import TopologyIndex
from graphdbg.core.tap import (
    UNSET,
    TaskResult,
)
from graphdbg.core.values.capture import capture
from graphdbg.core.values.decompose import record_kind


class NodeInput:
    """The state object that a node or router was handed, and what it held then."""

    __slots__ = ("contents", "held", "state")

    def __init__(self, state: Any) -> None:
        self.state = state
        self.held = dict(self._members())
        # Pydantic copies containers as it validates, and a dataclass makes its defaults afresh, so
        # a change inside one is lost as well.
        kind = None if type(state) is dict else record_kind(type(state))
        self.contents = {
            name: _contents(value)
            for name, value in (self.held.items() if kind else ())
            if type(value) in (list, set, dict) and (kind == "model" or not value)
        }

    def _members(self) -> dict[Any, Any]:
        if isinstance(self.state, dict):
            return self.state
        return getattr(self.state, "__dict__", {}) if record_kind(type(self.state)) else {}

    def assigned(self) -> Pairs:
        held = self.held
        return tuple(
            (name, capture(value).value)
            for name, value in list(self._members().items())
            if type(name) is str
            and (held.get(name, UNSET) is not value or self._was_refilled(name, value))
        )

    def deleted(self) -> tuple[str, ...]:
        return tuple(
            name for name in self.held.keys() - self._members().keys() if type(name) is str
        )

    def _was_refilled(self, name: str, value: Any) -> bool:
        if (then := self.contents.get(name)) is None:
            return False
        now = _contents(value)
        return len(now) != len(then) or not all(map(operator.is_, now, then))


def _contents(value: Any) -> list[Any]:
    return [*(value.values() if type(value) is dict else value)]


def ignored_return(result: TaskResult, given: NodeInput | None) -> Any:
    """A returned object that has no field of the state, such as a bare message."""
    kind = type(result.returned)
    if result.writes or given is None or kind is type(given.state) or kind.__name__ == "Command":
        return None
    return capture(result.returned).value if record_kind(kind) and not result.goto else None


def bare_texts(result: TaskResult, topology_index: TopologyIndex) -> tuple[str, ...]:
    """The fields of messages for which a node returned a string, alone or last in a list."""
    update = result.returned
    update = update.update if type(update).__name__ == "Command" else update
    found = []
    for name, value in update.items() if type(update) is dict else ():
        if (field := topology_index.fields.get(name)) and field.messages:
            last = value[-1] if type(value) is list and value else value
            found += [name] if isinstance(last, str) else []
    return tuple(found)
