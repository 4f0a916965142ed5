"""Where each pane goes, for a kind of program and a size of terminal."""

from __future__ import annotations

from typing import NamedTuple

from textual.geometry import Offset, Region, Size

_ROOM_FOR_THREE = 170
_ROOM_FOR_GRAPH_AND_STATE = 110
_ROOM_UNDER_THE_GRAPH = 26
_NARROWEST, _LOWEST = 16, 4
_CALLS_WIDTH, _STATE_WIDTH = 58, 28
_BESIDE_THE_GRAPH = 48
_ROOM_FOR_A_FRAMED_TIMELINE = 25

_VALUES = ("state", "messages", "source", "store")
_EVENTS = ("step", "calls", "findings", "console", "breakpoints")


class Needs(NamedTuple):
    """What the layout depends on, besides the terminal's size."""

    is_chat: bool = False
    has_calls: bool = False
    has_output: bool = False
    graph: Size = Size(40, 0)
    """Of its pane."""
    timeline_rows: int = 1


class Place(NamedTuple):
    """A part of the screen, and the panes that take turns in it. The first is shown at first."""

    region: Region
    panes: tuple[str, ...]


class Arrangement(NamedTuple):
    """The places, and the point at which the two dividers that the user can move would cross."""

    places: list[Place]
    dividers: Offset


def arrange(size: Size, needs: Needs, shift: Offset) -> Arrangement:
    """`shift` is how far the user has moved the dividers."""
    rows = needs.timeline_rows + 2 * (size.height >= _ROOM_FOR_A_FRAMED_TIMELINE)
    body, timeline = size.region.split_horizontal(max(size.height - rows, 0))
    if needs.is_chat:
        x = _chat_width(size.width)
        # A graph that has to be scrolled anyway leaves the other half to the calls.
        fits = needs.graph.height <= _tallest_graph(body.height)
        y = max(needs.graph.height, body.height * 2 // 5) if fits else body.height // 2
    else:
        under = needs.has_calls and body.height >= _ROOM_UNDER_THE_GRAPH
        x = max(needs.graph.width, min(_CALLS_WIDTH, size.width // 2) * under)
        y = body.height * 4 // 9
    x, y = _within(x + shift.x, size.width, _NARROWEST), _within(y + shift.y, body.height, _LOWEST)
    left, right = body.split_vertical(x)
    upper, lower = right.split_horizontal(y)
    places = (_chat if needs.is_chat else _plain)(left, upper, lower, needs, size.width)
    return Arrangement([*places, Place(timeline, ("timeline",))], Offset(x, y))


def room_for_graph(size: Size, is_chat: bool) -> Size:
    """The most that the graph's pane is given without being asked."""
    height = arrange(size, Needs(), Offset()).places[0].region.height
    if is_chat:
        return Size(size.width - _chat_width(size.width), _tallest_graph(height))
    return Size(min(size.width // 2, size.width - _BESIDE_THE_GRAPH), height)


def _chat_width(width: int) -> int:
    is_narrow = width < _ROOM_FOR_GRAPH_AND_STATE
    return width * (50 if is_narrow else 45 if width < _ROOM_FOR_THREE else 36) // 100


def _tallest_graph(height: int) -> int:
    return height * 2 // 3


def _plain(left: Region, upper: Region, lower: Region, needs: Needs, width: int) -> list[Place]:
    """The graph at full height, with Calls under it once there are any."""
    places, events = [Place(left, ("graph",))], _without(_EVENTS)
    if needs.has_calls and left.height >= _ROOM_UNDER_THE_GRAPH:
        graph, calls = left.split_horizontal(left.height * 3 // 5)
        places, events = (
            [Place(graph, ("graph",)), Place(calls, ("calls",))],
            _without(events, "calls"),
        )
    if width < _ROOM_FOR_THREE:
        return [*places, Place(upper, _VALUES), Place(lower, events)]
    beside_state = ("source", "messages", "store")
    places += _pair(upper, ("state",), beside_state)
    if not needs.has_output:
        return [*places, Place(lower, events)]
    return places + _pair(lower, ("step",), ("console", *_without(events, "step", "console")))


def _chat(left: Region, upper: Region, lower: Region, needs: Needs, width: int) -> list[Place]:
    """The conversation at full height."""
    places, values = [Place(left, ("messages",))], _without(_VALUES, "messages")
    graph_width = min(needs.graph.width, upper.width - _STATE_WIDTH)
    if width < _ROOM_FOR_GRAPH_AND_STATE:
        return [*places, Place(upper, ("graph", *values)), Place(lower, _EVENTS)]
    if width < _ROOM_FOR_THREE:
        # What is left beside the graph is too narrow for code, or for the store.
        values, events = ("state",), Place(lower, (*_EVENTS, "source", "store"))
        if needs.graph.width > graph_width:
            return [*places, Place(upper, ("graph", *values)), events]
        return [*places, *_pair(upper, ("graph",), values, graph_width), events]
    places += _pair(upper, ("graph",), values, graph_width)
    if needs.has_calls:
        return places + _pair(lower, ("calls",), _without(_EVENTS, "calls"))
    return [*places, Place(lower, _EVENTS)]


def _pair(
    region: Region, first: tuple[str, ...], second: tuple[str, ...], cut: int | None = None
) -> list[Place]:
    return list(map(Place, region.split_vertical(cut or region.width // 2), (first, second)))


def _without(panes: tuple[str, ...], *taken: str) -> tuple[str, ...]:
    return tuple(each for each in panes if each not in taken)


def _within(cut: int, length: int, least: int) -> int:
    least = min(least, length // 2)
    return max(min(cut, length - least), least)
