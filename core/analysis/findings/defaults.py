"""The rule for a default that the schema declares and the state never gets."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterator

from graphdbg.core.analysis.findings.context import (
    RuleContext,
    RuleMatch,
    is_empty,
    is_sent,
    member,
    node_source,
)
from graphdbg.core.analysis.findings.function_source import NOWHERE, SourceLine
from graphdbg.core.analysis.findings.syntax import callee, is_empty_literal
from graphdbg.core.recording.causes import TopologyIndex
from graphdbg.core.tap import UNSET
from graphdbg.core.topology import Field
from graphdbg.core.values.text import brief
from graphdbg.core.wording import code

_EMPTY = frozenset({"None", "False", "0", "0.0", "''", "b''", "[]", "{}", "()", "set()"})
_EMPTY_MAKERS = frozenset({"Counter", "OrderedDict", "defaultdict", "deque", "frozenset"})


def ignored(context: RuleContext) -> Iterator[RuleMatch]:
    if context.before is None and context.after and context.after.step <= 0:
        for field in context.topology_index.fields.values():
            if field.reducer and field.default and field.default not in _EMPTY:
                yield from _started_empty(context, field)
    elif relying := _reads_relying_on_default(context.topology_index):
        for task, started in context.progress.started.items():
            node = getattr(started.event, "node", "")
            for field, where in () if is_sent(task, node) else relying.get(node, ()):
                if context.value(field.name) is UNSET:
                    message = (
                        f"{code(node)} read {code(field.name)} and got None: nothing has set it, "
                        f"and its default of {field.default} has no effect in a TypedDict. Pass "
                        "it in the input, or make the state a dataclass."
                    )
                    yield RuleMatch(field.name, message, (node,), where)


def _started_empty(context: RuleContext, field: Field) -> Iterator[RuleMatch]:
    assert context.after
    value = member(context.after.values, field.name)
    if not is_empty(value) or member(context.input, field.name) is not UNSET:
        return
    if default := _declared(context.topology_index, field):
        text, where, certain = default
        message = (
            f"{code(field.name)} has a reducer, so it starts from {brief(value)}, and its default "
            f"of {text} is ignored. Pass the starting value in the input."
        )
        yield RuleMatch(field.name, message, (), where, certain, same_in_parent=True)


@functools.lru_cache(maxsize=256)
def _declared(topology_index: TopologyIndex, field: Field) -> tuple[str, SourceLine, bool] | None:
    """The default as text, its line, and whether it is known to hold something; None if empty.

    The program's own `default_factory` is never called, so only its text can tell.
    """
    text, where, made = field.default or "", NOWHERE, None
    for source in (node_source(topology_index, node) for node in topology_index.nodes):
        if value := source.file.defaults.get(field.name):
            where = source.line_of(value)
            lambdas = (part.body for part in ast.walk(value) if isinstance(part, ast.Lambda))
            made = next(lambdas, None)
            break
    if not text.endswith("()"):
        return text, where, True
    if made is None:
        return None if text.removesuffix("()") in _EMPTY_MAKERS else (text, where, False)
    if is_empty_literal(made) or callee(made) in _EMPTY_MAKERS:
        return None
    return ast.unparse(made), where, not isinstance(made, ast.Call | ast.Name)


@functools.lru_cache(maxsize=256)
def _reads_relying_on_default(
    topology_index: TopologyIndex,
) -> dict[str, list[tuple[Field, SourceLine]]]:
    """By node, each `state.get(...)` with no fallback, of a TypedDict's key that has a default."""
    found: dict[str, list[tuple[Field, SourceLine]]] = {}
    for field in (
        topology_index.topology.fields if topology_index.topology.schema_kind == "dict" else ()
    ):
        if field.default and field.default not in _EMPTY and not field.reducer:
            for node in topology_index.nodes:
                source = node_source(topology_index, node)
                guarded = [
                    part.values[0] if isinstance(part, ast.BoolOp) else part.left
                    for part in source.parts
                    if isinstance(part, ast.BoolOp)
                    or (isinstance(part, ast.Compare) and type(part.ops[0]) in (ast.Is, ast.IsNot))
                ]
                for read in source.reads.get(field.name, ()):
                    if isinstance(read, ast.Call) and len(read.args) == 1 and read not in guarded:
                        found.setdefault(node, []).append((field, source.line_of(read)))
    return found
