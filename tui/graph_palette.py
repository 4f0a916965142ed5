"""The drawing's colours, taken from the app's theme."""

from collections.abc import Mapping

from rich.style import Style
from textual.color import Color

from graphdbg.renderers.graph.glyphs import HEAT
from graphdbg.renderers.graph.palette import Palette


def themed_palette(variables: Mapping[str, str], background: Color) -> Palette:
    def ink(name: str, strength: float = 1) -> Style:
        return Style(color=mix(name, strength).rich_color)

    def paper(name: str, strength: float) -> Style:
        return Style(bgcolor=mix(name, strength).rich_color)

    def mix(name: str, strength: float) -> Color:
        colour = Color.parse(variables[name])
        # A terminal's own colours are unknown, so they cannot be blended.
        return colour if colour.ansi is not None else background.blend(colour, strength)

    blends = Color.parse(variables["foreground"]).ansi is None
    shades = [(level + 1) / len(HEAT) / 3 for level in range(len(HEAT))]
    return Palette(
        text=ink("foreground"),
        muted=ink("foreground", 0.7),
        line=ink("foreground", 0.5),
        frame=ink("text-primary", 0.7),
        chip=paper("foreground", 0.1) if blends else Style(),
        done=ink("text-success"),
        active=ink("text-accent"),
        warning=ink("text-warning"),
        error=ink("text-error"),
        selected=paper("primary", 0.3) if blends else Palette().selected,
        just_taken=paper("accent", 0.25) if blends else Palette().just_taken,
        heat=tuple(paper("error", shade) if blends else Style() for shade in shades),
    )
