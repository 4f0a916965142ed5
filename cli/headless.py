"""`graphdbg run`: the debugger's commands with no screen."""

from __future__ import annotations

import argparse
import dataclasses
import json
import sys
from typing import Any

from graphdbg.cli.api import Debugger
from graphdbg.cli.event_json import event_json
from graphdbg.cli.opening import opening_commands
from graphdbg.cli.trace import TRACED, trace_line
from graphdbg.core.debug import commands
from graphdbg.core.debug.describe import whereabouts
from graphdbg.core.debug.results import BreakpointChanged, FindingList
from graphdbg.core.debug.session import Session
from graphdbg.core.errors import LoadError
from graphdbg.core.events import (
    SEVERITIES,
    Event,
    Printed,
)
from graphdbg.core.recording.failures import format_failure
from graphdbg.core.recording.folder import is_temporary
from graphdbg.core.values.text import brief
from graphdbg.renderers.text import visible

REFUSED, INTERRUPTED_BY_USER = 2, 130


def emit(line: dict[str, Any]) -> None:
    print(json.dumps(line, allow_nan=False))


def say(text: str, *, error: bool = False) -> None:
    sys.stdout.flush()
    print(visible(text, multiline=True), file=sys.stderr if error else sys.stdout)


def failed_summary(message: str) -> dict[str, Any]:
    empty: dict[str, Any] = {
        "engine": None,
        "python": None,
        "state": None,
        "nodes": [],
        "calls": None,
        "findings": [],
        "error": message,
        "traceback": None,
        "recording": None,
    }
    return {"type": "summary", "status": "failed", **empty}


class HeadlessRun:
    """Runs the commands of `graphdbg run`, and prints output, replies and a summary."""

    def __init__(self, session: Session, options: argparse.Namespace) -> None:
        self._session, self._options = session, options
        self._debugger = Debugger(session, self._follow)
        self._early = 0
        self._shown = session.recording.newest() if session.has_recording else 0
        self._open_line = False

    def main(self) -> int:
        """Returns the exit status."""
        session, options = self._session, self._options
        try:
            self._debugger.open()
            status = self._commands()
        except KeyboardInterrupt:
            session.kill(unwinds=True)
            if session.cursor is None:
                raise
            self._follow()
            status = INTERRUPTED_BY_USER
        session.dismiss()
        self._follow()
        found = session.findings()
        self._summary(found)
        threshold = SEVERITIES.index(options.fail_on) if options.fail_on else len(SEVERITIES)
        severe = any(
            SEVERITIES.index(each.finding.severity) >= threshold for each in found.findings
        )
        return status or int(self._error() is not None or severe)

    def _error(self) -> str | None:
        """Why the run failed. On a full disk, the recording cannot hold the reason."""
        at, problem = self._session.position, self._session.problem
        if at.failure:
            return str(at.failure)
        return problem.message if problem and at.status == "paused" else None

    def _commands(self) -> int:
        session, options = self._session, self._options
        for line in opening_commands(options):
            if isinstance(result := commands.execute(session, line), commands.Refusal):
                raise LoadError(result.message)
            if isinstance(result, BreakpointChanged) and result.doubt:
                self._say(result.describe(), error=True)
        if not options.commands:
            session.finish()
            self._debugger.wait()
        for line in options.commands:
            if not options.json:
                self._say(f"(graphdbg) {line}")
            reply = self._debugger.do(line)
            if options.json:
                fields = {
                    f.name: getattr(reply, f.name)
                    for f in dataclasses.fields(reply)
                    if f.name != "jump"
                }
                emit({"type": "reply", **fields})
            if not (options.json and reply.ok):
                self._say(reply.text, error=not reply.ok)
            if not reply.ok:
                return REFUSED
            if commands.parse(line)[0].name == "quit":
                break
        return 0

    def _follow(self) -> None:
        """Print what has been recorded since the last call."""
        session, options = self._session, self._options
        early, self._early = session.early_output[self._early :], len(session.early_output)
        for output in early:
            if options.json and options.events:
                emit(
                    {
                        "type": "event",
                        "event": "output",
                        "step": 0,
                        "path": [],
                        "node": None,
                        "task": None,
                        **output._asdict(),
                    }
                )
            self._pass_on(output.stream, output.text)
        if session.has_recording:
            recording = session.recording
            traced = () if options.json or options.commands else TRACED
            kinds: tuple[type[Event], ...] = () if options.events else (Printed, *traced)
            newest = recording.newest()
            for moment in recording.since(*kinds, after=self._shown, until=newest):
                for line in (
                    event_json(recording, moment) if options.json and options.events else ()
                ):
                    emit(line)
                if isinstance(moment.event, Printed):
                    self._pass_on(moment.event.stream, moment.event.text)
                elif not options.json and (text := trace_line(recording, moment)):
                    self._say(visible(text))
            self._shown = newest
        sys.stdout.flush()

    def _pass_on(self, stream: str, text: str) -> None:
        aside = self._options.json or stream == "stderr"
        if aside:
            sys.stdout.flush()
        elif text:
            self._open_line = not text.endswith("\n")
        print(
            visible(text, multiline=True),
            end="",
            file=sys.stderr if aside else sys.stdout,
            flush=aside,
        )

    def _say(self, text: str, *, error: bool = False) -> None:
        if self._open_line:
            print()
            self._open_line = False
        say(text, error=error) if error else print(visible(text, multiline=True))

    def _summary(self, found: FindingList) -> None:
        session, at = self._session, self._session.position
        path = None if is_temporary(session.recording) else str(session.recording.path)
        if self._options.json:
            error = self._error()
            emit(
                {
                    "type": "summary",
                    "status": at.status if error is None else "failed",
                    "engine": session.recording.about().get("engine"),
                    "python": str(session.interpreter.path) if session.interpreter else None,
                    "state": self._debugger.state,
                    "nodes": self._debugger.nodes,
                    "calls": session.call_totals().to_json(),
                    "findings": found.to_json(),
                    "error": error,
                    "traceback": format_failure(at.failure) if at.failure else None,
                    "recording": path,
                }
            )
            return
        lines = [] if self._options.commands else [whereabouts(at, session.stop)]
        lines += [f"state  {brief(at.state, 2000)}"]
        lines += [f"calls  {totals.text()}"] if any(totals := session.call_totals()) else []
        lines += [found.describe()] if found.findings else []
        kept = path or "not kept, as the program encrypts its threads. Use `save` or --record."
        self._say("\n".join(["", *lines, f"recording  {kept}"]))
