"""The edits of a paused run, as events. No engine sees one until the user goes on from it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from graphdbg.core.debuggee.editing.replan import carry_over, replan
from graphdbg.core.debuggee.graphs import GraphRegistry
from graphdbg.core.debuggee.secrets import conceal_fields
from graphdbg.core.debuggee.seed import revive
from graphdbg.core.engines.interface import Graph
from graphdbg.core.errors import Refused, no_such
from graphdbg.core.events import Cause, Edited, Task
from graphdbg.core.protocol import EditAction
from graphdbg.core.recording.event_builder import changed_fields
from graphdbg.core.recording.failures import describe_failure
from graphdbg.core.recording.position import CallState
from graphdbg.core.recording.reader import Cursor, Recording
from graphdbg.core.schemas import default_values
from graphdbg.core.tap import UNSET
from graphdbg.core.topology import END
from graphdbg.core.values.capture import capture
from graphdbg.core.values.paths import Path, format_path, parse_path
from graphdbg.core.values.restore import RestoreError, restore


class Editor:
    """The maker of edits at one cursor of one graph call.

    Each method returns the edit's event or refuses it, and records nothing itself.
    """

    def __init__(
        self, recording: Recording, registry: GraphRegistry, cursor: Cursor, here: CallState
    ) -> None:
        if here.checkpoint is None:
            raise Refused("The run failed before it had a state. Start again with other input.")
        self._recording, self._cursor, self._here = recording, cursor, here
        self._checkpoint = here.checkpoint
        self._graph: Graph = registry.graph(recording, here.checkpoint_moment.run, here.path)
        self._call = registry.root(recording, here.checkpoint_moment.run)[1]
        self._index = registry.topology_index(self._graph)
        self._values: dict[str, Any] = dict(here.values.members()) | here.progress.mutated

    def change(
        self, action: EditAction, path: Path, value: Any, *, at_commit: bool = False
    ) -> Edited:
        """With `at_commit`, only check the edit: it is made once the step has committed."""
        from graphdbg.core.debuggee.editing.validation import check_state

        field = self._field(path)
        self._conceal(path, value)
        edit = Edited(action, format_path(path), capture(value).value)
        before = self._live()
        after = dict(before)
        self._apply(after, edit, value)
        check_state(self._graph.state_schema, before, after)
        if at_commit:
            return edit
        values = {**self._values, field: capture(after.get(field)).value}
        boxed: Any = capture({k: v for k, v in values.items() if k != field or k in after}).value
        checkpoint = self._checkpoint._replace(source="edit", values=boxed)
        edit = edit._replace(
            checkpoint=checkpoint, changed=changed_fields(self._here.values, boxed)
        )
        return replan(
            self._recording,
            self._cursor,
            self._here,
            self._index,
            self._graph,
            self._call,
            edit,
            self._apply,
        )

    def redo(self, edit: Edited) -> Edited:
        """Make an edit that waited for the commit."""
        value = revive(edit.value, edit.target)
        if edit.action == "goto":
            return self.goto(value)
        assert edit.action != "resend"
        return self.change(edit.action, parse_path(edit.target), value)

    def rewrite(self, task: str, path: Path, value: Any) -> Edited:
        """Change what a finished task wrote."""
        field = str(path[0])
        self._conceal(path, value)
        written = dict(self._here.progress.finished[task].writes)
        if len(path) > 1:
            from graphdbg.core.debuggee.editing.replace_at import replace

            if field not in written:
                raise Refused(f"`{task}` did not write `{field}`. Write the whole field.")
            value = replace(revive(written[field], field), path, value)
        if field not in written or self._index.fields.get(field):
            self._field(path)
            trial = self._live()
            self._apply(trial, Edited("update", format_path(path[:1])), value)
            value = value if self._index.fields[field].reducer else trial[field]
        return Edited("write", field, capture(value).value, task=task)

    def resend(self, send: Task, path: Path, value: Any) -> Edited:
        """Change the argument of a Send. Like `goto`, this pins the plan."""
        from graphdbg.core.debuggee.editing.replace_at import replace

        path = path if path[0] == "arg" else ("arg", *path)
        arg = capture(replace(revive(send.arg, "arg"), path, value)).value
        tasks = tuple(
            task._replace(arg=arg) if task is send else task for task in self._checkpoint.tasks
        )
        checkpoint = self._checkpoint._replace(
            source="edit", values=capture(self._values).value, tasks=tasks
        )
        return Edited("resend", f"{send.key} {format_path(path)}", capture(value).value, checkpoint)

    def goto(self, nodes: Sequence[str]) -> Edited:
        names = sorted(
            {node for node in nodes if node not in (END, "END") or node in self._index.nodes}
        )
        for name in names:
            if name not in self._index.nodes:
                raise no_such("node", name, self._index.nodes)
        tasks = [Task(name, name, (Cause("goto"),)) for name in names]
        checkpoint = self._checkpoint._replace(
            source="edit",
            values=capture(self._values).value,
            tasks=carry_over(self._checkpoint.tasks, tasks, self._here.progress),
            deferred=tuple(t for t in self._checkpoint.deferred if names and t.node not in names),
            exits=(),
        )
        return Edited("goto", " ".join(names) or "END", capture(names).value, checkpoint)

    def _conceal(self, path: Path, value: Any) -> None:
        for key in reversed(path[1:]):
            value = {key: value} if type(key) is str else [value]
        conceal_fields(self._graph, [(str(path[0]), value)])

    def _field(self, path: Path) -> str:
        field, declared = str(path[0]), self._index.fields.get(str(path[0]))
        if declared is None and field not in self._values:
            raise no_such("field", field, self._index.fields)
        if declared and declared.managed:
            raise Refused(f"`{field}` is supplied by the runtime, and cannot be edited.")
        return field

    def _live(self) -> dict[str, Any]:
        """Fields that cannot be rebuilt are left out, so that `set` can replace them."""
        live = {}
        for name, value in self._values.items():
            try:
                live[name] = restore(value, imports=True)
            except RestoreError:
                continue
        return live

    def _apply(self, values: dict[str, Any], edit: Edited, value: Any = UNSET) -> None:
        from graphdbg.core.debuggee.editing.replace_at import REMOVE, replace
        from graphdbg.core.debuggee.editing.validation import conform

        path = parse_path(edit.target)
        field = str(path[0])
        declared, old = self._index.fields.get(field), values.get(field, UNSET)
        value = revive(edit.value, edit.target) if value is UNSET else value
        if old is UNSET and field in self._values and (len(path) > 1 or edit.action == "update"):
            revive(self._values[field], field)
        if old is UNSET and len(path) > 1:
            old = default_values(self._here.topology).get(field, UNSET)
        if edit.action == "update":
            copied = old if old is UNSET else restore(capture(old).value)
            new = _reduced(field, lambda: self._graph.reduce(field, copied, value))
        elif old is UNSET and len(path) > 1:
            raise Refused(f"`{field}` is not set here. Set the whole field.")
        else:
            new = replace(old, path, REMOVE if edit.action == "delete" else value)
        if new is REMOVE:
            if declared and declared.reducer:
                raise Refused(f"`{field}` has a reducer, so it always has a value. Use `set`.")
            values.pop(field, None)
        elif declared and declared.messages:
            values[field] = _reduced(field, lambda: self._graph.reduce(field, [], new))
        else:
            whole = len(path) == 1 and (edit.action == "set" or not (declared and declared.reducer))
            annotation = self._graph.field_types.get(field, Any)
            values[field] = conform(
                new, annotation, (field,), ... if whole or old is UNSET else old
            )


def _reduced(field: str, reduce: Callable[[], Any]) -> Any:
    try:
        return reduce()
    except Exception as error:
        cause = str(describe_failure(error)).partition("\n")[0]
        raise Refused(f"The reducer of `{field}` rejects that: {cause}") from None
