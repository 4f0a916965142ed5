"""What a session's methods return. The answers of `core.analysis` are results too."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from graphdbg.core import wording
from graphdbg.core.analysis.result import Result
from graphdbg.core.debug.describe import failure_heading, finding_text, whereabouts
from graphdbg.core.events import Finding
from graphdbg.core.protocol import Breakpoint, Stop
from graphdbg.core.recording.failures import format_failure
from graphdbg.core.recording.position import Position
from graphdbg.core.recording.reader import Branch, RecordedFinding
from graphdbg.core.topology import NodePath
from graphdbg.core.values.paths import format_path
from graphdbg.core.values.text import to_json

# Looking


@dataclass(frozen=True)
class Location(Result):
    """Where the cursor is."""

    at: Position
    stop: Stop | None = None
    locals: Sequence[Mapping[str, str]] = ()
    """At a failure, the variables of each line, while the program still has them."""

    def describe(self) -> str:
        text, failure = whereabouts(self.at, self.stop), self.at.failure
        if not (failure and self.locals):
            return text
        lines = [failure_heading(self.at)]
        for line, names in zip(failure.lines, self.locals, strict=False):
            lines.append(f'  File "{line.file}", line {line.number}, in {line.function}')
            lines += [f"    {line.text}", *(f"      {n} = {value}" for n, value in names.items())]
        return "\n".join([*lines, format_failure(failure._replace(lines=()))])

    def to_json(self) -> dict[str, Any]:
        at, failure = self.at, self.at.failure
        variables = dict(enumerate(self.locals))
        return {
            "branch": at.cursor.branch,
            "task": at.task,
            "reason": self.stop.reason if self.stop else "",
            "questions": [to_json(question.value) for question in at.questions],
            "error": str(failure) if failure else None,
            "traceback": [
                {
                    "file": line.file,
                    "line": line.number,
                    "function": line.function,
                    "text": line.text,
                    "locals": dict(variables.get(depth, {})),
                }
                for depth, line in enumerate(failure.lines if failure else ())
            ],
        }


@dataclass(frozen=True)
class Evaluated(Result):
    """The value of an expression."""

    text: str
    value: Any
    """As JSON data."""

    def describe(self) -> str:
        return self.text

    def to_json(self) -> Any:
        return self.value


@dataclass(frozen=True)
class FindingList(Result):
    """Findings, oldest first. One that needed no run has no step."""

    findings: Sequence[RecordedFinding]
    from_run: bool = True

    def describe(self) -> str:
        lines = [finding_text(each.finding, each.step, each.times) for each in self.findings]
        return "\n".join(lines) or "No findings."

    def to_json(self) -> list[dict[str, Any]]:
        return [
            _finding_json(each.finding, each.step if self.from_run else None, each.times)
            for each in self.findings
        ]


def _finding_json(finding: Finding, step: int | None, times: int) -> dict[str, Any]:
    return {
        "rule": finding.rule,
        "severity": finding.severity,
        "message": finding.message,
        "step": step,
        "nodes": ["/".join(path) for path in finding.nodes],
        "file": finding.file,
        "line": finding.line,
        "count": times,
    }


@dataclass(frozen=True)
class BranchList(Result):
    """Every branch, with the checkpoint that it leaves its parent at."""

    branches: Sequence[tuple[Branch, int | None]]
    current: int
    names: Sequence[str]
    """Each after its change."""

    def describe(self) -> str:
        return "\n".join(
            f"{'*' if branch.id == self.current else ' '} {branch.id}  {self.names[branch.id]}"
            + (f", from checkpoint {origin}" if branch.fork else "")
            for branch, origin in self.branches
        )

    def to_json(self) -> list[dict[str, Any]]:
        return [
            {
                "number": branch.id,
                "label": branch.label,
                "name": self.names[branch.id],
                "parent": branch.parent,
                "checkpoint": origin,
                "current": branch.id == self.current,
            }
            for branch, origin in self.branches
        ]


# Stopping


def _breakpoint_json(point: Breakpoint) -> dict[str, Any]:
    return {
        "number": point.number,
        "kind": point.kind,
        "node": "/".join(point.node) or None,
        "path": format_path(point.path) if point.path else None,
        "call": point.call or None,
        "condition": point.condition,
        "hit": point.hit,
        "enabled": point.enabled,
    }


@dataclass(frozen=True)
class BreakpointChanged(Result):
    """A breakpoint, and what was done to it."""

    point: Breakpoint
    change: Literal["set", "deleted", "on", "off"]
    doubt: str = ""
    """Why it may never stop."""

    def describe(self) -> str:
        if self.change == "deleted":
            return f"Deleted breakpoint {self.point.number}: {self.point}"
        switched = "" if self.change == "set" else f" is {self.change}"
        return f"Breakpoint {self.point.number}{switched}: {self.point}\n{self.doubt}".strip()

    def to_json(self) -> dict[str, Any]:
        return _breakpoint_json(self.point)


class CompiledInterrupt(NamedTuple):
    """An `interrupt_before` or `interrupt_after` that a graph was compiled with."""

    kind: Literal["before", "after"]
    node: NodePath

    def __str__(self) -> str:
        return f"interrupt_{self.kind} {'/'.join(self.node)}"


@dataclass(frozen=True)
class BreakpointList(Result):
    """The user's breakpoints, and the interrupts compiled in at any depth."""

    points: tuple[Breakpoint, ...] = ()
    stops: Mapping[int, int] = field(default_factory=dict)
    """How often each has stopped a move, by its number."""
    compiled: tuple[CompiledInterrupt, ...] = ()

    def describe(self) -> str:
        rows = [f"{each.number}  {each}{'' if each.enabled else '  (off)'}" for each in self.points]
        rows += [f"-  {each}  (compiled in)" for each in self.compiled]
        return "\n".join(rows) or "No breakpoints are set."

    def to_json(self) -> list[dict[str, Any]]:
        compiled = [Breakpoint(0, *each) for each in self.compiled]
        return [
            _breakpoint_json(each)
            | {"number": each.number or None, "stops": self.stops.get(each.number, 0)}
            for each in (*self.points, *compiled)
        ]


# Moving and changing


@dataclass(frozen=True)
class Blocked(Result):
    """A move could go no further without something from the user."""

    needs: Literal["input", "question", "no program"]
    location: Location

    def describe(self) -> str:
        if self.needs == "input":
            return "The program is waiting for a line of input."
        advice = "Answer with `resume EXPR`." if self.needs == "question" else None
        return f"{self.location.describe()}\n{advice or 'The recording ends here.'}"

    def to_json(self) -> dict[str, Any]:
        return {"blocked": self.needs, **self.location.to_json()}


_NO_CHECKPOINTER = (
    "The graph has no checkpointer, so graphdbg stands in for one. Alone, it could not {}."
)


@dataclass(frozen=True)
class Resumed(Result):
    """A question was answered, or an interrupt that was compiled in was passed."""

    branch: int
    waiting: int = 0
    """How many questions must still be answered before the run goes on."""
    lacks_checkpointer: bool = False
    is_aside = True

    def describe(self) -> str:
        return _NO_CHECKPOINTER.format("be resumed") if self.lacks_checkpointer else ""


@dataclass(frozen=True)
class Retried(Result):
    """Failed tasks were started again, on a new branch."""

    branch: int
    nodes: Sequence[str]


@dataclass(frozen=True)
class TurnStarted(Result):
    """The graph was called again on its thread, with the value of an expression."""

    branch: int
    input: str
    lacks_checkpointer: bool = False
    is_aside = True

    def describe(self) -> str:
        return _NO_CHECKPOINTER.format("remember a turn") if self.lacks_checkpointer else ""


@dataclass(frozen=True)
class ThreadStarted(Result):
    """The graph was called on a new thread."""

    branch: int


@dataclass(frozen=True)
class LiveList(Result):
    """The tools and models that are never replayed."""

    names: Sequence[str]

    def describe(self) -> str:
        if "all" in self.names:
            return "Nothing is replayed."
        if self.names:
            return f"Never replayed: {wording.listing(self.names)}."
        return "Every tool and model is replayed where it can be."

    def to_json(self) -> list[str]:
        return list(self.names)


@dataclass(frozen=True)
class Killed(Result):
    """The program's process was ended."""

    was_running: bool


_SCRIPT_FATES = {
    "waits": " The script goes on when this run ends.",
    "serves": " The server was started again.",
    "ended": " The script has ended: the rest of it will not run.",
}


@dataclass(frozen=True)
class NewBranch(Result):
    """A branch on which what follows runs again."""

    at: Position
    reloaded: bool = False
    dropped: Sequence[str] = ()
    """The fields that the reloaded code no longer has."""
    script: str = ""
    """What a reload did with the script: a `ScriptFate`."""

    def describe(self) -> str:
        opening = "Reloaded, on new branch" if self.reloaded else "New branch"
        lost = (
            f" The new state has no {wording.listing(self.dropped, 'or')}." if self.dropped else ""
        )
        script = _SCRIPT_FATES.get(self.script, "")
        return f"{opening} {self.at.cursor.branch}.{lost}{script} {whereabouts(self.at)}"

    def to_json(self) -> dict[str, Any]:
        branch = self.at.cursor.branch
        reply = {"branch": branch, "reloaded": self.reloaded, "dropped": list(self.dropped)}
        return reply | ({"script": self.script} if self.script else {})


@dataclass(frozen=True)
class Loading(Result):
    """A program that had made no run is being loaded again."""

    target: str

    def describe(self) -> str:
        return "Loading the program again."


# Files


@dataclass(frozen=True)
class FileWritten(Result):
    """An export, or a saved recording."""

    kind: Literal["graph", "report", "test", "recording"]
    file: Path
    task: str | None = None
    """The one that a test runs. None for a test of a whole run."""
    recording: Path | None = None
    """The file that answers a test's calls."""
    warning: str = ""

    def describe(self) -> str:
        done = {"graph": "Exported the graph", "recording": "Saved the recording"}
        done["report"] = "Wrote a report of this branch"
        what = done.get(self.kind, f"Wrote a test of {self.task or 'the run'}")
        calls = f", and its calls to {self.recording}" if self.recording else ""
        return f"{what} to {self.file}{calls}\n{self.warning}".rstrip()

    def to_json(self) -> dict[str, Any]:
        calls = {"recording": str(self.recording)} if self.recording else {}
        return {"kind": self.kind, "file": str(self.file), "task": self.task, **calls}
