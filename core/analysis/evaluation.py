"""Evaluate the user's expressions on copies, so that nothing recorded can change."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import CodeType
from typing import Any

from graphdbg.core.errors import Refused
from graphdbg.core.protocol import PrintedValue
from graphdbg.core.recording.failures import describe_failure
from graphdbg.core.recording.position import Position, as_nodes_see
from graphdbg.core.tap import UNSET
from graphdbg.core.topology import ROOT
from graphdbg.core.values.capture import capture
from graphdbg.core.values.copies import GUARD, Copies, guarded
from graphdbg.core.values.restore import Builder, RestoreError, inert
from graphdbg.core.values.revival import Revival
from graphdbg.core.values.text import brief, to_json
from graphdbg.core.values.tree import Box, Value, kind_of

_WORDS = {"true": True, "false": False, "null": None, "exit": sys.exit, "quit": sys.exit}
"""JSON's, which people type out of habit; and exits that leave standard input open."""
_MODULES = ("datetime", "json", "math", "re")
_CLASSES = {"Decimal": "decimal", "Fraction": "fractions", "Path": "pathlib", "UUID": "uuid"}


class State(dict[str, Any]):
    """Reads as `state["x"]` and as `state.x`, whichever kind of schema the program has."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


@functools.lru_cache(maxsize=256)
def compile_expression(text: str, guard: bool = False) -> tuple[CodeType, frozenset[str]]:
    """Return the code and the names that it reads."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text.strip(), mode="eval")
            code = compile(guarded(tree) if guard else tree, "<expression>", "eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        cause = error.msg if isinstance(error, SyntaxError) else error
        raise Refused(f"`{text.strip()[:200]}` is not a Python expression: {cause}.") from None
    return code, frozenset(node.id for node in ast.walk(tree) if isinstance(node, ast.Name))


class Evaluator:
    """Evaluates expressions: on live copies given the `program`'s names, else on stand-ins."""

    def __init__(self, program: Mapping[str, Any] | None = None, *, copies: bool = False) -> None:
        """With `copies`, nothing that the expression does to a value reaches the program.

        Without, an ordinary object that is still as it was is itself, as an edit needs.
        """
        self._program = program
        self._copies = copies

    def evaluate(
        self,
        text: str,
        scopes: Sequence[Box],
        extra: Mapping[str, Any] | None = None,
        shared: dict[Box, Any] | None = None,
        then: Callable[[Any], Any] = lambda value: value,
    ) -> Any:
        """`scopes` are dicts of fields, innermost first; `state` is the first. `extra` is inert."""
        code, names = compile_expression(text, self._copies)
        builder = self._builder(shared)
        known = {name: self._value(name, scopes, extra or {}, builder) for name in names}
        known = {name: value for name, value in known.items() if value is not UNSET}
        for name in names - known.keys():
            if (value := self._global(name)) is not UNSET:
                known[name] = builder.copy_of(value) if isinstance(builder, Copies) else value
        if isinstance(builder, Copies):
            known[GUARD] = builder.guard
        try:
            return then(eval(code, known))
        except Refused:
            raise
        except (Exception, SystemExit) as error:
            if isinstance(error, NameError) and error.name in names:
                fields = ", ".join(str(name) for name, _ in scopes[0].members()) or "none"
                raise Refused(
                    f"`{error.name}` is not set here. Fields that are: {fields}."
                ) from None
            raise Refused(f"`{text.strip()[:200]}` raised {describe_failure(error)}") from None

    def _builder(self, shared: dict[Box, Any] | None) -> Builder:
        if self._program is None:
            return Builder(live=False, shared=shared)
        return Copies() if self._copies else Revival(lenient=True, shared=shared)

    def _value(
        self, name: str, scopes: Sequence[Box], extra: Mapping[str, Any], builder: Builder
    ) -> Any:
        for value in [extra.get(name, UNSET), *(scope.get(name, UNSET) for scope in scopes)]:
            if value is not UNSET:
                return _build(value, builder)
        if name != "state":
            return UNSET
        if (whole := scopes[0].get(ROOT, UNSET)) is not UNSET:
            return _build(whole, builder)
        return State({_build(k, builder): _build(v, builder) for k, v in scopes[0].members()})

    def _global(self, name: str) -> Any:
        if self._program and name in self._program:
            return self._program[name]
        if name in _MODULES:
            return importlib.import_module(name)
        if name in _CLASSES:
            return getattr(importlib.import_module(_CLASSES[name]), name)
        return _WORDS.get(name, UNSET)


def _build(value: Value, builder: Builder) -> Any:
    with contextlib.suppress(RestoreError):
        return builder.restore(value)
    try:
        return inert(value)
    except RestoreError as error:
        raise Refused(f"{error}.") from None


def argument_names(arg: Value) -> dict[str, Any]:
    """What an expression about a Send can read: `arg`, and its keys if it has any."""
    members: Iterable[tuple[Value, Value]] = arg.members() if type(arg) is Box else ()
    return {"arg": arg, **{key: value for key, value in members if type(key) is str}}


LONGEST_TEXT = 10_000


def evaluate_at(evaluator: Evaluator, position: Position, expression: str) -> Any:
    """Fields of enclosing graphs are in scope too, as are a task's `arg` and `writes`."""
    task = next((task for task in position.plan if task.key == position.task), None)
    scopes = [as_nodes_see(frame.values, frame.topology) for frame in reversed(position.frames)]
    extra = argument_names(task.arg) if task and task.sent else {}
    if done := position.progress.finished.get(position.task or ""):
        extra["writes"] = dict(done.writes)
    extra |= position.call.names if position.call else {}
    # The state's own fields come first.
    return evaluator.evaluate(expression, [*scopes, capture(extra).value])  # type: ignore[list-item]


def show(value: Any, live: bool = False) -> PrintedValue:
    boxed = capture(value).value
    text = brief(boxed, LONGEST_TEXT)
    has_repr = kind_of(boxed) == "object" and value.__class__.__repr__ is not object.__repr__
    if live and (has_repr or kind_of(boxed) in ("opaque", "withheld", "table")):
        # The user asked for this very object, so its own repr may run.
        with contextlib.suppress(Exception):
            text = repr(value)[:LONGEST_TEXT]
    return PrintedValue(text, to_json(boxed))
