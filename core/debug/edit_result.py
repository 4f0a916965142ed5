"""What an edit did, read from the positions before and after it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from graphdbg.core import wording
from graphdbg.core.analysis.result import Result
from graphdbg.core.events import Routed
from graphdbg.core.protocol import EditAction
from graphdbg.core.recording.position import Position
from graphdbg.core.tap import UNSET
from graphdbg.core.values.paths import Path, format_path, lookup
from graphdbg.core.values.text import brief, to_json
from graphdbg.core.wording import plan_text


@dataclass(frozen=True)
class EditResult(Result):
    """An edit of a value, or with `goto` of the plan."""

    action: EditAction | Literal["goto"]
    path: Path
    before: Position
    after: Position

    @property
    def waits(self) -> bool:
        """Whether it will be made only when the step commits."""
        roots = (at.frames[0].checkpoint_moment for at in (self.before, self.after))
        same = self.after.number == self.before.number and next(roots) == next(roots)
        return same and self.action != "write"

    @property
    def value(self) -> Any:
        """What the path now holds, or `UNSET`."""
        after = self.after
        if self.waits or self.action in ("goto", "delete"):
            return UNSET
        if self.action == "write":
            return dict(after.progress.finished[after.task or ""].writes)[self._field]
        if after.edits and after.edits[-1].action in ("resend", "configure"):
            return after.edits[-1].value
        return lookup((after.frame_with(self._field) or after.here).values, self.path)

    @property
    def routers(self) -> list[str]:
        """Those that were asked again."""
        if self.action == "write":
            return [route.router for route in self._routes]
        is_new = self.after.edits and self.after.number != self.before.number
        return list({route.router: None for route in self.after.edits[-1].routes}) if is_new else []

    def describe(self) -> str:
        return "\n".join(filter(None, [self._change(), self._new_plan(), self._record()]))

    def to_json(self) -> dict[str, Any]:
        return {
            "action": self.action,
            "target": format_path(self.path) if self.path else None,
            "value": None if (value := self.value) is UNSET else to_json(value, 2000),
            "waits": self.waits,
            "routers": self.routers,
            "branch": self.after.cursor.branch,
            "branched": self.after.cursor.branch != self.before.cursor.branch,
        }

    @property
    def _field(self) -> str:
        return str(self.path[0])

    @property
    def _routes(self) -> list[Routed]:
        return self.after.progress.routes.get(self.after.task, [])

    def _new_route(self) -> str:
        nodes = {choice.node: None for route in self._routes for choice in route.choices or ()}
        chosen = ", ".join(nodes) or "nothing"
        return f" {wording.listing(self.routers)} chose again: {chosen}." if self._routes else ""

    def _change(self) -> str:
        later, edits = " when this step commits" if self.waits else "", self.after.edits
        if self.action == "goto":
            return f"The plan {'will be' if later else 'is'} replaced{later}."
        name, value = format_path(self.path), self.value
        if self.action == "delete":
            return f"{name} is removed{later}."
        if self.action == "write":
            return (
                f"{self.after.task} now writes {self._field} = {brief(value)}.{self._new_route()}"
            )
        if later:
            instead = ", in place of whatever it writes there" if self.action == "set" else ""
            return f"{name} will change{later}{instead}."
        if edits and edits[-1].action in ("resend", "configure"):
            name = edits[-1].target
        return f"{name} changed." if value is UNSET else f"{name} = {brief(value)}"

    def _new_plan(self) -> str:
        if self.after.number == self.before.number:
            return ""
        old, new = (plan_text(at.here.unfinished) for at in (self.before, self.after))
        asked = f"{wording.listing(self.routers)} chose again" if self.routers else ""
        if old != new:
            return f"The plan is now {new}, not {old}{asked and ': '}{asked}."
        return asked and f"{asked}, and the plan is still {new}."

    def _record(self) -> str:
        before, after = self.before, self.after
        made = f"Checkpoint {after.number}" if after.number != before.number else ""
        if after.cursor.branch != before.cursor.branch:
            return f"{made or 'Recorded'}, on new branch {after.cursor.branch}."
        return made and f"{made}."
