"""The colours of a drawing. They only repeat what the glyphs already say."""

from typing import NamedTuple

from rich.style import Style

from graphdbg.renderers.graph.glyphs import HEAT


class Palette(NamedTuple):
    """The styles of a drawing. The default has no colours at all."""

    text: Style = Style()
    muted: Style = Style()
    line: Style = Style()
    frame: Style = Style()
    chip: Style = Style()
    """The background of a one-row node."""
    done: Style = Style()
    active: Style = Style()
    warning: Style = Style()
    error: Style = Style()
    selected: Style = Style(reverse=True)
    """The background of the selected node."""
    just_taken: Style = Style(reverse=True)
    """The background of the arrowhead of an edge just taken."""
    heat: tuple[Style, ...] = (Style(),) * len(HEAT)
    """Backgrounds, from cool to hot."""
