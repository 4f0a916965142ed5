"""The characters that a drawing is made of. Each is one cell wide, and in DejaVu Sans Mono."""

import unicodedata
from typing import Literal

from graphdbg.core.events import Severity
from graphdbg.core.topology import EdgeKind
from graphdbg.renderers.graph.marks import Status

UP, DOWN, LEFT, RIGHT = range(4)
LIGHT, HEAVY = 1, 2
Arms = tuple[int, ...]
"""The weight of a cell's line in each of the four directions; 0 where it has none."""

# A caption names the other kinds. Only a run reveals a Send, when there may be no room for a word.
ARROWHEADS: dict[EdgeKind, str] = {
    "fixed": "▲▼◄►",
    "join": "▲▼◄►",
    "route": "△▽◁▷",
    "command": "△▽◁▷",
    "send": "⇈⇊⇇⇉",
}
LOOP = "↺"
STATUS: dict[Status, str] = {
    "planned": "▶",
    "running": "◐",
    "done": "✓",
    "failed": "✗",
    "interrupted": "‖",
}
SPINNER = "◐◓◑◒"
FINDING: dict[Severity, str] = {"error": "‼", "warning": "⚠", "hint": "☞"}
Stop = Literal["set", "compiled", "both", "inside"]
STOP: dict[Stop, str] = {"set": "●", "compiled": "◆", "both": "◉", "inside": "○"}
HEAT = "▁▂▄▆█"

_ARMS_NAMED = {
    "UP": (UP,),
    "DOWN": (DOWN,),
    "LEFT": (LEFT,),
    "RIGHT": (RIGHT,),
    "VERTICAL": (UP, DOWN),
    "HORIZONTAL": (LEFT, RIGHT),
}
_ROUNDED = str.maketrans("┌┐└┘", "╭╮╰╯")
_DASHED = str.maketrans("│─┃━", "┆╌┇╍")


def _arms_of(glyph: str) -> Arms:
    """Read a glyph's arms from its Unicode name, such as DOWN HEAVY AND HORIZONTAL LIGHT."""
    arms, weight = [0, 0, 0, 0], LIGHT
    for part in unicodedata.name(glyph).split(" AND "):
        weight = HEAVY if "HEAVY" in part else LIGHT if "LIGHT" in part else weight
        for word in part.split():
            for arm in _ARMS_NAMED.get(word, ()):
                arms[arm] = weight
    return tuple(arms)


_SOLID = [*range(0x2500, 0x2504), *range(0x250C, 0x254C), *range(0x2574, 0x2580)]
ARMS: dict[str, Arms] = {chr(code): _arms_of(chr(code)) for code in _SOLID}
_GLYPHS = {arms: glyph for glyph, arms in ARMS.items()}


def line(arms: Arms, *, dashed: bool) -> str:
    glyph = _GLYPHS[arms].translate(_ROUNDED)
    return glyph.translate(_DASHED) if dashed else glyph


def with_port(wall: str, arms: Arms) -> str:
    """A piece of an outline, with the arms of the wires that leave through it."""
    if wall == "═" and arms[DOWN]:
        return "╤"
    if wall == "║":
        return "╟" if arms[RIGHT] else "╢"
    return _GLYPHS[tuple(map(max, ARMS[wall], arms))] if wall in ARMS else wall
