"""The plan after an edit: the routers that chose it are asked again, and the rest is kept."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from graphdbg.core.debuggee.seed import live_values, revive
from graphdbg.core.engines.interface import Graph
from graphdbg.core.errors import Refused
from graphdbg.core.events import Checkpoint, Choice, Edited, Pairs, Routed, Task
from graphdbg.core.recording.causes import PlanCauses, TopologyIndex
from graphdbg.core.recording.failures import describe_failure
from graphdbg.core.recording.position import CallState, edits_before
from graphdbg.core.recording.progress import Progress
from graphdbg.core.recording.reader import Cursor, Recording
from graphdbg.core.recording.routes import describe_route
from graphdbg.core.tap import UNSET, Call
from graphdbg.core.topology import START
from graphdbg.core.values.paths import parse_path
from graphdbg.core.values.restore import is_lost
from graphdbg.core.values.revival import Revival
from graphdbg.core.values.text import brief
from graphdbg.core.values.tree import Box, Value, same

Apply = Callable[[dict[str, Any], Edited], None]
"""Makes an edit in a dict of live values."""


def replan(
    recording: Recording,
    cursor: Cursor,
    here: CallState,
    index: TopologyIndex,
    graph: Graph,
    call: Call,
    edit: Edited,
    apply: Apply,
) -> Edited:
    """Return the edit with the routers' new answers, and its checkpoint with the new plan."""
    assert edit.checkpoint
    checkpoint = edit.checkpoint
    commit, earlier = edits_before(recording, here.checkpoint_moment)
    if any(each.action in ("goto", "resend") for each in earlier):
        return edit
    committed = recording.checkpoint(commit.checkpoint or 0)
    if committed.source == "resume":
        return edit
    stepped = committed.source == "step" and committed.parent is not None
    before = recording.checkpoint(committed.parent or 0) if stepped else None
    progress = recording.progress(commit.round, Cursor(commit.id, cursor.branch))
    routers = {(router.source, router.name) for router in index.topology.routers}
    # After a lone task, its routers saw exactly what was then committed.
    alone = before is None or len(before.tasks) == 1
    revival = Revival()
    base = live_values(checkpoint.values, None, revival) if alone and progress.routes else {}
    if before and not alone and progress.routes:
        base = live_values(before.values, progress.mutated, revival)
    asked: list[Routed] = []
    of_state = [each for each in (*earlier, edit) if each.action != "configure"]
    for key, routes in progress.routes.items():
        view = dict(base)
        if before and not alone and key in progress.finished:
            edited = [str(parse_path(each.target)[0]) for each in of_state]
            _add_writes(view, before, progress, progress.finished[key].writes, graph, edited)
            for each in of_state:
                with contextlib.suppress(Refused):
                    apply(view, each)
        for place, route in enumerate(routes):
            if (route.node, route.router) in routers:
                routes[place] = _ask(graph, route, view, committed.step, call, revival)
                asked.append(routes[place])
    if not asked:
        return edit
    causes = PlanCauses()
    if before:
        causes.add_round(
            index,
            [Task(k, done.node) for k, done in _in_order(before, progress)],
            progress,
        )
        causes.add_waiting(before.deferred)
    else:
        causes.add_task(index, START, (), progress.routes[None])
    return edit._replace(
        checkpoint=_plan(checkpoint, causes, index, here.progress), routes=tuple(asked)
    )


def reroute(
    here: CallState, index: TopologyIndex, graph: Graph, call: Call, edit: Edited
) -> Edited:
    """Return a `write` with what its task's routers make of the new writes."""
    assert here.checkpoint
    progress, revival = here.progress, Revival()
    routes = progress.routes.get(edit.task, [])
    routers = {(router.source, router.name) for router in index.topology.routers}
    if not any((route.node, route.router) in routers for route in routes):
        return edit
    others = [pair for pair in progress.finished[edit.task or ""].writes if pair[0] != edit.target]
    view = live_values(here.values, progress.mutated, revival)
    _add_writes(view, here.checkpoint, progress, (*others, (edit.target, edit.value)), graph)
    step = here.checkpoint.step + 1
    asked = [
        _ask(graph, route, view, step, call, revival)
        if (route.node, route.router) in routers
        else route
        for route in routes
    ]
    return edit._replace(routes=tuple(asked))


def _in_order(before: Checkpoint, progress: Progress) -> list[tuple[str, Any]]:
    keys = dict.fromkeys([*(task.key for task in before.tasks), *progress.finished])
    return [(key, progress.finished[key]) for key in keys if key in progress.finished]


def _add_writes(
    view: dict[str, Any],
    before: Checkpoint,
    progress: Progress,
    writes: Pairs,
    graph: Graph,
    also: Sequence[str] = (),
) -> None:
    """Make `view` what a task's routers see. `also` are fields that the caller will change."""
    for field in {*also, *dict(writes)} & view.keys():
        # A copy of its own, since a reducer may change what it is given.
        view[field] = _copy(progress.mutated.get(field, before.values.get(field)), field)
    for field, value in writes:
        if not is_lost(value):
            view[field] = graph.reduce(field, view.get(field, UNSET), revive(value, field))


def _copy(value: Value, field: str) -> Any:
    return revive(value, field, Revival(private=[value.identity] if type(value) is Box else ()))


def _ask(
    graph: Graph, old: Routed, view: dict[str, Any], step: int, call: Call, revival: Revival
) -> Routed:
    try:
        result, targets = graph.route(old.node, old.router, dict(view), step, call)
    except Refused:
        raise
    except Exception as error:
        raise Refused(
            f"With that change the router `{old.router}` fails ({describe_failure(error)})."
            " To set the plan yourself, use `goto` first."
        ) from None
    # Captured here, so that what a Send shared with the state stays shared.
    inert = [target._replace(arg=revival.capture(target.arg)) for target in targets]
    return describe_route(old.task, old.node, old.router, result, inert, {})


def _plan(
    checkpoint: Checkpoint, causes: PlanCauses, index: TopologyIndex, progress: Progress
) -> Checkpoint:
    for task in (*checkpoint.tasks, *checkpoint.deferred):
        joined = [cause for cause in task.causes if cause.kind == "join"]
        if not task.sent and (joined or not task.causes):
            causes.named[task.node].update(dict.fromkeys(joined))
    joins = dict(checkpoint.joins)
    named = sorted(name for name in causes.named if name in index.nodes)
    eager = [name for name in named if not index.nodes[name].deferred]
    # A full join into a deferred node waits, and is released once nothing else is planned.
    for join in () if eager else index.topology.joins:
        if set(joins.get(join.key, ())) == set(join.sources):
            causes.add_joins(index, join.target, joins, ())
            named = sorted({*named, join.target})
            del joins[join.key]
    sends = [choice for choice, _ in causes.sends if choice.node in index.nodes]
    tasks = causes.tasks([*map(Choice, eager or named), *sends])
    waiting = [Task(name, name, causes.of(name)) for name in named if eager and name not in eager]
    return checkpoint._replace(
        tasks=carry_over(checkpoint.tasks, tasks, progress),
        deferred=tuple(waiting),
        joins=tuple(joins.items()),
        exits=causes.exits,
    )


def carry_over(old: Sequence[Task], new: Sequence[Task], progress: Progress) -> tuple[Task, ...]:
    """In a round that has begun, give tasks their old keys, and keep those that finished."""
    if not progress.started and not progress.finished:
        return tuple(new)
    unmatched: dict[tuple[str, str], list[Task]] = defaultdict(list)
    for task in old:
        unmatched[task.node, brief(task.arg, 200) if task.sent else ""].append(task)
    matches: dict[int, Task] = {}
    for place, task in enumerate(new):
        alike = unmatched[task.node, brief(task.arg, 200) if task.sent else ""]
        if twin := next((each for each in alike if same(each.arg, task.arg)), None):
            matches[place] = twin
            alike.remove(twin)
    taken = {task.key for task in matches.values()}
    left = [task for task in old if task.key not in taken]
    used, tasks = {task.key for task in old}, []
    for place, task in enumerate(new):
        twin = matches.get(place)
        if twin is None and (
            twin := next((t for t in left if t.sent and task.sent and t.node == task.node), None)
        ):
            left.remove(twin)
            # A subgraph that failed on the old argument must start again on the new one.
            twin = None if twin.key in progress.failed else twin
        key, count = twin.key if twin else task.key, 0
        while task.sent and not twin and key in used:
            key, count = f"{task.node}[{count}]", count + 1
        used.add(key)
        tasks.append(task._replace(key=key))
    tasks += [task for task in left if task.key in progress.finished]
    return tuple(sorted(tasks, key=lambda task: (task.sent, "" if task.sent else task.node)))
