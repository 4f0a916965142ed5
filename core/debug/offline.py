"""Run today's code on the inputs and calls of recorded runs, and say how each differs."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import tempfile
import textwrap
from collections import defaultdict, deque
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from graphdbg.core.analysis.messages import fields_of
from graphdbg.core.analysis.result import Result
from graphdbg.core.analysis.run_differences import Difference, compare_runs, first_miss
from graphdbg.core.analysis.run_list import run_starts
from graphdbg.core.analysis.run_outcome import RunOutcome
from graphdbg.core.analysis.taken_whole import fetching_tasks
from graphdbg.core.debug.recorded_program import program_of
from graphdbg.core.debug.run_test import target_of, why_not_replayable
from graphdbg.core.debug.session import Session
from graphdbg.core.errors import LoadError, Refused
from graphdbg.core.events import (
    Answered,
    Checkpoint,
    Committed,
    Interrupted,
    RunEnded,
    TaskStarted,
    Value,
)
from graphdbg.core.protocol import Launch
from graphdbg.core.recording.reader import Recording
from graphdbg.core.recording.runs import RunSpan, run_spans
from graphdbg.core.targets import folders_above, programs
from graphdbg.core.values.literals import Unspellable, source

_NO_TRACING = {"LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false"}


@dataclass(frozen=True)
class RunReplay(Result):
    """How one run went when it was replayed."""

    recording: Path
    number: int
    name: str
    differences: Sequence[Difference] = ()
    problem: str = ""
    """Why it could not be tried."""
    outcome: RunOutcome | None = None
    """Set if it ran to its end. It can be read until the next run is replayed."""
    replayed: int = 0
    notes: Sequence[str] = ()

    @property
    def status(self) -> Literal["same", "differs", "not tried"]:
        return "not tried" if self.problem else "differs" if self.differences else "same"

    def describe(self) -> str:
        count = f" ({self.replayed:,} call{'s' * (self.replayed != 1)} replayed)"
        head = f"{self.recording} run {self.number}, {self.name}: {self.status}"
        parts = [self.problem, *(each.text for each in self.differences), *self.notes]
        body = [textwrap.indent(part, "  ") for part in parts if part]
        return "\n".join([head + count * (self.status == "same"), *body])

    def to_json(self) -> dict[str, Any]:
        return {
            "recording": str(self.recording),
            "run": self.number,
            "name": self.name,
            "status": self.status,
            "differences": [each._asdict() for each in self.differences],
            "error": self.problem or None,
            "replayed": self.replayed,
            "notes": list(self.notes),
        }


def replay_recording(path: Path, launch: Launch) -> Generator[RunReplay]:
    """Each of its runs. Of a debugged program's branches, the latest counts.

    With no target in `launch`, a run's program is the one that made it.
    """
    with contextlib.closing(Recording(path)) as recording:
        if not recording.newest():
            raise LoadError(f"{path} is empty: it holds no run.")
        about = recording.about()
        numbers = {start.id: number for number, start in enumerate(run_starts(recording), 1)}
        by_program = defaultdict[str, list[tuple[RunSpan, RunReplay]]](list)
        for run, span in sorted(_latest_spans(recording).items()):
            origin = recording.frame(run).origin
            name = (origin and origin.test) or recording.graph(recording.moment(run).graph).name
            target = target_of(recording, run, launch.target)
            by_program[target].append((span, RunReplay(path, numbers[run], name or "graph")))
        for target, runs in by_program.items():
            own = launch
            if not launch.target and (made := program_of(recording, runs[0][0].run)):
                own = dataclasses.replace(own, python=own.python or made.python, folder=made.folder)
            yield from _with_program(
                _launch_for(about, dataclasses.replace(own, target=target)), runs
            )


def _latest_spans(recording: Recording) -> dict[int, RunSpan]:
    """A recorded server has a root branch for each of its threads."""
    latest = {
        recording.lineage(branch.id)[0][0]: branch.id
        for branch in recording.branches()
        if (tip := recording.tip(branch.id)) and tip.branch == branch.id
    }
    return {run: s for id in latest.values() for run, s in run_spans(recording, id).items()}


def stand_in_keys(about: dict[str, str], target: str) -> dict[str, str]:
    """A value for each API key that the recorded program had, and that is not to be had here.

    Clients refuse to be made without one, although a replay sends it nowhere.
    """
    from dotenv import dotenv_values

    names = set(about.get("keys", "").split()) - {name for name, key in os.environ.items() if key}
    for folder in Path.cwd(), *folders_above(target):
        if names and (folder / ".env").is_file():
            names -= {name for name, key in dotenv_values(folder / ".env").items() if key}
    return dict.fromkeys(names, "offline")


def _launch_for(about: dict[str, str], launch: Launch) -> Launch:
    is_native = launch.engine == "auto" and about.get("engine") == "native"
    return dataclasses.replace(
        launch,
        engine="native" if is_native else launch.engine,
        tools=tuple(dict.fromkeys([*launch.tools, *about.get("tools", "").split()])),
        variables=stand_in_keys(about, launch.target) | _NO_TRACING,
        console=True,
        replay=launch.replay._replace(is_offline=True),
    )


def _with_program(launch: Launch, runs: list[tuple[RunSpan, RunReplay]]) -> Iterator[RunReplay]:
    """One process serves them all. It forks a copy of the recording, which is thrown away."""
    with tempfile.TemporaryDirectory(prefix="graphdbg-") as folder:
        copy = Path(folder, "replay.graphdbg")
        session = Session(dataclasses.replace(launch, recording=copy), lambda *_: b"")
        with contextlib.closing(session):
            unloaded = _check_program(launch.target)
            session.open_recording(runs[0][1].recording, copy)
            for span, blank in runs:
                try:
                    if problem := why_not_replayable(span) or unloaded:
                        raise Refused(problem)
                    yield _replay(session, RunSpan(session.recording, span.run, span.end), blank)
                except Refused as refusal:
                    unloaded = unloaded or ("" if problem or session.loaded else str(refusal))
                    yield dataclasses.replace(blank, problem=str(refusal))


def _check_program(target: str) -> str:
    if not target:
        return "The recording does not say what program made it. Name one with --program."
    try:
        programs(target)
    except LoadError as error:
        return f"{error} Name the program with --program."
    return ""


def _replay(session: Session, span: RunSpan, blank: RunReplay) -> RunReplay:
    pauses = _Pauses(span)
    branch = session.replay_offline(span.run, span.end)
    while True:
        session.wait()
        if session.activity == "reading":
            session.kill()
            raise Refused("The run reads standard input, which is not recorded.")
        at = session.position
        now = RunSpan(span.recording, span.run, at.cursor)
        if at.cursor.branch != branch or (session.stop and session.stop.kind == "problem"):
            return _missed(session, now, blank)
        if at.status == "paused":
            session.forward("continue")
        elif at.status != "interrupted" or not pauses.go_on(session):
            break
    outcome = RunOutcome(now, recorded := RunOutcome(span))
    ends = [call for call in now.calls if call.end and call.end.event.origin]
    doubts = ((call.start.event.name, call.end.event.reason) for call in ends if call.end)
    notes = [
        f"`{name}` was replayed, although {why}." for name, why in dict.fromkeys(doubts) if why
    ]
    notes += [
        f"`{node}` was not run, as it makes HTTP requests. Its code and its input are the same, so"
        " its recorded writes were used."
        for node in sorted(_stood_in(span, now))
    ]
    differences = list(compare_runs(recorded, outcome))
    return dataclasses.replace(
        blank, differences=differences, outcome=outcome, replayed=len(ends), notes=notes
    )


def _stood_in(then: RunSpan, now: RunSpan) -> set[str]:
    """The nodes that fetched when they were recorded, and are now in steps without having run."""
    if not (nodes := {(*each.path, each.event.node) for each in fetching_tasks(then).values()}):
        return set()
    nodes &= {(*each.path, node) for each in now.moments(Committed) for node in each.event.ran}
    nodes -= {(*each.path, each.event.node) for each in now.moments(TaskStarted)}
    return set(map("/".join, nodes))


def _missed(session: Session, now: RunSpan, blank: RunReplay) -> RunReplay:
    miss = first_miss(now)
    if miss is None or not miss.is_change:
        raise Refused(miss.text if miss else session.stop.reason if session.stop else "It ended.")
    return dataclasses.replace(blank, differences=[Difference("call", miss.text)])


class _Update(NamedTuple):
    """What the script did to a paused run, as with `update_state`, before it went on."""

    fields: dict[str, Value]
    plans: tuple[list[str], list[str]] | None = None
    """Before and after, if that changed."""


class _Pauses:
    """What the recorded run was told each time that it paused, to be told to its replay."""

    def __init__(self, span: RunSpan) -> None:
        recording = span.recording
        self._answers = defaultdict[tuple[Any, ...], deque[Value]](deque)
        self._updates = deque[_Update]()
        """One for each pause that it went on from."""
        self._is_new_pause = True
        for answered in span.moments(Answered):
            self._answers[_asker(recording, answered.event.question)].append(answered.event.value)
        given = recording.frame(span.run).input
        is_command = getattr(getattr(given, "shape", None), "title", "") == "Command"
        self._resume = fields_of(given).get("resume") if is_command else None
        """Set if it began by answering a run that another process had paused."""
        kinds: tuple[Any, ...] = RunEnded, Committed
        plan, is_repeated = list[str](), False
        for moment in span.moments(*kinds):
            event = moment.event
            if moment.path or moment.id == span.end.moment:
                continue
            if type(event) is RunEnded and event.status == "interrupted":
                # Questions that the script answered one by one are all answered at the first pause.
                self._updates += [] if is_repeated else [_Update({})]
                asking = (recording.moment(question.moment) for question in event.questions)
                is_repeated = any(map(span.is_in_vain, asking))
            elif type(event) is Committed:
                old, plan = plan, _plan_of(event.checkpoint)
                if event.checkpoint.source == "resume" and self._updates:
                    # A field that has gone is one that the checkpointer does not keep.
                    values = fields_of(event.checkpoint.values)
                    fields = {name: values[name] for name in event.changed if name in values}
                    last = self._updates.pop()
                    plans = last.plans if plan == old else (old, plan)
                    self._updates.append(_Update(last.fields | fields, plans))

    def go_on(self, session: Session) -> bool:
        """Returns False if the recorded run did not go on from here."""
        at = session.position
        if at.questions and self._resume is not None:
            answer, self._resume = self._resume, None
            session.resume(_spelled(answer))
            return True
        update = self._updates[0] if self._is_new_pause and self._updates else None
        plans = update.plans if update else None
        is_redirected = plans is not None and plans[0] == _plan_of(at.frames[0].checkpoint)
        answers = None
        if at.questions:
            answers = self._answers[_asker(session.recording, at.questions[0].moment)]
        if not (is_redirected or (self._updates if answers is None else answers)):
            return False
        for field, value in self._updates.popleft().fields.items() if update else ():
            session.edit("set", (field,), _spelled(value))
        if plans and is_redirected and plans[1] != _plan_of(session.position.frames[0].checkpoint):
            session.goto(plans[1] or ["END"])
            answers = None  # A node that is still planned asks again.
        self._is_new_pause = not answers or len(at.questions) <= 1
        session.resume(_spelled(answers.popleft())) if answers else session.forward("continue")
        return True


def _plan_of(checkpoint: Checkpoint | None) -> list[str]:
    return [task.node for task in checkpoint.tasks] if checkpoint else []


def _asker(recording: Recording, question: int) -> tuple[Any, ...]:
    """The task that asked, and the tasks around it."""
    moment = recording.moment(question)
    assert isinstance(moment.event, Interrupted)
    return moment.event.task, *(recording.frame(id).task for id in recording.ancestry(moment.frame))


def _spelled(value: Value) -> str:
    try:
        return source(value)
    except Unspellable as flaw:
        raise Refused(f"The run was resumed with {flaw}, which cannot be made again.") from None
