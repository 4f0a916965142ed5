"""A check of what a node or router does to its copy of the state, which the engine discards."""

from __future__ import annotations

from typing import Any

from graphdbg.core.events import Pairs
from graphdbg.core.recording.causes import TopologyIndex
from graphdbg.core.tap import UNSET, TaskResult, is_command
from graphdbg.core.values.capture import capture
from graphdbg.core.values.decompose import record_kind
from graphdbg.core.values.mutation_check import same_objects


class NodeInput:
    """The state object that a node or router was handed, and what it held then."""

    __slots__ = ("contents", "held", "state")

    def __init__(self, state: Any) -> None:
        self.state = state
        self.held = dict(self._members())
        self.contents: dict[Any, list[Any]] = {}
        # Pydantic copies containers as it validates, and a dataclass makes its defaults afresh, so
        # a change inside one is lost as well.
        if type(state) is not dict and (kind := record_kind(type(state))):
            for name, value in self.held.items():
                if type(value) in (list, set, dict) and (kind == "model" or not value):
                    self.contents[name] = _contents(value)

    def _members(self) -> dict[Any, Any]:
        if isinstance(self.state, dict):
            return self.state
        return getattr(self.state, "__dict__", {}) if record_kind(type(self.state)) else {}

    def assigned(self) -> Pairs:
        held, found = self.held, []
        for name, value in list(self._members().items()):
            then = self.contents.get(name)
            is_same = held.get(name, UNSET) is value
            if type(name) is str and not (
                is_same and (then is None or same_objects(_contents(value), then))
            ):
                found.append((name, capture(value).value))
        return tuple(found)

    def deleted(self) -> tuple[str, ...]:
        gone = self.held.keys() - self._members().keys()
        return tuple([name for name in gone if type(name) is str]) if gone else ()


def _contents(value: Any) -> list[Any]:
    return [*(value.values() if type(value) is dict else value)]


def ignored_return(result: TaskResult, given: NodeInput | None) -> Any:
    """A returned object that has no field of the state, such as a bare message."""
    kind = type(result.returned)
    if result.writes or given is None or kind is type(given.state) or is_command(result.returned):
        return None
    return capture(result.returned).value if record_kind(kind) and not result.goto else None


def bare_texts(result: TaskResult, topology_index: TopologyIndex) -> tuple[str, ...]:
    """The fields of messages for which a node returned a string, alone or last in a list."""
    update = result.returned
    update = update.update if is_command(update) else update
    found = []
    for name, value in update.items() if type(update) is dict else ():
        if (field := topology_index.fields.get(name)) and field.messages:
            last = value[-1] if type(value) is list and value else value
            found += [name] if isinstance(last, str) else []
    return tuple(found)
