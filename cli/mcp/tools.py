"""What the MCP tools do: debugger commands in, short text out, within the time allowed."""

from __future__ import annotations

import contextlib
import functools
import io
import time
from collections.abc import Sequence
from pathlib import Path

from graphdbg.cli import arguments
from graphdbg.cli.mcp.pages import Pages
from graphdbg.cli.mcp.worker import CommandWorker, place_text
from graphdbg.cli.opening import launch_from, open_session, opening_commands
from graphdbg.cli.runs import listing_text, select_runs
from graphdbg.core.analysis.result import Result
from graphdbg.core.debug import commands
from graphdbg.core.debug.commands.stores import edits_store
from graphdbg.core.debug.commands.table import number
from graphdbg.core.debug.describe import whereabouts
from graphdbg.core.debug.session import Session
from graphdbg.core.errors import LoadError, Refused
from graphdbg.core.recording.file import RecordingError
from graphdbg.core.values.paths import parse_path
from graphdbg.renderers.text import visible

PART_SIZE, REPLY_SIZE = 3000, 8000
"""The most characters for one command, and for all the commands of a request."""

RUN_NO_CODE = frozenset(
    [
        *("blame", "branch", "breakpoints", "call", "calls", "compare", "cost", "diff", "find"),
        *("findings", "help", "print", "rewind", "run", "runs", "store", "where", "why"),
    ]
)
"""What `inspect` takes. Moving back by stops is not here: it tests breakpoints' conditions."""


class ToolFailed(Exception):
    """A request that was not carried out in full. The message is the whole reply."""


class Tools:
    """Holds one debugged program or recording at a time."""

    def __init__(self) -> None:
        self._worker: CommandWorker | None = None
        self._pages = Pages()

    def runs(self, folder: str, words: str, limit: int) -> str:
        try:
            selection = select_runs(Path(folder).expanduser(), limit, words)
        except LoadError as error:
            raise ToolFailed(str(error)) from None
        listing = listing_text(selection._replace(runs=selection.runs[::-1]))
        return self._pages.first("\n".join([listing, *selection.folder.problems]), REPLY_SIZE)

    def open(self, target: str, options: Sequence[str], wait: float) -> str:
        named = target.split() if target.startswith("-m ") else [target]
        complaint = io.StringIO()
        try:
            with contextlib.redirect_stderr(complaint), contextlib.redirect_stdout(complaint):
                parsed = arguments.parse(["run", *named, *options])
            launch = launch_from(parsed, console=True)
            session = open_session(launch, parsed.record, parsed.program)
        except SystemExit:
            raise ToolFailed(complaint.getvalue().rpartition("error: ")[2].strip()) from None
        except (LoadError, Refused, RecordingError) as error:
            raise ToolFailed(str(error)) from None
        self.close()
        self._worker = worker = CommandWorker(session)
        worker.start(worker.open, time.monotonic())
        return self._in_turn([*opening_commands(parsed), *parsed.commands], wait)

    def execute(self, lines: Sequence[str], wait: float) -> str:
        worker, left = self._opened(), list(lines)
        while left and not worker.failed and _is_for_a_running_program(left[0]):
            worker.do(left.pop(0), wait=False)
        return self._in_turn(left, wait)

    def inspect(self, lines: Sequence[str]) -> str:
        parts = []
        for line in lines:
            try:
                parts.append(f"> {line}\n{self._look(line)}")
            except Refused as refusal:
                return self._reply([*parts, f"> {line}\n{refusal}"], failed=True)
        return self._reply(parts)

    def close(self) -> None:
        worker, self._worker = self._worker, None
        if worker:
            worker.session.close()

    def _in_turn(self, left: list[str], wait: float) -> str:
        worker, deadline = self._opened(), time.monotonic() + wait
        while left and worker.start(functools.partial(worker.do, left[0]), deadline):
            del left[0]
        finished = worker.wait(deadline)
        parts, failed = worker.take()
        closing = [] if finished else [_still_running(worker.session, wait)]
        closing += [f"Not run: {'; '.join(left)}"[:PART_SIZE]] if left else []
        return self._reply(
            parts or ([place_text(worker.session)] if finished else []), closing, failed
        )

    def _look(self, line: str) -> str:
        word, _, rest = line.strip().partition(" ")
        if word == "more":
            return self._pages.rest(number(rest.strip(), "cut text"))
        command, rest = commands.parse(line)
        if command.name not in RUN_NO_CODE:
            raise Refused(f"`{command.name}` can run code, so give it to `execute`.")
        if command.name == "store" and edits_store(rest):
            raise Refused("An edit of the store can run code, so give it to `execute`.")
        session = self._opened().session
        session.catch_up()
        result = commands.attempt(
            lambda: (
                _value(session, rest) if command.name == "print" else command.handler(session, rest)
            )
        )
        if isinstance(result, commands.Refusal):
            raise Refused(result.message)
        return commands.reply(session, line, result).text

    def _opened(self) -> CommandWorker:
        if self._worker is None:
            raise ToolFailed("Nothing is open. Call `open` with a program or a recording.")
        return self._worker

    def _reply(
        self, parts: Sequence[str], closing: Sequence[str] = (), failed: bool = False
    ) -> str:
        shown = [self._pages.first(visible(part, multiline=True), PART_SIZE) for part in parts]
        text = "\n\n".join([self._pages.first("\n\n".join(shown), REPLY_SIZE), *closing]).strip()
        if failed:
            raise ToolFailed(text)
        return text


def _is_for_a_running_program(line: str) -> bool:
    try:
        return commands.parse(line)[0].timing == "at once"
    except Refused:
        return False


def _value(session: Session, text: str) -> Result:
    try:
        path = parse_path(text or "state")
    except Refused:
        raise Refused(
            "Here `print` takes a path, such as `messages[-1].content`."
            " Give an expression to `execute`."
        ) from None
    return session.value(path)


def _still_running(session: Session, wait: float) -> str:
    session.catch_up()
    place = f" {whereabouts(session.position)}" if session.is_running and session.cursor else ""
    return (
        f"Still running after {wait:g} s.{place}\n"
        "Call `execute` with no commands to wait longer, or with `pause` or `kill`."
    )
