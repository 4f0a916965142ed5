"""Events as lines for a person to read."""

from __future__ import annotations

from graphdbg.core import events
from graphdbg.core.analysis.calls import row_of
from graphdbg.core.debug.describe import writes_text
from graphdbg.core.events import Moment
from graphdbg.core.recording.calls import ended_at
from graphdbg.core.recording.reader import Recording
from graphdbg.core.values.text import brief
from graphdbg.core.wording import duration_text, node_text, plan_text

TRACED = (
    events.RunStarted,
    events.Planned,
    events.Routed,
    events.TaskFinished,
    events.CallEnded,
    events.AttemptFailed,
    events.Interrupted,
    events.Failed,
)
"""The events that the trace shows unless all are asked for."""


def trace_line(recording: Recording, moment: Moment) -> str | None:
    indent = "    " * len(moment.path)
    match event := moment.event:
        case events.RunStarted():
            name = "/".join(moment.path) or recording.graph(moment.graph).name
            return f"{indent}run {name}  input {brief(event.input, 70)}"
        case events.Planned():
            wide = moment.checkpoint is not None and recording.checkpoint(moment.checkpoint).tasks
            return f"{indent}step {moment.step}  {plan_text(wide or ())}"
        case events.TaskStarted():
            return f"{indent}  ▶ {event.task}"
        case events.CallStarted():
            return f"{indent}  ▷ call {event.number}  {event.kind} {event.name}"
        case events.CallEnded():
            row = row_of(ended_at(recording, moment.id))
            return (
                f"{indent}  ◇ call {row.number}  {row.kind} {row.title}  {'  '.join(row.facts())}"
            )
        case events.Routed():
            targets = ", ".join(dict.fromkeys(node_text(c.node) for c in event.choices or ()))
            result = brief(event.result, 50)
            return f"{indent}  → {event.router} returned {result}: {targets or 'nowhere'}"
        case events.TaskFinished():
            time = "reused" if event.seconds is None else duration_text(event.seconds)
            goto = ", ".join(dict.fromkeys(node_text(choice.node) for choice in event.goto))
            parts = [f"✓ {event.task}", time, writes_text(event.writes), goto and f"→ {goto}"]
            return f"{indent}  {'  '.join(filter(None, parts))}"
        case events.Merged():
            old, update, new = (brief(value, 30) for value in (event.old, event.update, event.new))
            return f"{indent}  {event.field}: {old} + {update} from {event.task} → {new}"
        case events.Committed():
            return f"{indent}  checkpoint {moment.checkpoint}"
        case events.Interrupted() if event.questions:
            return f"{indent}  ? {event.task} asks {brief(event.questions[0][1])}"
        case events.AttemptFailed():
            problem = str(event.failure).splitlines()[0]
            return f"{indent}  ↻ {event.task}  attempt {event.attempt} failed  {problem}"
        case events.Failed():
            return f"{indent}  ✗ {event.task or 'the step'}  {str(event.failure).splitlines()[0]}"
        case events.RunEnded():
            return f"{indent}{event.status}"
    return None
