"""Copies of a graph's nodes that report what each node and its routers return.

Only tapped loops are given them, so the program's own graph is never changed.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphdbg.core.engines.langgraph import private_api
from graphdbg.core.engines.langgraph.channels import target_of
from graphdbg.core.engines.langgraph.running import RUNNING
from graphdbg.core.tap import Target


def wrapped_nodes(compiled: Any) -> dict[str, Any]:
    branches = compiled.builder.branches if hasattr(compiled, "builder") else {}
    nodes = {}
    for name, node in compiled.nodes.items():
        names = {id(branch): router for router, branch in branches.get(name, {}).items()}
        first, *others = node.writers
        entries = (private_api.ChannelWriteTupleEntry(_note_return), *first.writes)
        writers = [
            private_api.ChannelWrite(entries),
            *(_wrapped(writer, names) for writer in others),
        ]
        nodes[name] = _with_writers(node, writers)
    return nodes


def _with_writers(node: Any, writers: list[Any]) -> Any:
    # `node.copy` would search the node's source for subgraphs again.
    copy = object.__new__(type(node))
    cached = ("flat_writers", "node")
    vars(copy).update({k: v for k, v in vars(node).items() if k not in cached}, writers=writers)
    return copy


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
        self._branch, self._name = branch, name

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
        try:
            targets = resolve(self._branch, result)
        except Exception:
            targets = None
        if task := RUNNING.get():
            task.tap.routed(task.index, self._name, result, targets)
        return result
