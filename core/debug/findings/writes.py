"""Updates that the state refused or dropped."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterator

from graphdbg.core import wording
from graphdbg.core.debug.findings.scene import (
    Clue,
    Scene,
    is_sent,
    member,
    node_source,
    routers_of,
)
from graphdbg.core.debug.findings.source import source_of
from graphdbg.core.events import TaskFinished, Value
from graphdbg.core.recording.causes import Wiring
from graphdbg.core.recording.display import brief
from graphdbg.core.recording.values import Box, is_message, kind_of, same, text_of
from graphdbg.core.tap import UNSET
from graphdbg.core.topology import END, ROOT, START
from graphdbg.core.wording import listing

_REFUSALS = ("Expected dict", "is not an update")
"""How LangGraph and the runtime each say it."""


def conflict(scene: Scene) -> Iterator[Clue]:
    failed = scene.progress.failed.get(None)
    if not (failed and failed.failure.type == "InvalidUpdateError" and scene.before):
        return
    claims: dict[str, list[TaskFinished]] = defaultdict(list)
    for done in filter(None, (scene.progress.finished.get(t.key) for t in scene.before.tasks)):
        for field, value in done.writes:
            if not _has_reducer(scene, field) or is_overwrite(value):
                claims[field].append(done)
    by_writers: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for field, writers in claims.items():
        if len(writers) > 1:
            by_writers[tuple(done.node for done in writers)].append(field)
    for nodes, (field, *others) in by_writers.items():
        say = wording.overwrite_conflict if _has_reducer(scene, field) else wording.write_conflict
        sentences = [say(nodes, field, scene.moment.step)]
        if others:
            sentences.append(f"The same goes for {listing(others)}.")
        sentences += _handed_back(scene, field, claims[field])
        spot = scene.source(nodes[-1]).write(field)
        yield Clue(field, " ".join(sentences), tuple(dict.fromkeys(nodes)), spot)


def _handed_back(scene: Scene, field: str, writers: list[TaskFinished]) -> list[str]:
    """Explain a write that the user does not know of."""
    old = scene.value(field)
    idle = {done.node: done.task for done in writers if same(dict(done.writes)[field], old)}
    if any(map(scene.called_a_graph, idle.values())):
        return ["A subgraph writes back its whole state: give it an `output_schema`."]
    return [f"{listing(idle)} only wrote it back: return just what changed."] if idle else []


def _has_reducer(scene: Scene, field: str) -> bool:
    return field in scene.wiring.fields and scene.wiring.fields[field].reducer is not None


def is_overwrite(value: Value) -> bool:
    return type(value) is Box and (
        value.shape.title == "Overwrite" or member(value, "__overwrite__") is not UNSET
    )


def not_an_update(scene: Scene) -> Iterator[Clue]:
    for done in scene.progress.finished.values():
        if done.ignored is not None and scene.wiring.fields.keys().isdisjoint(
            done.ignored.shape.fields
        ):
            yield _no_update(scene, done.node, done.ignored)
    for failed in scene.progress.failed.values():
        refused = any(words in failed.failure.message for words in _REFUSALS)
        if refused and failed.node and failed.node_returned:
            yield _no_update(scene, failed.node, failed.returned)


def _no_update(scene: Scene, node: str, returned: Value) -> Clue:
    first = returned.get(0) if kind_of(returned) in ("list", "tuple") else returned
    routes = text_of(first) in (*scene.wiring.nodes, END) or (
        type(first) is Box and first.shape.title == "Send"
    )
    message = wording.not_an_update(node, brief(returned), routes)
    chats = [field.name for field in scene.wiring.fields.values() if field.messages]
    if chats and is_message(first):
        message += f' A message goes in `{{"{chats[0]}": [...]}}`.'
    source = scene.source(node)
    named = source.mention(text_of(first))
    spot = named if named != source.start else source.spot(next(reversed(source.returns), None))
    return Clue(node, message, (node,), spot)


def unknown_key(scene: Scene) -> Iterator[Clue]:
    if scene.before is None:
        yield from _unknown_input(scene)
    for done in scene.progress.finished.values():
        if done.dropped and done.ignored is None:
            keys = tuple([key for key in done.dropped if not _is_passed_on(scene, done, key)])
            if keys:
                yield from _dropped(scene.wiring, done.node, keys)


def _is_passed_on(scene: Scene, done: TaskFinished, key: str) -> bool:
    """Whether the key only came along, from a subgraph's state or from a Send's argument."""
    if key in scene.wiring.fields or key.startswith("__"):
        return True
    source = scene.source(done.node)
    if key in source.writes:
        return False
    if scene.called_a_graph(done.task):
        subgraph = scene.wiring.nodes[done.node].subgraph
        return subgraph is None or subgraph.field(key) is not None
    return is_sent(done.task, done.node) and (done.returned_input or source.copies_state)


@functools.lru_cache(maxsize=256)
def _dropped(wiring: Wiring, node: str, keys: tuple[str, ...]) -> list[Clue]:
    lost = [key for key in keys if not _is_for_the_router(wiring, node, key)]
    if not lost:
        return []
    message = wording.unknown_key(node, lost[0], wiring.fields)
    if others := lost[1:]:
        message += f" The same goes for {listing(others)}."
    spot = node_source(wiring, node).mention(lost[0])
    return [Clue(f"{node}:{lost[0]}", message, (node,), spot)]


def _is_for_the_router(wiring: Wiring, node: str, key: str) -> bool:
    """A router with no type hint sees all that its node returned."""
    routers = [source_of(router.code) for router in routers_of(wiring, node)]
    return (
        wiring.topology.schema_kind == "dict"
        and any(key in router.reads and not router.is_hinted for router in routers)
        and not any(key in node_source(wiring, name).reads for name in wiring.nodes)
    )


def _unknown_input(scene: Scene) -> Iterator[Clue]:
    """Callers often pass more than a graph needs, so only a likely slip is worth a word."""
    fields = scene.wiring.fields
    if scene.moment.path or kind_of(scene.input) != "dict" or ROOT in fields:
        return
    given = [text_of(key) for key, _ in scene.input.members()]
    for key in () if scene.wiring.topology.functional else given:
        if key not in fields and not key.startswith("__"):
            missing = [field for field in fields if field not in given]
            readers = [name for name in scene.wiring.nodes if key in scene.source(name).reads]
            if readers or wording.nearest(key, missing):
                reading = f" It never reaches {listing(readers)}." if readers else ""
                yield Clue(key, wording.unknown_key(START, key, missing) + reading, certain=False)
