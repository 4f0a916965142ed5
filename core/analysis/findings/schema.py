"""Rules for the state's schema: hidden and unset fields, and invalid values."""

from __future__ import annotations

import ast
import functools
import linecache
import re
from collections.abc import Iterator
from typing import NamedTuple

from graphdbg.core.analysis.findings.context import (
    RuleContext,
    RuleMatch,
    is_sent,
    member,
    routers_of,
)
from graphdbg.core.analysis.findings.function_source import (
    NOWHERE,
    FunctionSource,
    SourceLine,
    source_of,
)
from graphdbg.core.analysis.findings.reducers import writers_of
from graphdbg.core.events import (
    Edited,
    Failed,
    Failure,
    Merged,
    Value,
)
from graphdbg.core.recording.causes import TopologyIndex
from graphdbg.core.recording.event_builder import changed_fields
from graphdbg.core.tap import UNSET
from graphdbg.core.topology import ROOT, START, View
from graphdbg.core.values.text import brief
from graphdbg.core.values.tree import Box, text_of
from graphdbg.core.wording import code, listing, nearest

_NOT_GIVEN = re.compile(r"__init__\(\) missing \d+ required")
_CAUSES_OF_ABSENCE = ("unknown-key", "lost-assignment")


class _Reader(NamedTuple):
    """A function that reads the state: a node, or one of its routers."""

    node: str
    router: str | None
    source: FunctionSource
    view: View | None

    def __str__(self) -> str:
        if self.router is None:
            return code(self.node)
        return f"{code(self.router)}, the router after {code(self.node)},"

    def hides(self, field: str) -> bool:
        return self.view is not None and field not in self.view.fields

    def match(self, field: str, message: str, where: SourceLine) -> RuleMatch:
        nodes = () if self.node == START else (self.node,)
        return RuleMatch(f"{self.node}:{field}", message, nodes, where)


def _readers(topology_index: TopologyIndex, node: str) -> list[_Reader]:
    own = [topology_index.nodes[node]] if node in topology_index.nodes else []
    return [
        *(_Reader(node, None, source_of(each.code), each.view) for each in own),
        *(
            _Reader(node, r.name, source_of(r.code), r.view)
            for r in routers_of(topology_index, node)
        ),
    ]


def _failed_reader(context: RuleContext, failed: Failed) -> _Reader | None:
    """The node or router that was running, or about to."""
    readers = _readers(context.topology_index, failed.node or START)
    if failed.node_returned or failed.node is None:
        asked = {route.router for route in context.progress.routes.get(failed.task, ())}
        readers = [reader for reader in readers if reader.router and reader.router not in asked]
    return readers[0] if readers and (failed.node or not context.before) else None


def _failed_reads(context: RuleContext) -> Iterator[tuple[Failed, _Reader, str, SourceLine]]:
    """Each failure to read a field."""
    for failed in context.failures():
        failure, reader = failed.failure, _failed_reader(context, failed)
        if reader and failure.type in ("KeyError", "AttributeError") and failure.names:
            field = failure.names[0]
            declared = field in context.topology_index.fields and _is_about_the_state(
                reader.source, failure
            )
            if declared or (failure.type == "KeyError" and field in reader.source.reads):
                lines = [line for line in failure.lines if line.file == reader.source.start.file]
                where = SourceLine(*lines[-1][:2]) if lines else reader.source.start
                yield failed, reader, field, where


def _is_about_the_state(source: FunctionSource, failure: Failure) -> bool:
    """Another dict can lack a key of the same name."""
    name = failure.names[0]
    spelled = source.mention(name) != source.start or any(
        name in line.text for line in failure.lines
    )
    return name in source.reads or source.may_read_anything or not spelled or name in source.writes


def hidden_field(context: RuleContext) -> Iterator[RuleMatch]:
    for failed, reader, field, where in _failed_reads(context) if context.progress.failed else ():
        declared = field in context.topology_index.fields
        if declared and reader.hides(field) and not _reads_argument(reader, failed.task):
            yield _hidden(reader, field, where)
    if not (silent := _silent_hidden_reads(context.topology_index)):
        return
    ran = [(done.task, done.node, done.writes) for done in context.progress.finished.values()]
    for task, node, writes in ran if context.before else [(START, START, ())]:
        for reader, field, where in silent.get(node, ()):
            just_written = reader.router is not None and field in dict(writes)
            # A router with no hint of its own sees what its node returned.
            if _reads_argument(reader, task) or (just_written and not reader.source.is_hinted):
                continue
            if just_written or context.value(field) is not UNSET:
                yield _hidden(reader, field, where)


def _reads_argument(reader: _Reader, task: str | None) -> bool:
    return reader.router is None and is_sent(task or "", reader.node)


@functools.lru_cache(maxsize=256)
def _silent_hidden_reads(
    topology_index: TopologyIndex,
) -> dict[str, list[tuple[_Reader, str, SourceLine]]]:
    """By node, the reads such as `state.get(...)` that find nothing and raise nothing."""
    topology, found = topology_index.topology, {}
    views = [(node.name, node.view) for node in topology.nodes]
    views += [(router.source, router.view) for router in topology.routers]
    for node in {
        name for name, view in views if view and len(view.fields) < len(topology_index.fields)
    }:
        silent = [
            (reader, field, reader.source.line_of(read))
            for reader in _readers(topology_index, node)
            for field, (read, *_) in reader.source.reads.items()
            if field in topology_index.fields and reader.hides(field)
            if isinstance(read, ast.Call | ast.Compare)
        ]
        if silent:
            found[node] = silent
    return found


def _hidden(reader: _Reader, field: str, where: SourceLine) -> RuleMatch:
    assert reader.view
    schema = code(reader.view.schema)
    message = (
        f"{reader} reads {code(field)}, but is given only the fields of {schema}, and that is not "
        f"one of them. Add {code(field)} to {schema}, or use a type hint that has it."
    )
    return reader.match(field, message, where)


def unset_field(context: RuleContext) -> Iterator[RuleMatch]:
    for failed, reader, field, where in _failed_reads(context):
        if _reads_argument(reader, failed.task):
            task = context.task(failed.task)
            if task and member(task.arg, field) is UNSET:
                message = (
                    f"{reader} read {code(field)}, but a node that a `Send` starts is given only "
                    f"that Send's argument, {brief(task.arg, 50)}. Put {code(field)} in it."
                )
                yield reader.match(field, message, where)
        elif field not in context.topology_index.fields:
            yield from _undeclared(context, reader, field, where)
        elif not reader.hides(field) and _latest(context, failed, field) is UNSET:
            yield from _unset(context, reader, "read", [field], where)
    for failed, reader in _rejections(context):
        if fields := _required(context, failed):
            yield from _unset(context, reader, "needs", fields, reader.source.start)


def _undeclared(
    context: RuleContext, reader: _Reader, name: str, where: SourceLine
) -> Iterator[RuleMatch]:
    fields = context.topology_index.fields
    if ROOT not in fields and not context.explained(*_CAUSES_OF_ABSENCE, naming=name):
        match = nearest(name, fields)
        message = (
            f"{reader} read {code(name)}, which is not a field of "
            f"{code(context.topology_index.topology.schema)}, so nothing can set it. "
            + (f"Did you mean {code(match)}?" if match else "Declare it in that schema.")
        )
        yield reader.match(name, message, where)


def _unset(
    context: RuleContext, reader: _Reader, verb: str, fields: list[str], where: SourceLine
) -> Iterator[RuleMatch]:
    field = fields[0]
    if context.explained(*_CAUSES_OF_ABSENCE, naming=field):
        return
    sentences = [
        f"{reader} {verb} {listing(fields)}, which neither the input nor any node has set."
    ]
    if member(context.input, field) is not UNSET:
        sentences.append("The input has it, but the graph's `input_schema` leaves it out.")
    if default := context.topology_index.fields[field].default:
        sentences.append(f"Its default of {default} has no effect in a TypedDict.")
    if writers := [
        node for node in writers_of(context.topology_index, field) if node != reader.node
    ]:
        sentences.append(f"It is written by {listing(writers)}, but not before this step.")
    fallback = "read it with `.get()`" if verb == "read" else "give it a default"
    sentences.append(f"Pass it in the input, write it earlier, or {fallback}.")
    yield reader.match(field, " ".join(sentences), where)


def _required(context: RuleContext, failed: Failed) -> list[str]:
    """The fields without which the state's class could not be built."""
    failure = failed.failure
    names = failure.names if failure.type == "ValidationError" else ()
    if _NOT_GIVEN.search(failure.message):
        names = tuple(re.findall(r"'(\w+)'", failure.message))
    return [
        n
        for n in names
        if n in context.topology_index.fields and _latest(context, failed, n) is UNSET
    ]


def _update(failed: Failed) -> Value:
    returned = failed.returned
    is_command = type(returned) is Box and returned.shape.title == "Command"
    return member(returned, "update") if is_command else returned


def _latest(context: RuleContext, failed: Failed, field: str) -> Value:
    """The field as the failed task last knew it."""
    written = member(_update(failed), field)
    return context.value(field) if written is UNSET else written


def _rejections(context: RuleContext) -> Iterator[tuple[Failed, _Reader]]:
    """Each failure to build the state's class, which happens before a node or router is called."""
    for failed in context.failures():
        failure = failed.failure
        if failure.lines:
            building = failure.lines[0].function == "__init__"
        else:
            building = failure.type == "ValidationError" or bool(_NOT_GIVEN.search(failure.message))
        if building and (reader := _failed_reader(context, failed)):
            yield failed, reader


def invalid_value(context: RuleContext) -> Iterator[RuleMatch]:
    for failed, reader in _rejections(context):
        fields = _rejected_fields(context, failed)
        if not fields or _required(context, failed):
            continue
        writers = {field: _last_writers(context, failed, field) for field in fields}
        writes = [
            f"{listing(nodes) if nodes else 'the input or an edit'} left "
            f"{brief(_latest(context, failed, field), 50)} in {code(field)}"
            for field, nodes in writers.items()
        ]
        schema = reader.view.schema if reader.view else context.topology_index.topology.schema
        joined = "; ".join(writes)
        reason = (failed.failure.message or failed.failure.type).partition("\n")[0].rstrip(".")
        reason = reason.removeprefix(f"{schema} is invalid. ")
        message = (
            f"{joined[0].upper()}{joined[1:]}. {code(schema)} rejected that only when the state "
            f"was next read, for {str(reader).rstrip(',')} ({reason}). Fix the write, or loosen "
            "the schema."
        )
        nodes = tuple(
            {
                n: None
                for each in writers.values()
                for n in each
                if n in context.topology_index.nodes
            }
        )
        where = context.source(nodes[0]).write(fields[0]) if nodes else NOWHERE
        yield RuleMatch("+".join(fields), message, nodes, where)


def _rejected_fields(context: RuleContext, failed: Failed) -> list[str]:
    """Those that the error names; or else those just written, if the check seems to read them."""
    failure, fields, past = (
        failed.failure,
        context.topology_index.fields,
        context.recent.checkpoints,
    )
    if failure.type == "ValidationError" and (named := [n for n in failure.names if n in fields]):
        return [name for name in named if _latest(context, failed, name) is not UNSET]
    if type(update := _update(failed)) is Box:
        fresh = [text_of(key) for key, _ in update.members()]
    elif len(past) > 1:
        fresh = list(changed_fields(past[-2].values, past[-1].values))
    else:
        fresh = list(fields)
    fresh = [
        name for name in fresh if name in fields and _latest(context, failed, name) is not UNSET
    ]
    for text in _checks(failure):
        words = set(re.findall(r"\w+", text))
        if read := [name for name in fresh if name in words]:
            return read
    return fresh


def _checks(failure: Failure) -> Iterator[str]:
    """Text that may name what was checked: the message, then the lines that led to the `raise`."""
    yield failure.message
    for line in failure.lines[-1:]:
        yield from (linecache.getline(line.file, line.number - back) for back in range(3))


def _last_writers(context: RuleContext, failed: Failed, field: str) -> list[str]:
    if failed.node and member(_update(failed), field) is not UNSET:
        return [failed.node]
    recording, moment = context.recording, context.moment
    # What a subgraph was given was written in an enclosing graph.
    frames = recording.ancestry(moment.frame)
    commits = (recording.last(at=context.cursor, frame=frame, field=field) for frame in frames)
    commit = next(filter(None, commits), None)
    if commit is None or isinstance(commit.event, Edited):
        return []
    events = (each.event for each in recording.round(commit.round, context.cursor))
    return list({e.node: None for e in events if isinstance(e, Merged) and e.field == field})
