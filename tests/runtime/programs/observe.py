"""Shared by all scenarios: build small graphs and reduce results to plain data.

Nothing here imports a graph runtime. Runtime objects are recognised by their
attributes, so the same code observes every implementation.
"""

import dataclasses
import json
import operator
import threading
import time
from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, TypedDict

GIVEN_ID_PREFIX = "id-"
"""Message ids with this prefix were chosen by a scenario; all others are hidden."""


class Trail(TypedDict, total=False):
    """The default state: one appending key and two last-value keys."""

    log: Annotated[list, operator.add]
    n: int
    note: str


# Building graphs


def mark(name):
    """Return a node that appends `name` to the log."""
    return lambda state: {"log": [name]}


def bump(state):
    """A node that adds one to `n`."""
    return {"n": state.get("n", 0) + 1}


def echo(arg):
    """A node that appends its own input to the log."""
    return {"log": [arg]}


def after(seconds, action):
    """Return a node that finishes late, to shuffle the order of completion."""

    def late(state):
        time.sleep(seconds)
        return action(state)

    return late


@dataclasses.dataclass
class _Node:
    action: object
    options: dict


def node(action=None, **options):
    """Pair an action with `add_node` options, for use in `wire`."""
    return _Node(action, options)


def wire(api, paths, schema=Trail, **nodes):
    """Return a builder for paths such as "START>a>b START>c b+c>d>END".

    `x>y` is an edge, `x+y>z` is a join and a lone name is a node without edges.
    Keyword arguments give the actions; any other node is `mark(its name)`.
    `schema` is a state schema, or a builder that has no nodes yet.
    """
    builder = schema if hasattr(schema, "add_node") else api.StateGraph(schema)
    virtual = {"START": api.START, "END": api.END}
    named = paths.replace(">", " ").replace("+", " ").split()
    for name in dict.fromkeys([*named, *nodes]):
        if name in virtual:
            continue
        spec = nodes.get(name)
        if not isinstance(spec, _Node):
            spec = node(spec)
        action = mark(name) if spec.action is None else spec.action
        builder.add_node(name, action, **spec.options)
    for path in paths.split():
        for source, target in pairwise(path.split(">")):
            start = source.split("+") if "+" in source else virtual.get(source, source)
            builder.add_edge(start, virtual.get(target, target))
    return builder


def saved(api, builder, **options):
    """Compile with a fresh in-memory checkpointer."""
    return builder.compile(checkpointer=api.InMemorySaver(), **options)


def thread(name="t", **settings):
    """Return the config of a thread; `settings` are top-level config keys."""
    return {"configurable": {"thread_id": name}, **settings}


def quick_retry(api, **options):
    """Return a retry policy that barely waits."""
    return api.RetryPolicy(initial_interval=0.001, jitter=False, **options)


def ask(api, question):
    """Return a node that interrupts once and logs the question with its answer."""
    return lambda state: {"log": [f"{question}={api.interrupt(question)}"]}


class Calls:
    """Thread-safe call counts by name."""

    def __init__(self):
        self._counts = {}
        self._lock = threading.Lock()

    def hit(self, name):
        """Count one call and return its number, starting at 1."""
        with self._lock:
            self._counts[name] = self._counts.get(name, 0) + 1
            return self._counts[name]

    def counts(self):
        """Return the counts so far."""
        with self._lock:
            return dict(self._counts)

    def node(self, name, action=None):
        """Return a counted node; the action defaults to `mark(name)`."""

        def counted(state):
            self.hit(name)
            return (action or mark(name))(state)

        return counted

    def flaky(self, name, failures=1, error=ConnectionError):
        """Return a counted node that raises on its first `failures` calls."""

        def attempt(state):
            if self.hit(name) <= failures:
                raise error(name)
            return {"log": [name]}

        return attempt


# Observing results


def plain(value):
    """Reduce a value to JSON data, without generated ids."""
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Mapping):
        return {
            str(key): unordered(item) if key == "__interrupt__" else plain(item)
            for key, item in value.items()
        }
    if isinstance(value, BaseException):
        return type(value).__name__
    if hasattr(value, "type") and hasattr(value, "content"):
        given = str(value.id).startswith(GIVEN_ID_PREFIX)
        return [value.type, plain(value.content), *([value.id] if given else [])]
    if hasattr(value, "value") and hasattr(value, "id"):
        return {"interrupt": plain(value.value)}
    if type(value).__name__ == "Overwrite":
        return {"overwrite": plain(value.value)}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, set | frozenset):
        return {"set": unordered(value)}
    if dataclasses.is_dataclass(value) or hasattr(value, "model_dump"):
        return {type(value).__name__: plain(vars(value))}
    raise TypeError(f"cannot observe a {type(value).__name__}")


def unordered(items):
    """Sort items whose order depends on which parallel task finished first."""
    return sorted(map(plain, items), key=lambda item: json.dumps(item, sort_keys=True))


def outcome(action, *args, **kwargs):
    """Call `action` and return its result, or the class name of what it raised."""
    try:
        result = action(*args, **kwargs)
    except Exception as error:
        return {"raised": type(error).__name__}
    return {"returned": plain(result)}


def verdict(action, *args, **kwargs):
    """Like `outcome`, for calls whose result is not data."""
    try:
        action(*args, **kwargs)
    except Exception as error:
        return type(error).__name__
    return "accepted"


def drain(stream):
    """Return the chunks of a stream, followed by the error that ended it, if any."""
    seen = []
    ending = verdict(lambda: seen.extend(stream))
    return plain(seen) + ([] if ending == "accepted" else [{"raised": ending}])


def scope(namespace):
    """Return a stream or checkpoint namespace as node names, without task ids."""
    parts = namespace.split("|") if isinstance(namespace, str) else namespace
    return [part.partition(":")[0] for part in parts if part]


def scoped(stream):
    """Return the chunks of a `subgraphs=True` stream, without task ids."""
    return [[scope(namespace), *plain(rest)] for namespace, *rest in stream]


def brief(state):
    """Observe the step, source, pending nodes and values of a state snapshot."""
    metadata = state.metadata or {}
    return {
        "step": metadata.get("step"),
        "source": metadata.get("source"),
        "next": list(state.next),
        "values": plain(state.values),
    }


def detail(state):
    """Observe a state snapshot with its tasks, interrupts and nested states."""
    return {
        **brief(state),
        "interrupts": [plain(item.value) for item in state.interrupts],
        "tasks": [_task(task) for task in state.tasks],
    }


def _task(task):
    seen = {
        "name": task.name,
        "failed": task.error is not None,
        "result": plain(task.result),
        "interrupts": [plain(item.value) for item in task.interrupts],
    }
    if hasattr(task.state, "next"):
        seen["state"] = detail(task.state)
    elif task.state is not None:
        seen["scope"] = scope(task.state["configurable"]["checkpoint_ns"])
    return seen


def history(graph, config, **options):
    """Observe the checkpoints of a thread, newest first."""
    return [brief(state) for state in graph.get_state_history(config, **options)]


def checkpoint_before(graph, config, name):
    """Return the config of the newest checkpoint where `name` is about to run."""
    states = graph.get_state_history(config)
    return next(state.config for state in states if name in state.next)


def answers(interrupts, replies):
    """Return a resume map; `replies` is keyed by the value of each interrupt."""
    return {item.id: replies[item.value] for item in interrupts if item.value in replies}
