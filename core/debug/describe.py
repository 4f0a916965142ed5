"""Positions, plans and findings in the words that every interface uses."""

from __future__ import annotations

from graphdbg.core.events import Exited, Finding, Pairs
from graphdbg.core.protocol import Stop
from graphdbg.core.recording.failures import format_failure
from graphdbg.core.recording.position import Position
from graphdbg.core.values.text import brief
from graphdbg.core.wording import plan_text


def writes_text(writes: Pairs, limit: int = 60) -> str:
    return ", ".join(f"{field} = {brief(value, limit)}" for field, value in writes[:8]) + (
        f" and {len(writes) - 8} more" if len(writes) > 8 else ""
    )


def finding_text(finding: Finding, step: int | None = None, times: int = 1) -> str:
    places = [f"step {step}"] if step else []
    places += [f"{finding.file}:{finding.line}"] if finding.file and finding.line else []
    places += [f"{times:,} times"] if times > 1 else []
    where = f" ({', '.join(places)})" if places else ""
    return f"{finding.severity} [{finding.rule}]{where}: {finding.message}"


def whereabouts(at: Position, stop: Stop | None = None) -> str:
    """Where the cursor is, and why it stopped there."""
    inside = f" in {'/'.join(at.path)}" if at.path else ""
    reason = f" ({stop.reason})" if stop and stop.reason else ""
    if at.failure:
        return f"{failure_heading(at)}\n{format_failure(at.failure)}"
    if at.status == "finished" and at.ended and at.ended.failure:
        return f"The script caught {at.ended.failure.type} from step {at.step}, and has ended."
    if at.status == "finished":
        return f"Finished after step {at.step}{reason}."
    if at.status == "interrupted":
        return f"Interrupted at step {at.step}{inside}: {_waiting_for(at)}"
    if at.call:
        call, verb = at.call.start.event, "has ended" if at.call.end else "is starting"
        doing = f"call {call.number}, {call.kind} {call.name} in {call.task}, {verb}"
        return f"Step {at.step}{inside}, {doing}{reason}."
    doing = {
        "plan": f"plan: {plan_text(at.here.unfinished)}",
        "task_start": f"{at.task} is starting",
        "task_end": f"{at.task} has ended",
    }.get(at.phase, f"committed checkpoint {at.number}; next: {plan_text(at.here.unfinished)}")
    return f"Step {at.step}{inside}, {doing}{reason}."


def failure_heading(at: Position) -> str:
    """Where the run failed, and the finding that explains it, if one does."""
    place = "/".join((*at.path, *filter(None, [at.task])))
    heading = f"Failed at step {at.step}{f' in {place}' if place else ''}."
    if isinstance(at.moment.event, Exited) and at.moment.event.returned:
        was_fine = not (at.ended and at.ended.failure)
        heading = f"The test failed after step {at.step}." if was_fine else heading
    return f"{heading}\n{finding_text(at.explanation)}" if at.explanation else heading


def _waiting_for(at: Position) -> str:
    if not at.questions and at.ended and at.ended.questions:
        answers = at.frames[0].progress.answers
        given = brief(answers.get(at.ended.questions[-1].moment))
        return f"{brief(at.ended.questions[-1].value, 200)} was answered with {given}."
    if not at.questions:
        return f"`continue` runs {plan_text(at.here.unfinished)}."
    more = f" ({len(at.questions) - 1} more after this)" if len(at.questions) > 1 else ""
    return f"{at.task or 'a node'} asks {brief(at.questions[0].value, 500)}{more}"
