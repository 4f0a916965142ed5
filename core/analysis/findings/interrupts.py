"""Rules for `interrupt()`: one that an `except` caught, and code that a resume runs again."""

from __future__ import annotations

import ast
import builtins
import functools
from collections.abc import Iterator

from graphdbg.core.analysis.findings.context import RuleContext, RuleMatch
from graphdbg.core.analysis.findings.function_source import (
    MUTATORS,
    Function,
    FunctionSource,
    callee,
    changed_by,
)
from graphdbg.core.values.text import brief
from graphdbg.core.wording import code

_GRAPH_CALLS = frozenset({"invoke", "ainvoke", "stream", "astream"})
_HARMLESS = frozenset(
    {*dir(builtins), *dir(str), *dir(dict), *dir(list), *dir(set)}
    | {"asdict", "cast", "dedent", "deepcopy", "dumps", "loads", "model_copy", "model_dump"}
    | {"debug", "get_config", "get_stream_writer", "info", "result", "sleep", "warning"}
) - {*MUTATORS, "exec", "input", "next", "open", "setattr"}
"""Calls that change nothing, or whose repetition nobody minds."""


def swallowed(context: RuleContext) -> Iterator[RuleMatch]:
    for done in context.progress.finished.values():
        if done.swallowed:
            yield _swallowed(context, done.node, f"interrupt({brief(done.swallowed[0], 50)})")
    for failed in context.failures() if context.progress.failed else ():
        replaced = (failed.failure.cause or "").startswith("GraphInterrupt")
        if failed.node and replaced:
            yield _swallowed(context, failed.node, "interrupt()")


def _swallowed(context: RuleContext, node: str, call: str) -> RuleMatch:
    message = (
        f"{code(node)} caught the exception by which `{call}` pauses, so the run went on with no "
        "answer. Move the call out of the `try`, or put `except GraphInterrupt: raise` first."
    )
    source = context.source(node)
    tries = [part for part in source.parts if isinstance(part, ast.Try) and part.handlers]
    around = [each for each in tries if "interrupt" in map(callee, ast.walk(each))] or tries
    return RuleMatch(
        node, message, (node,), source.line_of(around[0].handlers[-1] if around else None)
    )


def repeats_on_resume(context: RuleContext) -> Iterator[RuleMatch]:
    for task, (_, asked) in context.progress.interrupted.items():
        source = context.source(asked.node)
        # A library's node is not the user's to rearrange.
        if task in context.progress.finished or "site-packages" in (source.line_of(None)[0] or ""):
            continue
        pauses = frozenset({"interrupt"}) if asked.questions else _GRAPH_CALLS
        # Where a subgraph asked, which of the calls was the subgraph's is unknown.
        reached = len(asked.answers) + 1 if asked.questions else 1
        if effect := _effect_before(source, pauses, reached):
            shown = ast.unparse(effect).partition("\n")[0]
            message = (
                f"Resuming runs {code(asked.node)} again from its first line, so "
                f"`{shown if len(shown) <= 60 else shown[:59] + '…'}`, which comes before the "
                "`interrupt()`, happens twice. Move it after the pause, or into a node of its own."
            )
            yield RuleMatch(asked.node, message, (asked.node,), source.line_of(effect))


@functools.lru_cache(maxsize=256)
def _effect_before(source: FunctionSource, pauses: frozenset[str], reached: int) -> ast.AST | None:
    """The first effect that precedes one of the first `reached` pauses."""
    effect = None
    for part, is_pause in _pauses_and_effects(source, pauses):
        if not is_pause:
            effect = effect or part
        elif effect or not (reached := reached - 1):
            return effect
    return None


def _pauses_and_effects(
    source: FunctionSource, pauses: frozenset[str], depth: int = 3
) -> Iterator[tuple[ast.AST, bool]]:
    """The pauses and the effects of a function and of the helpers in its file, in order."""
    shared = {
        n
        for part in source.parts
        if isinstance(part, ast.Global | ast.Nonlocal)
        for n in part.names
    }
    for part in _in_order(source.function, pauses) if source.function else ():
        helper = source.file.helper(part) if isinstance(part, ast.Call) else None
        if callee(part) in pauses:
            yield part, True
        elif helper and _is_task(helper):
            continue  # Its result is saved.
        elif helper and depth:
            inner = list(
                _pauses_and_effects(
                    FunctionSource(source.start, source.file, helper), pauses, depth - 1
                )
            )
            asks = any(is_pause for _, is_pause in inner)
            yield from inner if asks else [(part, False) for _ in inner[:1]]
        elif _has_effect(source, part, shared):
            yield part, False


def _in_order(part: ast.AST, pauses: frozenset[str]) -> Iterator[ast.AST]:
    """Parts as they are evaluated, less the branches that leave without pausing."""
    skipped: list[ast.AST] = list(getattr(part, "decorator_list", ()))
    for branch in (part.body, part.orelse) if isinstance(part, ast.If) else ():
        leaves = branch and isinstance(branch[-1], ast.Return | ast.Raise)
        if leaves and pauses.isdisjoint(callee(each) for s in branch for each in ast.walk(s)):
            skipped += branch
    for child in ast.iter_child_nodes(part):
        if child not in skipped and not isinstance(child, Function):
            yield from _in_order(child, pauses)
    yield part


def _is_task(function: ast.AST) -> bool:
    decorators = getattr(function, "decorator_list", ())
    return any(ast.unparse(each).partition("(")[0].endswith("task") for each in decorators)


def _has_effect(source: FunctionSource, part: ast.AST, shared: set[str]) -> bool:
    def is_own(holder: ast.AST, depth: int = 8) -> bool:
        if isinstance(holder, ast.Subscript | ast.Attribute):
            return source.is_state(holder.value) or is_own(holder.value, depth)
        if not isinstance(holder, ast.Name):
            return callee(holder) not in ("get", "setdefault")
        bound = [] if holder.id in shared else source.bindings.get(holder.id, [])
        return bool(bound) and (not depth or all(is_own(value, depth - 1) for value in bound))

    name = callee(part)
    match part:
        case ast.Assign([target]) | ast.AugAssign(target):
            if isinstance(target, ast.Name):
                return target.id in shared
            return isinstance(target, ast.Subscript | ast.Attribute) and not is_own(target)
        case ast.Call() if name in MUTATORS:
            return not all(map(is_own, changed_by(part)))
        case ast.Call():
            return name is None or not (name in _HARMLESS or name[0].isupper())
    return False
