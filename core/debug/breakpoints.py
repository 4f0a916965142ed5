"""A session's breakpoints, and how their commands are spelled."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from difflib import get_close_matches

from graphdbg.core import wording
from graphdbg.core.analysis.evaluation import compile_expression
from graphdbg.core.debug.results import CompiledInterrupt
from graphdbg.core.errors import Refused, no_such
from graphdbg.core.protocol import Breakpoint
from graphdbg.core.recording.reader import descend
from graphdbg.core.topology import NodePath, Topology
from graphdbg.core.values.paths import from_field, split_path

_OPTIONS = re.compile(
    r"(?:(?:^|\s+)hit\s+(?P<hit>[0-9]{1,9}))?(?:(?:^|\s+)if\b\s*(?P<condition>.*))?$", re.DOTALL
)

_CALL = re.compile(r"(?:(?P<when>before|after)\s+)?(?P<place>call(?:\s+(?P<name>.+))?)")


class Breakpoints:
    """The user's breakpoints, by number."""

    def __init__(self) -> None:
        self._points: dict[int, Breakpoint] = {}
        self._numbered = 0
        self.stops = Counter[int]()
        """How often each has stopped a move."""

    def __iter__(self) -> Iterator[Breakpoint]:
        return iter(list(self._points.values()))

    def __getitem__(self, number: int) -> Breakpoint:
        if number not in self._points:
            known = ", ".join(map(str, self._points)) or "none"
            raise Refused(f"There is no breakpoint {number}. Those set: {known}.")
        return self._points[number]

    def add(self, point: Breakpoint) -> Breakpoint:
        """Setting the same one twice gives the first, enabled."""
        twin = next((each for each in self if str(each) == str(point)), None)
        self._numbered += twin is None
        return self.put(point._replace(number=twin.number if twin else self._numbered))

    def put(self, point: Breakpoint) -> Breakpoint:
        self._points[point.number] = point
        return point

    def remove(self, number: int) -> None:
        del self._points[self[number].number]

    def count(self, number: int | None) -> None:
        if number:
            self.stops[number] += 1


def compiled_interrupts(topology: Topology) -> Iterator[CompiledInterrupt]:
    for path in [(), *topology.paths()]:
        graph = descend(topology, path)
        yield from (CompiledInterrupt("before", (*path, node)) for node in graph.interrupt_before)
        yield from (CompiledInterrupt("after", (*path, node)) for node in graph.interrupt_after)


def checked(point: Breakpoint, topology: Topology) -> Breakpoint:
    """The breakpoint with its node or path in full. Refuses one that names nothing there is."""
    if point.condition is not None:
        compile_expression(point.condition)
    if point.kind in ("call", "after call"):
        return point
    if point.kind != "watch":
        return point._replace(node=find_node("/".join(point.node), topology))
    graphs = [descend(topology, inner) for inner in [(), *topology.paths()]]
    fields = list({field.name: None for graph in graphs for field in graph.fields})
    path = from_field(point.path, fields)
    if path[0] not in fields:
        raise no_such("field", path[0], fields)
    return point._replace(path=path)


def parse_break(text: str, topology: Topology, within: NodePath = ()) -> Breakpoint:
    """Read what follows `break`."""
    options = _OPTIONS.search(text)
    assert options
    place = text[: options.start()].strip()
    call = _CALL.fullmatch(place)
    # A node that is called `call` keeps its name.
    nodes = {name for path in topology.paths() for name in (path[-1], "/".join(path))}
    if call and call["place"] not in nodes:
        name = _call_name(call["name"] or "", topology)
        point = Breakpoint(0, "after call" if call["when"] == "after" else "call", call=name)
        return _with_options(point, options)
    word, _, rest = place.partition(" ")
    qualified = word in ("after", "before") and bool(rest) and not topology.node(place)
    node = find_node(rest if qualified else place, topology, within)
    return _with_options(
        Breakpoint(0, "after" if qualified and word == "after" else "before", node), options
    )


def _call_name(text: str, topology: Topology) -> str:
    """Any name may turn up, but a slip in a known tool's would let that tool run unseen."""
    graphs = [descend(topology, inner) for inner in [(), *topology.paths()]]
    known = {tool.name for graph in graphs for node in graph.nodes for tool in node.tools}
    name = text.strip("'\"`")
    if name == text and name not in known and (near := get_close_matches(name, known, 1, 0.85)):
        raise Refused(f"Did you mean the tool `{near[0]}`? If not, put the name in quotes.")
    return name


def parse_watch(text: str) -> Breakpoint:
    """Read what follows `watch`."""
    path, rest = split_path(text)
    if (options := _OPTIONS.match(rest)) is None:
        raise Refused(
            f"`{rest}` does not belong after the path. Write `watch PATH [hit N] [if EXPR]`."
        )
    return _with_options(Breakpoint(0, "watch", path=path), options)


def _with_options(point: Breakpoint, options: re.Match[str]) -> Breakpoint:
    condition = options["condition"]
    return point._replace(
        condition=condition and condition.strip(), hit=max(int(options["hit"] or 1), 1)
    )


def find_node(text: str, topology: Topology, within: NodePath = ()) -> NodePath:
    """Read `node` or `subgraph/node`. The subgraph can be left out where that is unambiguous."""
    text = text.strip()
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"`":
        text = text[1:-1]
    if not text:
        raise Refused("Name a node.")
    known = {"/".join(path): path for path in topology.paths()}
    for name in text, "/".join((*within, text)):
        if name in known:
            return known[name]
    matches = [name for name in known if name.endswith(f"/{text}")]
    if len(matches) > 1:
        raise Refused(f"`{text}` could be {wording.listing(matches, 'or')}. Give the whole path.")
    if matches:
        return known[matches[0]]
    # What a node calls, and an entrypoint's `@task`s, may be unknown until they run.
    outer = known.get(text.rpartition("/")[0])
    if topology.functional or (outer and not descend(topology, outer).nodes):
        return tuple(text.split("/"))
    raise no_such("node", text, known)
