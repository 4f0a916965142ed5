"""A node's, router's or reducer's source, parsed to tell what it reads, writes and changes.

The events show what happened; the source tells a mistake from a coincidence, and gives the line. It
is never run. For a function with no source on disk, every answer is empty.
"""

from __future__ import annotations

import ast
import functools
import linecache
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from graphdbg.core.analysis.findings.syntax import (
    Function,
    ParsedFile,
    assignments,
    callee,
    changed_by,
    is_task,
    text_in,
    walk_body,
)
from graphdbg.core.source import is_library
from graphdbg.core.topology import Code, Topology

COPIERS = frozenset(
    {"asdict", "copy", "deepcopy", "dict", "list", "model_copy", "model_dump", "replace", "tuple"}
)
_NOT_THE_STATE = frozenset({"self", "cls", "config", "runtime", "store", "writer"})


class SourceLine(NamedTuple):
    """The line of the program that a finding points to."""

    file: str | None
    line: int | None


NOWHERE = SourceLine(None, None)


class FunctionSource:
    """One function's syntax tree. `parts` are the tree's nodes, in the order they are written."""

    def __init__(self, start: SourceLine, file: ParsedFile, function: Function | None) -> None:
        self.start, self.file, self.function = start, file, function
        self.parts = list(walk_body(function)) if function else []
        arguments = [*function.args.posonlyargs, *function.args.args] if function else []
        # A partial may have bound any of them, so the state is not always the first.
        self.parameters = [each for each in arguments if each.arg not in _NOT_THE_STATE]
        self._states = {parameter.arg for parameter in self.parameters}

    def line_of(self, part: ast.AST | None) -> SourceLine:
        """The line of a part, or else of the function."""
        return self.start._replace(line=getattr(part, "lineno", self.start.line))

    def find(self, test: Callable[[ast.AST], object]) -> SourceLine:
        return self.line_of(next(filter(test, self.parts), None))

    def mention(self, text: str) -> SourceLine:
        """Where the text is written, as a string or as a keyword."""
        return self.line_of(self._mentions.get(text))

    @cached_property
    def _mentions(self) -> dict[str | None, ast.AST]:
        return {
            part.arg if isinstance(part, ast.keyword) else text_in(part): part
            for part in reversed(self.parts)
        }

    @cached_property
    def returns(self) -> list[ast.expr]:
        if isinstance(self.function, ast.Lambda):
            return [self.function.body]
        return [part.value for part in self.parts if isinstance(part, ast.Return) and part.value]

    @cached_property
    def bindings(self) -> dict[str, list[ast.expr]]:
        """What each local name is assigned, or iterates over."""
        bound: dict[str, list[ast.expr]] = {}
        for part in self.parts:
            for target, value in assignments(part):
                if isinstance(target, ast.Name):
                    bound.setdefault(target.id, []).append(value)
        return bound

    def outcomes(self, value: ast.expr, depth: int = 4) -> Iterator[ast.expr]:
        """The expressions that a value may be, or be a list of."""
        inner: list[ast.expr] = []
        match value:
            case ast.Name(name) if depth:
                inner = self.bindings.get(name, [])
            case ast.IfExp(_, either, other):
                inner = [either, other]
            case ast.List(items) | ast.Tuple(items):
                inner = items
            case ast.ListComp(item) | ast.Await(item):
                inner = [item]
        if not inner:
            yield value
        for part in inner:
            yield from self.outcomes(part, max(depth - 1, 0))

    @property
    def is_hinted(self) -> bool:
        return any(parameter.annotation for parameter in self.parameters[:1])

    def is_state(self, part: ast.AST) -> bool:
        return isinstance(part, ast.Name) and part.id in self._states

    def field_in(self, part: ast.AST) -> str | None:
        """The field that an expression takes from the state, in any of the usual spellings."""
        match part:
            case ast.Subscript(holder, key) | ast.Compare(key, [ast.In() | ast.NotIn()], [holder]):
                return text_in(key) if self.is_state(holder) else None
            case ast.Call(ast.Attribute(holder, "get" | "setdefault"), [key, *_]) | ast.Call(
                ast.Name("getattr" | "hasattr"), [holder, key, *_]
            ):
                return text_in(key) if self.is_state(holder) else None
            case ast.Attribute(holder, name) if self.is_state(holder):
                return name
        return None

    @cached_property
    def reads(self) -> dict[str, list[ast.AST]]:
        """By field, with those of the helpers in its file that it hands the state to."""
        found: dict[str, list[ast.AST]] = {}
        for source in self, *self._helpers:
            for part in source.parts:
                stored = isinstance(getattr(part, "ctx", None), ast.Store)
                if not stored and (field := source.field_in(part)):
                    found.setdefault(field, []).append(part)
        return found

    @cached_property
    def parts_with_helpers(self) -> list[ast.AST]:
        """Its own, and those of each function in its file that it leads to."""
        parts, seen = list(self.parts), {self.function, None}
        for part in parts:
            if isinstance(part, ast.Call) and (helper := self.file.helper(part)) not in seen:
                seen.add(helper)
                parts += walk_body(helper) if helper else ()
        return parts

    @cached_property
    def _helpers(self) -> list[FunctionSource]:
        helpers = filter(None, map(self.file.helper, self._calls_given_state))
        return [FunctionSource(self.start, self.file, helper) for helper in helpers]

    @cached_property
    def _calls_given_state(self) -> list[ast.Call]:
        return [
            part
            for part in self.parts
            if isinstance(part, ast.Call)
            and any(map(self.is_state, [*part.args, *(word.value for word in part.keywords)]))
        ]

    @cached_property
    def may_read_anything(self) -> bool:
        """The state goes to code that cannot be seen from here."""
        return not self.function or len(self._helpers) < len(self._calls_given_state)

    @cached_property
    def writes(self) -> dict[str, list[ast.expr]]:
        """The expressions that it gives for each key, in a dict, a keyword or an assignment."""
        found: dict[str, list[ast.expr]] = {}
        given = {each for part in self.parts for each in _given_to_model(part)}
        for part in self.parts:
            for key, value in () if part in given else _entries(part):
                if key:
                    found.setdefault(key, []).append(value)
        return found

    def write(self, field: str) -> SourceLine:
        return self.line_of(next(iter(self.writes.get(field, ())), None))

    @cached_property
    def copies_state(self) -> bool:
        """It builds a value from the whole state, as in `{**state, ...}`."""
        sources = self, *self._helpers
        return any(source._is_copy_of_state(part) for source in sources for part in source.parts)

    def _is_copy_of_state(self, part: ast.AST) -> bool:
        match part:
            case ast.Dict(keys, values):
                return any(not k and self.is_state(v) for k, v in zip(keys, values, strict=True))
            case ast.BinOp(left, ast.BitOr()):
                return self.is_state(left)
            case ast.Call() if callee(part) in (*COPIERS, "items"):
                return any(map(self.is_state, _operands(part)))
        return False

    def carries(self, value: ast.AST, field: str, depth: int = 8) -> bool:
        """Whether an expression holds all that the field does, as `state["log"] + [line]` does."""
        if self.field_in(value) == field:
            return True
        inner: list[ast.expr] = []
        match value:
            case ast.Name(name):
                inner = self.bindings.get(name, [])
            case ast.BinOp(left, ast.Add(), right) | ast.IfExp(_, left, right):
                inner = [left, right]
            case ast.BinOp(left, ast.Sub(), ast.Constant()) | ast.Subscript(left, ast.Slice()):
                inner = [left]
            case ast.BoolOp(_, values) | ast.JoinedStr(values):
                inner = values
            case ast.FormattedValue(shown):
                inner = [shown]
            case ast.List(items) | ast.Tuple(items):
                inner = [item.value for item in items if isinstance(item, ast.Starred)]
            case ast.ListComp(ast.Name(), [loop]):
                inner = [loop.iter]
            case ast.Call() if callee(value) in (*COPIERS, "filter", "reversed", "sorted"):
                inner = _operands(value)
        return depth > 0 and any(self.carries(part, field, depth - 1) for part in inner)

    def assignment(self, field: str) -> ast.AST | None:
        """The first statement that assigns the field on the state."""
        for part in self.parts:
            if any(self.field_in(target) == field for target, _ in assignments(part)):
                return part
        return None

    def uses_after(self, statement: ast.AST, field: str) -> bool:
        """Whether it goes on to read the field, or to hand the state to other code."""
        end = getattr(statement, "end_lineno", 0)
        later = (part for part in self.parts if getattr(part, "lineno", 0) > end)
        return any(
            self.field_in(part) == field or part in self._calls_given_state for part in later
        )

    def mutation(self, is_root: Callable[[ast.AST], bool]) -> ast.AST | None:
        """The first statement that changes in place something inside what `is_root` accepts."""

        def within(part: ast.AST, depth: int = 8) -> bool:
            inner: list[ast.expr] = []
            match part:
                case ast.Name(name):
                    inner = self.bindings.get(name, [])
                case ast.Subscript(_, ast.Slice()):
                    pass
                case ast.Subscript(holder) | ast.Attribute(holder) | ast.BoolOp(_, [holder, *_]):
                    inner = [holder]
                case ast.Call(ast.Attribute(holder, "get" | "setdefault" | "values")):
                    inner = [holder]
            return is_root(part) or (depth > 0 and any(within(p, depth - 1) for p in inner))

        return next((part for part in self.parts if any(map(within, changed_by(part)))), None)

    @functools.cache  # noqa: B019 (a source lives as long as its graph)
    def mutation_of(self, field: str) -> ast.AST | None:
        return self.mutation(lambda part: self.field_in(part) == field)


@functools.lru_cache(maxsize=4096)
def source_of(code: Code | None) -> FunctionSource:
    """Empty for a library's function, which is not the user's to change."""
    if code is None or not code.text or is_library(code.file):
        return FunctionSource(NOWHERE, _parsed(""), None)
    lines = linecache.getlines(code.file)
    file = _parsed("".join(lines))
    # The file may have changed since the program was loaded.
    current = code.text.startswith("".join(lines[code.line - 1 : code.line]))

    def distance(function: Function) -> int:
        column = function.body.col_offset if isinstance(function, ast.Lambda) else 0
        return abs(column - code.column)

    function = min(file.at_line.get(code.line, []), key=distance, default=None)
    return FunctionSource(SourceLine(code.file, code.line), file, function if current else None)


def source_in(topology: Topology, name: str) -> FunctionSource:
    """That of a node, or of a `@task`. No graph lists those, so the nodes' files are searched."""
    if (node := topology.node(name)) and node.code:
        return source_of(node.code)
    for caller in (source_of(each.code) for each in topology.nodes):
        if caller.function and (task := caller.file.named.get(name)) and is_task(task):
            return FunctionSource(caller.line_of(task), caller.file, task)
    return source_of(None)


_parsed = functools.lru_cache(maxsize=64)(ParsedFile)


def _given_to_model(part: ast.AST) -> Iterator[ast.AST]:
    """The parts of what a chain, model or tool is asked, whose keys are not the state's."""
    if isinstance(part, ast.Call) and callee(part) in ("invoke", "ainvoke", "stream", "astream"):
        for argument in part.args:
            yield from ast.walk(argument)


def _entries(part: ast.AST) -> Iterator[tuple[str | None, ast.expr]]:
    if isinstance(part, ast.Dict):
        yield from zip(map(text_in, part.keys), part.values, strict=True)
    elif isinstance(part, ast.Call):
        name = callee(part) or "?"
        if name in COPIERS or name == "update" or (name[0].isupper() and name != "Command"):
            yield from ((word.arg, word.value) for word in part.keywords)
    for target, value in assignments(part):
        if isinstance(target, ast.Subscript):
            yield text_in(target.slice), value
        elif isinstance(target, ast.Attribute):
            yield target.attr, value


def _operands(call: ast.Call) -> list[ast.expr]:
    receiver = [call.func.value] if isinstance(call.func, ast.Attribute) else []
    return [*receiver, *call.args, *(word.value for word in call.keywords if not word.arg)]
