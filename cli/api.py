"""The debugger from Python."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import TracebackType
from typing import Any, Literal

from graphdbg.cli.opening import (
    allows_spare,
    call_options,
    disabled_rules,
    is_recording,
    open_session,
    recording_path,
    render,
)
from graphdbg.core.debug import commands
from graphdbg.core.debug.commands import Reply
from graphdbg.core.debug.session import Session
from graphdbg.core.errors import LoadError, Refused
from graphdbg.core.events import Finding
from graphdbg.core.protocol import Launch
from graphdbg.core.values.text import to_json

_POLL_SECONDS = 0.05


class Debugger:
    """A session that is driven one command at a time, each waiting for its stop."""

    def __init__(self, session: Session, meanwhile: Callable[[], None] = lambda: None) -> None:
        self.session = session
        self._meanwhile = meanwhile

    def do(self, command: str) -> Reply:
        """Run a debugger command. One that is refused has `ok` false and says why in `text`."""
        result = commands.execute(self.session, command)
        self.wait()
        return commands.reply(self.session, command, result)

    @property
    def state(self) -> Any:
        """The state at the cursor, as JSON data."""
        return to_json(self.session.position.state)

    @property
    def status(self) -> str:
        return self.session.position.status

    @property
    def nodes(self) -> list[str]:
        """The root graph's nodes that ran to reach the cursor, in the latest run."""
        return list(self.session.trail().latest)

    @property
    def findings(self) -> list[Finding]:
        return [each.finding for each in self.session.findings().findings]

    def wait(self) -> None:
        while not self.session.wait(_POLL_SECONDS):
            self._meanwhile()
        self._meanwhile()

    def load(self) -> None:
        """Wait for the program to load. Raises `LoadError` if it offers no one graph."""
        session = self.session
        self.wait()
        if session.activity == "choosing":
            base = session.launch.target
            listed = "".join(f"\n  {base}:{name}" for name in session.choices)
            raise LoadError(f"There are several graphs. Name one:{listed}")
        if session.activity == "unloaded" and session.problem:
            raise LoadError(session.problem.message)

    def open(self) -> None:
        """Load the program and bring it to its first plan."""
        self.load()
        if self.session.activity == "ready":
            try:
                if not self.session.begin():
                    self.session.start({})
            except Refused as refusal:
                raise LoadError(str(refusal)) from None
            self.load()

    def close(self) -> None:
        self.session.close()

    def __enter__(self) -> Debugger:
        return self

    def __exit__(self, *_: type[BaseException] | BaseException | TracebackType | None) -> None:
        self.close()


def debug(
    target: object,
    input: Any = None,
    *,
    config: dict[str, Any] | None = None,
    context: Any = None,
    arguments: Sequence[str] = (),
    engine: Literal["auto", "native", "langgraph"] = "auto",
    record: str | Path | None = None,
    thread: str | None = None,
    checkpoints: str | None = None,
    program: str | None = None,
    python: str | Path | None = None,
    live: Sequence[str] = (),
    tools: Sequence[str] = (),
) -> Debugger:
    """Debug a graph object in this process, or a TARGET in a child; stops at the first plan."""
    named = isinstance(target, str | os.PathLike)
    # A recorded run is forked with the Python that made it, and a program runs with this one.
    knows_python = named and not program and is_recording(str(target))
    graph_only = any(each is not None for each in (input, thread, checkpoints))
    project = program or str(target) if named else ""
    launch = Launch(
        str(target) if named else "",
        tuple(arguments),
        input,
        config,
        context,
        engine,
        thread,
        checkpoints,
        recording=Path() if named else recording_path(record),
        graph_only=graph_only,
        python=str(python) if python else None if knows_python else sys.executable,
        keeps_spare=named and allows_spare(),
        disabled_rules=disabled_rules((), project),
        **call_options(live, tools, project),
    )
    if named:
        session = open_session(launch, record, program)
    else:
        from graphdbg.core.debuggee.in_process import InProcessLink

        session = Session(launch, render, functools.partial(InProcessLink, target))
        session.load()
    debugger = Debugger(session)
    with contextlib.ExitStack() as on_failure:
        on_failure.callback(debugger.close)
        debugger.open()
        on_failure.pop_all()
    return debugger
