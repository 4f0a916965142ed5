"""Compare two checkpoints, and find where their branches part."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import islice
from typing import Any

from graphdbg.core.analysis.result import Result
from graphdbg.core.recording.filters import MADE_CHECKPOINT
from graphdbg.core.recording.reader import Cursor, Recording
from graphdbg.core.tap import UNSET
from graphdbg.core.values.diff import Change, changes
from graphdbg.core.values.paths import format_path
from graphdbg.core.values.text import to_json
from graphdbg.core.wording import plan_text

MOST_CHANGES = 500
_COMPARED_STEPS = 5000


@dataclass(frozen=True)
class Comparison(Result):
    """What differs between checkpoints `a` and `b`."""

    a: int
    b: int
    changes: list[Change]
    more: bool
    """There are changes beyond those listed."""
    plans: tuple[str, str]
    parting: str | None
    """Where they lie on different branches, a sentence on the first point of difference."""

    def describe(self) -> str:
        lines = [f"Checkpoint {self.a} → {self.b}", *filter(None, [self.parting])]
        lines += [change.text() for change in self.changes] or ["The values are the same."]
        lines += [f"… and more; the first {MOST_CHANGES} are shown."] if self.more else []
        lines += [f"next: {self.plans[0]} → {self.plans[1]}"] if len(set(self.plans)) > 1 else []
        return "\n".join(lines)

    def to_json(self) -> list[dict[str, Any]]:
        return [
            {"path": format_path(change.path)}
            | {
                side: to_json(value, 2000)
                for side, value in zip(("old", "new"), change[1:], strict=True)
                if value is not UNSET
            }
            for change in self.changes
        ]


def compare(recording: Recording, a: int, b: int) -> Comparison:
    first, second = recording.checkpoint(a), recording.checkpoint(b)
    found = list(islice(changes(first.values, second.values), MOST_CHANGES + 1))
    plans = plan_text(first.tasks), plan_text(second.tasks)
    return Comparison(
        a, b, found[:MOST_CHANGES], len(found) > MOST_CHANGES, plans, _parting(recording, a, b)
    )


def last_shared(recording: Recording, a: Cursor, b: Cursor) -> int:
    """The last moment on the way to both. It is 0 for two threads of a recorded server."""
    reach = dict(recording.lineage(b.branch))
    shared = (min(last, reach[id]) for id, last in recording.lineage(a.branch) if id in reach)
    return min(max(shared, default=0), a.moment, b.moment)


def _parting(recording: Recording, a: int, b: int) -> str | None:
    ends = recording.checkpoint_moment(a), recording.checkpoint_moment(b)
    shared = last_shared(recording, *(Cursor(end.id, end.branch) for end in ends))
    if shared >= min(end.id for end in ends):
        return None
    fork = next(
        recording.select(MADE_CHECKPOINT, Cursor(shared, ends[0].branch), backwards=True), None
    )
    opening = f"They part after checkpoint {fork.checkpoint}" if fork else "They part at the start"
    lines = [recording.select(MADE_CHECKPOINT, Cursor(end.id, end.branch), shared) for end in ends]
    for left, right in islice(zip(*lines, strict=False), _COMPARED_STEPS):
        one, other = (recording.checkpoint(each.checkpoint or 0) for each in (left, right))
        if "edit" in (one.source, other.source):
            edit = left if one.source == "edit" else right
            target = getattr(edit.event, "target", "")
            return f"{opening}, where checkpoint {edit.checkpoint} edits {target}."
        if change := next(changes(one.values, other.values), None):
            where = f"{format_path(change.path)} ({left.checkpoint} and {right.checkpoint})"
            return f"{opening}, and first differ in step {one.step}, at {where}."
    return f"{opening}."
