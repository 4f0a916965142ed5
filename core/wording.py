"""Wording that the runtime, the findings and the front ends share.

A sentence about a mistake names what is involved, then the fix.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from graphdbg.core.topology import END, START

if TYPE_CHECKING:
    from graphdbg.core.events import Cause, Task

_LISTED = 8


def code(name: object) -> str:
    """A name as the user would write it."""
    return {START: "START", END: "END"}.get(str(name), f"`{name}`")


def listing(names: Iterable[object], conjunction: str = "and") -> str:
    """As in "`a`, `b` and `c`"."""
    return _joined([code(name) for name in names], conjunction)


def nearest(name: object, known: Iterable[str]) -> str | None:
    """The known name that `name` is most likely a slip for."""
    from difflib import get_close_matches

    folded = {candidate.casefold(): candidate for candidate in known}
    if END in folded:
        folded.setdefault("end", END)
    matches = get_close_matches(str(name).casefold(), folded, n=1)
    return folded[matches[0]] if matches else None


def suggestion(name: object, known: Iterable[str], noun: str) -> str:
    """A sentence that offers the nearest name, or else lists those there are."""
    names = list(known)
    if match := nearest(name, names):
        return f"Did you mean {code(match)}?"
    if not names:
        return f"There are no {noun}."
    shown = [code(each) for each in names[:_LISTED]]
    if len(names) > _LISTED:
        shown.append(f"{len(names) - _LISTED} more")
    return f"The {noun} are {_joined(shown, 'and')}."


def unreachable(node: str) -> str:
    return (
        f"No path from START leads to {code(node)}, so it never runs. Add an edge to it, name it "
        "in a `path_map` or in `destinations`, or remove it."
    )


def dead_end(node: str) -> str:
    return (
        f'{code(node)} has no outgoing edge. Add one, such as `add_edge("{node}", END)`, or list '
        "the targets of its `Command` or `Send` in `destinations`."
    )


def endless_loop(nodes: Sequence[str]) -> str:
    return (
        f"The loop through {listing(nodes)} has no way to END. "
        "Leave it by a conditional edge that can return END."
    )


def write_conflict(writers: Sequence[str], field: str, step: int) -> str:
    """`writers` has a node's name once for each of its writes."""
    return (
        f"{_writers(writers)} wrote {code(field)} in step {step}, and it has no reducer. "
        "Give it one with `Annotated[..., reducer]`, or write separate fields."
    )


def overwrite_conflict(writers: Sequence[str], field: str, step: int) -> str:
    return (
        f"{_writers(writers)} wrote an `Overwrite` to {code(field)} in step {step}. "
        "Only one write in a step can replace a field."
    )


def unknown_key(node: str, key: object, fields: Iterable[str]) -> str:
    match = nearest(key, fields)
    fix = f"Did you mean {code(match)}?" if match else "Declare it in the state's schema."
    writer = "The input has" if node == START else f"{code(node)} wrote"
    return f"{writer} {code(key)}, which is not a field of the state. {fix}"


def unknown_target(chooser: str, target: object, nodes: Iterable[str]) -> str:
    """`chooser` is the node or the router that named `target`."""
    hint = suggestion(target, [*nodes, END], "targets")
    return f"{code(chooser)} chose {code(target)}, which is not a node. {hint}"


def outside_destinations(node: str, target: str, destinations: Iterable[str]) -> str:
    return (
        f"{code(node)} chose {code(target)}, but declares only {listing(destinations)}. "
        "Add it to the node's `destinations` or `Command[Literal[...]]`."
    )


def not_in_map(source: str, router: str, result: str, labels: Iterable[str]) -> str:
    """`result` and `labels` are text, as in `Router.labels`."""
    return (
        f"{code(router)}, the router after {code(source)}, returned {code(result)}, but its map "
        f"has only {listing(labels)}. Add {code(result)} to the map, or return one of those."
    )


def not_an_update(node: str, shown: str, names_a_node: bool = False) -> str:
    """`shown` is a short repr of what was returned."""
    fix = (
        "To choose the next node, return `Command(goto=...)` or use `add_conditional_edges`."
        if names_a_node
        else "Return a dict of the fields to change, a `Command`, or None."
    )
    return f"{code(node)} returned {shown}, which is not an update. {fix}"


def cycle(plans: Sequence[Sequence[str]]) -> str:
    """As in "`a` → `b` + `c` → `a`", from the nodes of each step of one lap."""
    return _circle([_step(plan) for plan in plans])


def recursion_limit(limit: int, plans: Sequence[Sequence[str]]) -> str:
    """`plans` holds the nodes of each of the last steps, oldest first."""
    steps = [_step(plan) for plan in plans]
    reached = f"The run reached its `recursion_limit` of {limit}"
    if lap := _repeated_tail(steps):
        return (
            f"{reached} in the cycle {_circle(lap)}. Check the condition that "
            "should end the cycle, or raise the limit in the config."
        )
    last = f" after {' → '.join(steps[-_LISTED:])}" if steps else ""
    return f"{reached}{last}. Raise the limit in the config if the run needs more steps."


def _step(plan: Sequence[str]) -> str:
    return " + ".join(map(code, dict.fromkeys(plan)))


def _circle(steps: Sequence[str]) -> str:
    return " → ".join([*steps, steps[0]])


def _repeated_tail(steps: Sequence[str]) -> Sequence[str]:
    """The cycle that accounts for most of the latest steps, from where it was first entered."""
    best: Sequence[str] = ()
    longest = 0
    for period in range(1, len(steps)):
        start = len(steps) - period
        while start and steps[start - 1] == steps[start - 1 + period]:
            start -= 1
        if (repeats := len(steps) - period - start) > longest:
            best, longest = steps[start : start + period], repeats
    return best


def _writers(writers: Sequence[str]) -> str:
    counts = dict.fromkeys(writers, 0)
    for name in writers:
        counts[name] += 1
    names = [code(name) + (f" (×{count})" if count > 1 else "") for name, count in counts.items()]
    return _joined(names, "and") + {1: "", 2: " both"}.get(len(names), " all")


def _joined(parts: Sequence[str], conjunction: str) -> str:
    if len(parts) < 2:
        return "".join(parts)
    return f"{', '.join(parts[:-1])} {conjunction} {parts[-1]}"


def node_text(name: str) -> str:
    return {START: "START", END: "END"}.get(name, name)


def plan_text(tasks: Iterable[Task]) -> str:
    counts = Counter(task.node for task in tasks)
    return ", ".join(node + (f" ×{n:,}" if n > 1 else "") for node, n in counts.items()) or "empty"


def causes_text(causes: Sequence[Cause]) -> str:
    """Why a task is planned, as in `sent by fan_out after split`."""
    joined = [cause.source for cause in causes if cause.kind == "join"]
    parts = [_cause_text(cause) for cause in causes if cause.kind != "join"]
    return (
        "; ".join(parts + ([f"join of {' and '.join(joined)}"] if joined else []))
        or "already planned"
    )


def _cause_text(cause: Cause) -> str:
    source = node_text(cause.source)
    router = "the router" if cause.router in ("<lambda>", "condition") else cause.router
    match cause.kind:
        case "route":
            return f"{router} returned {cause.label} after {source}"
        case "send":
            return f"sent by {router} after {source}" if router else f"sent by {source}"
        case "command":
            return f"Command from {source}"
        case "goto":
            return "set by goto"
    return f"edge from {source}"


def duration_text(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "<1 ms"
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
