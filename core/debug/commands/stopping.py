"""Commands on breakpoints and watchpoints."""

from __future__ import annotations

from graphdbg.core.analysis.result import Result
from graphdbg.core.debug.commands.table import command, number
from graphdbg.core.debug.session import Session


@command(
    "Stop",
    "break [after] NODE [hit N] [if EXPR]",
    "Stop at the plan that holds a node, or after it at the commit",
    "b",
    takes="node",
    timing="at once",
)
def break_(session: Session, text: str) -> Result:
    if not text:
        return session.breakpoints()
    return session.add_breakpoint(session.parse_breakpoint(f"break {text}"))


@command(
    "Stop",
    "watch PATH [hit N] [if EXPR]",
    "Stop at the commit that changes a value",
    "w",
    takes="path",
    timing="at once",
)
def watch(session: Session, text: str) -> Result:
    return session.add_breakpoint(session.parse_breakpoint(f"watch {text}"))


@command("Stop", "delete N", "Remove a breakpoint", takes="number", timing="at once")
def delete(session: Session, text: str) -> Result:
    return session.delete_breakpoint(number(text, "breakpoint"))


@command("Stop", "disable N", "Switch a breakpoint off", takes="number", timing="at once")
def disable(session: Session, text: str) -> Result:
    return session.enable_breakpoint(number(text, "breakpoint"), enabled=False)


@command("Stop", "enable N", "Switch it on again", takes="number", timing="at once")
def enable(session: Session, text: str) -> Result:
    return session.enable_breakpoint(number(text, "breakpoint"), enabled=True)


@command("Stop", "breakpoints", "List the breakpoints, and the interrupts compiled in")
def breakpoints(session: Session, _: str) -> Result:
    return session.breakpoints()
