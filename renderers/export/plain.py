"""The terminal's drawing as plain text, with a key to the signs that it uses."""

from graphdbg.core.diagram import Trail, diagram_of
from graphdbg.core.topology import Topology
from graphdbg.renderers.graph.fit import tidiest
from graphdbg.renderers.graph.marks import Marks
from graphdbg.renderers.graph.painter import Painter, Raster
from graphdbg.renderers.graph.palette import Palette
from graphdbg.renderers.graph.shapes import Options

_KEY = {
    "▽": "conditional",
    "⇊": "Send",
    "↺": "self loop",
    "⇢?": "may route anywhere",
    "◆": "compiled interrupt",
    "✓": "ran",
    "×": "times",
}


def plain_text(topology: Topology, trail: Trail | None) -> str:
    marks = Marks(trail=trail or Trail())
    drawing = tidiest(diagram_of(topology, marks.trail.hops), Options(longest=None))[0]
    painter = Painter(Raster(drawing), topology, marks, Palette(), timed=True)
    rows = ("".join(part.text for part in painter.segments(y)) for y in range(drawing.height))
    picture = "".join(f"{row.rstrip()}\n" for row in rows)
    key = [f"{sign} {meaning}" for sign, meaning in _KEY.items() if sign in picture]
    if marks.trail.hops:
        key.append("━ path taken")
    return f"{picture}\n{'   '.join(key)}\n" if key else picture
