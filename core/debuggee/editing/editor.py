"""The edits of a paused run, as events. No engine sees one until the user goes on from it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from graphdbg.core.debuggee.editing.replan import carry_over, replan, reroute
from graphdbg.core.debuggee.editing.settings import check_setting, edited_call, with_setting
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
from graphdbg.core.tap import UNSET, Call
from graphdbg.core.topology import END
from graphdbg.core.values.capture import capture
from graphdbg.core.values.paths import Path, format_path, lookup, parse_path
from graphdbg.core.values.restore import RestoreError, restore
from graphdbg.core.values.revival import Revival
from graphdbg.core.values.scrubbing import learn_named, recognise
from graphdbg.core.values.tree import Box, Value, same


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
        self._graph: Graph = registry.graph(recording, here.frame)
        run = here.checkpoint_moment.run
        self._root, call = registry.root(recording, run)
        self._call = edited_call(recording, call, run, cursor)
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
        private = _identities_on(self._values.get(field), path)
        revival = Revival(lenient=True, private=private)
        live = self._live(revival)
        if type(value) is str:
            recognise(value, revival.masks)
        before = live | self._live(Revival(lenient=True, private=private), only=field)
        after = dict(live)
        self._apply(after, edit, value)
        check_state(self._graph.state_schema, before, after)
        if at_commit:
            return edit
        touched = [field]
        if private and (len(path) > 1 or action == "update"):
            # Other fields may hold the objects on the path, and must see the change.
            touched += [name for name in live if name != field]
            if len(path) > 1:
                self._apply(after := live, edit, value, in_place=True)
        values = dict(self._values)
        for name in touched:
            taken = revival.capture(after.get(name))
            values[name] = taken if name == field or not same(taken, values[name]) else values[name]
        boxed: Any = capture({k: v for k, v in values.items() if k != field or k in after}).value
        checkpoint = self._checkpoint._replace(source="edit", values=boxed)
        edit = edit._replace(
            checkpoint=checkpoint, changed=changed_fields(self._here.values, boxed)
        )
        return self._replan(edit, self._call)

    def configure(self, path: Path, value: Any) -> Edited:
        """Change the config or the context, for the tasks that have yet to finish."""
        learn_named(path[-1], value)
        check_setting(self._root, self._call, path, value)
        checkpoint = self._checkpoint._replace(source="edit", values=capture(self._values).value)
        if path == ("config", "recursion_limit"):
            checkpoint = checkpoint._replace(last_step=None)
        edit = Edited("configure", format_path(path), capture(value).value, checkpoint)
        if self._here.progress.finished:
            return edit
        return self._replan(edit, with_setting(self._call, path, value))

    def redo(self, edit: Edited) -> Edited:
        """Make an edit that waited for the commit."""
        value = revive(edit.value, edit.target)
        if edit.action == "goto":
            return self.goto(value)
        assert edit.action != "resend"
        assert edit.action != "configure"
        return self.change(edit.action, parse_path(edit.target), value)

    def rewrite(self, task: str, path: Path, value: Any) -> Edited:
        """Change what a finished task wrote, and ask its routers again."""
        field = str(path[0])
        self._conceal(path, value)
        written = dict(self._here.progress.finished[task].writes)
        revival = Revival(lenient=True)
        if len(path) > 1:
            if field not in written:
                raise Refused(f"`{task}` did not write `{field}`. Write the whole field.")
            revival, value = _replaced(written[field], path, value)
        if field not in written or self._index.fields.get(field):
            self._field(path)
            private = _identities_on(self._values.get(field), path[:1])
            trial = self._live(Revival(lenient=True, private=private), only=field)
            self._apply(trial, Edited("update", format_path(path[:1])), value)
            value = value if self._index.fields[field].reducer else trial[field]
        edit = Edited("write", field, revival.capture(value), task=task)
        return reroute(self._here, self._index, self._graph, self._call, edit)

    def resend(self, send: Task, path: Path, value: Any) -> Edited:
        """Change the argument of a Send. Like `goto`, this pins the plan."""
        path = path if path[0] == "arg" else ("arg", *path)
        # The argument alone changes, so it no longer shares anything with the state.
        arg = capture(_replaced(send.arg, path, value)[1]).value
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

    def _replan(self, edit: Edited, call: Call) -> Edited:
        here, index = self._here, self._index
        return replan(
            self._recording, self._cursor, here, index, self._graph, call, edit, self._apply
        )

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

    def _live(self, revival: Revival, only: str | None = None) -> dict[str, Any]:
        """Fields that cannot be rebuilt are left out, so that `set` can replace them."""
        live = {}
        for name, value in self._values.items():
            if only in (None, name):
                with contextlib.suppress(RestoreError):
                    live[name] = revival.restore(value, name)
        return live

    def _apply(
        self, values: dict[str, Any], edit: Edited, value: Any = UNSET, *, in_place: bool = False
    ) -> None:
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
            # A reducer may change what it is given, and the check below needs it as it was.
            given, old = old, old if old is UNSET else restore(capture(old).value)
            new = _reduced(field, lambda: self._graph.reduce(field, given, value))
        elif old is UNSET and len(path) > 1:
            raise Refused(f"`{field}` is not set here. Set the whole field.")
        else:
            new = replace(
                old, path, REMOVE if edit.action == "delete" else value, in_place=in_place
            )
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


def _identities_on(value: Value, path: Path) -> set[int]:
    """Those of the objects that a change at `path` is made in. `value` is that of its field."""
    holders = [lookup(value, path[1:depth]) for depth in range(1, len(path) + 1)]
    return {holder.identity for holder in holders if type(holder) is Box} - {0}


def _replaced(value: Value, path: Path, part: Any) -> tuple[Revival, Any]:
    """A live copy of a write or an argument, with one part replaced."""
    from graphdbg.core.debuggee.editing.replace_at import replace

    revival = Revival(lenient=True, private=_identities_on(value, path))
    return revival, replace(revive(value, str(path[0]), revival), path, part)


def _reduced(field: str, reduce: Callable[[], Any]) -> Any:
    try:
        return reduce()
    except Refused:
        raise
    except Exception as error:
        cause = str(describe_failure(error)).partition("\n")[0]
        raise Refused(f"The reducer of `{field}` rejects that: {cause}") from None
