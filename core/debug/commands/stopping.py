"""Commands on breakpoints and watchpoints."""

from __future__ import annotations

from graphdbg.core.debug.breakpoints import parse_break, parse_watch
from graphdbg.core.debug.commands.table import Answer, command, in_any_graph, number
from graphdbg.core.debug.session import Session
from graphdbg.core.protocol import Breakpoint


def _set(session: Session, point: Breakpoint) -> Answer:
    point = session.breakpoints.add(point)
    session.retarget()
    return Answer(f"Breakpoint {point.number}: {point}")


@command(
    "break [after] NODE [hit N] [if EXPR]",
    "Stop at the plan that holds a node, or after it at the commit",
    "b",
    takes="node",
)
def break_(session: Session, text: str) -> Answer:
    if not text:
        return breakpoints(session, text) or Answer()
    within = session.position.path if session.cursor else ()
    return _set(session, in_any_graph(session, lambda graph: parse_break(text, graph, within)))


@command(
    "watch PATH [hit N] [if EXPR]", "Stop at the commit that changes a value", "w", takes="path"
)
def watch(session: Session, text: str) -> Answer:
    return _set(session, in_any_graph(session, lambda graph: parse_watch(text, graph)))


@command("delete N", "Remove a breakpoint", takes="number")
def delete(session: Session, text: str) -> Answer:
    point = session.breakpoints[number(text, "breakpoint")]
    session.breakpoints.remove(point.number)
    session.retarget()
    return Answer(f"Deleted breakpoint {point.number}: {point}")


def _switch(session: Session, text: str, enabled: bool) -> Answer:
    point = session.breakpoints.put(
        session.breakpoints[number(text, "breakpoint")]._replace(enabled=enabled)
    )
    session.retarget()
    return Answer(f"Breakpoint {point.number} is {'on' if enabled else 'off'}: {point}")


@command("disable N", "Switch a breakpoint off", takes="number")
def disable(session: Session, text: str) -> Answer:
    return _switch(session, text, enabled=False)


@command("enable N", "Switch it on again", takes="number")
def enable(session: Session, text: str) -> Answer:
    return _switch(session, text, enabled=True)


@command("breakpoints", "List the breakpoints, and the interrupts compiled in")
def breakpoints(session: Session, _: str) -> Answer:
    rows = [
        f"{point.number}  {point}{'' if point.enabled else '  (off)'}"
        for point in session.breakpoints
    ]
    graph = session.topology
    rows += [f"-  interrupt_before {node}  (compiled in)" for node in graph.interrupt_before]
    rows += [f"-  interrupt_after {node}  (compiled in)" for node in graph.interrupt_after]
    return Answer("\n".join(rows) or "No breakpoints are set.")
