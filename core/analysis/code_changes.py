"""How the code that ran at one cursor differs from that at another.

A recording has the source of nodes, routers, reducers and tools, and their prompts. Of the rest of
the program it has only the definitions that changed from one process to the next.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import PurePath
from typing import NamedTuple

from graphdbg.core.analysis.contrasts import Contrast
from graphdbg.core.analysis.sub_agents import sub_agent, sub_agents
from graphdbg.core.prompts import split_prompts
from graphdbg.core.recording.reader import Cursor, Recording
from graphdbg.core.topology import Topology

KEY = "code "
"""With a number after it, the key of a `NewCode` among the recording's facts."""
IMPORTS, TOP_LEVEL = "imports", "top level"


class Redefinition(NamedTuple):
    """A constant, function or member of a class. A side that lacks it is empty."""

    file: str
    name: str
    old: str
    new: str


class NewCode(NamedTuple):
    """What a process loaded that the one before it had not."""

    moment: int
    branch: int
    """The first of each that it could have made."""
    changes: tuple[Redefinition, ...] | None
    """None if the recording came from a file, so that the earlier code was never seen."""


def code_changes(recording: Recording, a: Cursor, b: Cursor) -> dict[Contrast, str]:
    """Each with a short name."""
    before, after = _graphs(recording, a), _graphs(recording, b)
    # Where the program's files can be compared, they show a named prompt as it was written.
    with_named = not is_code_known(recording, a, b)
    found = {
        contrast: name
        for key, graph in after.items()
        if key in before
        for contrast, name in _graph_changes(before[key], graph, key[0], with_named)
    }
    in_graphs = list(found)
    for file, name, old, new in _redefinitions(recording, a, b):
        if not _is_shown(old, new, in_graphs):
            short = PurePath(file).name
            contrast = Contrast(f"{name} in {short}", old.rstrip(), new.rstrip())
            found[contrast] = short if name in (IMPORTS, TOP_LEVEL) else name
    return found


def is_code_known(recording: Recording, a: Cursor, b: Cursor) -> bool:
    """Whether `code_changes` covers all of the program's files."""
    return all(each.changes is not None for each in _between(recording, a, b))


def _between(recording: Recording, a: Cursor, b: Cursor) -> list[NewCode]:
    """Those that one side runs on and the other does not, oldest first."""
    facts = (text for key, text in sorted(recording.about().items()) if key.startswith(KEY))
    loads = [recording.decode(NewCode, text.encode()) for text in facts]
    return [each for each in loads if _runs_on(a, each) != _runs_on(b, each)]


def _runs_on(cursor: Cursor, code: NewCode) -> bool:
    return cursor.moment >= code.moment or cursor.branch >= code.branch


def _redefinitions(recording: Recording, a: Cursor, b: Cursor) -> Iterator[Redefinition]:
    loads = _between(recording, a, b)
    texts: dict[tuple[str, str], tuple[str, str]] = {}
    for file, name, old, new in (each for load in loads for each in load.changes or ()):
        first = texts.get((file, name), (old,))[0]
        texts[file, name] = first, new
        # A secret that was changed has the same mask on both sides, and is still a change.
        if first == new != old:
            del texts[file, name]
    for (file, name), (old, new) in texts.items():
        yield Redefinition(file, name, *((old, new) if _runs_on(b, loads[0]) else (new, old)))


def _is_shown(old: str, new: str, contrasts: list[Contrast]) -> bool:
    """Whether the changes to the graphs account for all of a definition's."""
    expected = old
    for each in contrasts:
        expected = expected.replace(each.a, each.b) if each.a else expected
    return old != new and (new == expected or (not old and new in (c.b for c in contrasts)))


def _graphs(recording: Recording, at: Cursor) -> dict[tuple[str, str], Topology]:
    """The root graph and those that tools called, by a title's prefix and where each is built."""

    def built_at(frame: int) -> str:
        return recording.frame(frame).identity.rpartition(".")[0]

    moment = recording.moment(at.moment)
    # A branch that begins with a reload may have no moment of its own yet.
    newest = max(moment.graph, recording.branch(at.branch).graph or 0)
    graphs = {("", built_at(moment.run)): recording.graph(newest)}
    for frame in sub_agents(recording, at).values():
        if called := sub_agent(recording, frame):
            graph = recording.topology(recording.latest_in(frame, at))
            graphs[f"{called.use.name}/", built_at(frame)] = graph
    return graphs


def _graph_changes(
    before: Topology, after: Topology, place: str, with_named: bool
) -> Iterator[tuple[Contrast, str]]:
    old = dict(_texts(before, place, with_named))
    added = {node.name for node in after.nodes} - {node.name for node in before.nodes}
    for (title, name), text in _texts(after, place, with_named):
        # A subgraph that a node calls is known only once it has run, so it may just be missing.
        if text != (was := old.get((title, name), "" if name in added else text)):
            yield Contrast(title, was, text), name
    edges = ["\n".join(f"{e.source} → {e.target}" for e in each.edges) for each in (before, after)]
    if edges[0] != edges[1]:
        yield Contrast(f"{place}edges", edges[0], edges[1]), "edges"


def _texts(graph: Topology, place: str, with_named: bool) -> Iterator[tuple[tuple[str, str], str]]:
    """Each piece of code, under a title and a short name."""
    for node in graph.nodes:
        prompts = split_prompts(node.prompt)
        yield (f"system prompt of {place}{node.name}", "prompt"), prompts.pop("", "")
        if with_named:
            yield from (((f"prompt {name}", name), text) for name, text in prompts.items())
        if node.code:
            yield (f"node {place}{node.name}", node.name), node.code.text
        if node.tools:
            yield (f"tools of {place}{node.name}", "tools"), ", ".join(t.name for t in node.tools)
        yield from (((f"tool {tool.name}", tool.name), tool.text) for tool in node.tools)
        # The graphs that a node's tools call take turns as its subgraph.
        if node.subgraph and not node.tools:
            yield from _texts(node.subgraph, f"{place}{node.name}/", with_named)
    for router in graph.routers:
        if router.code:
            title = f"router {router.name} after {place}{router.source}"
            yield (title, router.name), router.code.text
    reducers = [(field.name, field.reducer) for field in graph.fields if field.reducer]
    yield from (((f"reducer of {place}{name}", code.name), code.text) for name, code in reducers)
