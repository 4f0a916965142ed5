"""Rules for `interrupt()`: one that an `except` caught, and what a resume runs and asks again."""

from __future__ import annotations

import ast
import builtins
import functools
from collections.abc import Iterator

from graphdbg.core.analysis.findings.agents import origins
from graphdbg.core.analysis.findings.context import RuleContext, RuleMatch
from graphdbg.core.analysis.findings.function_source import FunctionSource
from graphdbg.core.analysis.findings.syntax import MUTATORS, Function, callee, changed_by, is_task
from graphdbg.core.events import CallEnded, CallStarted, Interrupted
from graphdbg.core.tap import UNSET
from graphdbg.core.values.diff import changes
from graphdbg.core.values.text import brief
from graphdbg.core.values.tree import kind_of, same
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
        if task in context.progress.finished:
            continue
        source = context.source(asked.node)
        pauses = frozenset({"interrupt"}) if asked.questions else _GRAPH_CALLS
        # Where a subgraph asked, which of the calls was the subgraph's is unknown.
        reached = len(asked.answers) + 1 if asked.questions else 1
        if effect := _effect_before(source, pauses, reached):
            text = ast.unparse(effect).partition("\n")[0]
            shown = code(text if len(text) <= 60 else f"{text[:59]}…")
        elif asked.questions and (tool := _tool_that_ran(context, task)):
            shown = f"the call of {code(tool)}"
        else:
            continue
        message = (
            f"Resuming runs {code(asked.node)} again from its first line, so {shown}, which comes "
            "before the `interrupt()`, happens twice. Move it after the pause, or into a node of "
            "its own."
        )
        yield RuleMatch(asked.node, message, (asked.node,), source.line_of(effect))


def _tool_that_ran(context: RuleContext, task: str) -> str:
    for moment in context.progress.inner_calls.get(task, ()):
        if (
            type(end := moment.event) is CallEnded
            and not end.failure
            and end.finish != "interrupted"
        ):
            start = context.recording.moment(end.start).event
            if type(start) is CallStarted and start.kind == "tool":
                return start.name
    return ""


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
        elif helper and is_task(helper):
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
    """Parts as they are evaluated, less the branches that do not lead to the pause."""
    skipped: list[ast.AST] = list(getattr(part, "decorator_list", ()))
    branches = [part.body, part.orelse] if isinstance(part, ast.If) else []
    branches += [case.body for case in part.cases] if isinstance(part, ast.Match) else []
    pausing = [
        branch
        for branch in branches
        if not pauses.isdisjoint(callee(each) for line in branch for each in ast.walk(line))
    ]
    for branch in branches:
        leaves = branch and isinstance(branch[-1], ast.Return | ast.Raise | ast.Continue)
        if branch not in pausing and (leaves or pausing):
            skipped += branch
    for child in ast.iter_child_nodes(part):
        if child not in skipped and not isinstance(child, Function):
            yield from _in_order(child, pauses)
    yield part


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


def _asker(context: RuleContext, task: str, node: str) -> tuple[str, FunctionSource]:
    """In a `ToolNode`, the question is a tool's."""
    for call in origins.calls_in(context, task):
        if (source := origins.tool_source(context, call.name)).function:
            return f"The tool {code(call.name)} in {code(node)}", source
    return code(node), context.source(node)


def question_changed(context: RuleContext) -> Iterator[RuleMatch]:
    for done in context.progress.finished.values() if context.progress.interrupted else ():
        answered = {
            len(event.answers): event.questions[0][1]
            for moment in context.recording.round(context.moment.round, context.cursor)
            if isinstance(event := moment.event, Interrupted)
            if event.task == done.task and event.questions
        }
        changed = [
            (answered[place], now)
            for place, now in enumerate(done.asked)
            if place in answered and not same(answered[place], now)
        ]
        for then, now in changed[:1]:
            if kind_of(then) == kind_of(now) != "str" and (
                part := next(changes(then, now, ()), None)
            ):
                then, now = (None if side is UNSET else side for side in (part.old, part.new))
            who, source = _asker(context, done.task, done.node)
            message = (
                f"{who} asked about {brief(then, 60)}, but ran again on resume and came to"
                f" {brief(now, 60)}, to which the old answer was applied. Make what is asked about"
                " in an earlier node, or in a `@task`."
            )
            where = source.find(lambda part: callee(part) == "interrupt")
            yield RuleMatch(done.node, message, (done.node,), where)
