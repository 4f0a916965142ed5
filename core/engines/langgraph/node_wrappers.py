"""Copies of a graph's nodes that report what each node and its routers return.

Only tapped loops are given them, so the program's own graph is never changed.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from graphdbg.core.engines.langgraph import private_api
from graphdbg.core.engines.langgraph.channels import target_of
from graphdbg.core.engines.langgraph.running import RUNNING
from graphdbg.core.faults import guarded
from graphdbg.core.tap import Tap, Target

_FROM_WRITERS = ("writers", "flat_writers", "node")


class WrappedNodes:
    """The copies of one graph's nodes. A program may patch or replace a node between two calls."""

    def __init__(self, compiled: Any) -> None:
        self._compiled = compiled
        self._known: dict[str, tuple[Any, Any]] = {}

    def current(self) -> dict[str, Any]:
        return {name: self._copy_of(name, node) for name, node in self._compiled.nodes.items()}

    def _copy_of(self, name: str, node: Any) -> Any:
        original, copy = self._known.get(name, (None, None))
        if original is not node:
            # `node.copy` would search the node's source for subgraphs again.
            copy = object.__new__(type(node))
            copy.writers = self._writers(name, node)
        attributes = vars(node).items()
        vars(copy).update({key: value for key, value in attributes if key not in _FROM_WRITERS})
        self._known[name] = node, copy
        return copy

    def _writers(self, name: str, node: Any) -> list[Any]:
        builder = getattr(self._compiled, "builder", None)
        branches = builder.branches.get(name, {}) if builder else {}
        names = {id(branch): router for router, branch in branches.items()}
        first, *others = node.writers
        entries = (private_api.ChannelWriteTupleEntry(_note_return), *first.writes)
        return [private_api.ChannelWrite(entries), *(_wrapped(each, names) for each in others)]


def _note_return(returned: Any) -> None:
    if task := RUNNING.get():
        task.returned = returned


def _wrapped(writer: Any, names: dict[int, str]) -> Any:
    branch = private_api.branch_of(writer)
    if branch is None:
        return writer
    return branch._replace(path=_Router(branch, names[id(branch)])).run(**writer.kwargs)


def resolve(branch: Any, result: Any) -> Sequence[Target]:
    """Where a router's result leads. Raises what LangGraph raises for a result it rejects."""
    chosen: list[Any] = []
    branch._finish(lambda destinations, _: chosen.extend(destinations), None, result, None)
    return [target_of(destination) for destination in chosen]


class _Router:
    """A conditional edge's function, which reports its input and its result."""

    def __init__(self, branch: Any, name: str) -> None:
        self._branch, self.name = branch, name
        self._resolved: dict[str, Sequence[Target]] = {}
        """By result, for those that are one of its declared labels."""

    def invoke(self, state: Any, config: Any) -> Any:
        self._before(state)
        return self._after(self._branch.path.invoke(state, config))

    async def ainvoke(self, state: Any, config: Any) -> Any:
        self._before(state)
        return self._after(await self._branch.path.ainvoke(state, config))

    def _before(self, state: Any) -> None:
        if task := RUNNING.get():
            task.loop.check()
            task.tap.routing(task.index, state)

    def _after(self, result: Any) -> Any:
        if task := RUNNING.get():
            _report_route(task.tap, task.index, self, result)
        return result

    def targets_of(self, result: Any) -> Sequence[Target] | None:
        is_label = type(result) is str and result in (self._branch.ends or ())
        if (targets := self._resolved.get(result) if is_label else None) is None:
            with suppress(Exception):
                targets = resolve(self._branch, result)
                if is_label:
                    self._resolved[result] = targets
        return targets


@guarded
def _report_route(tap: Tap, task: int | None, router: _Router, result: Any) -> None:
    tap.routed(task, router.name, result, router.targets_of(result))
