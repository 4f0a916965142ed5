"""The two themes, and the colours that any theme gives to the roles of text."""

from __future__ import annotations

from collections.abc import Mapping

from rich.style import Style
from rich.theme import Theme as Roles
from textual.color import Color
from textual.theme import Theme

from graphdbg.renderers.graph.glyphs import HEAT
from graphdbg.renderers.graph.palette import Palette

DARK = Theme(
    "graphdbg-dark",
    primary="#6aa9ff",
    secondary="#4fd1c5",
    accent="#c79bff",
    warning="#f0b458",
    error="#ff6b7a",
    success="#7bd88f",
    foreground="#dce1ea",
    background="#12151c",
    surface="#1a1e28",
    panel="#252b39",
)
LIGHT = Theme(
    "graphdbg-light",
    primary="#1f62c9",
    secondary="#0b7d78",
    accent="#8345c9",
    warning="#a35f00",
    error="#c92a3d",
    success="#1f7d3a",
    foreground="#232834",
    background="#fbfbfd",
    surface="#f1f3f7",
    panel="#e2e6ee",
    dark=False,
)

_COLOURS = {
    "name": "primary",
    "string": "success",
    "number": "warning",
    "type": "secondary",
    "keyword": "accent",
    "edit": "accent",
    "good": "success",
    "warn": "warning",
    "bad": "error",
}


def roles(variables: Mapping[str, str]) -> Roles:
    """`variables` are those that a theme gives to stylesheets."""
    paper, ink = (Color.parse(variables[name]) for name in ("background", "foreground"))
    colours = {role: Color.parse(variables[name]) for role, name in _COLOURS.items()}
    colours |= {"muted": paper.blend(ink, 0.62), "faint": paper.blend(ink, 0.36)}
    styles = {"strong": Style(bold=True)}
    for role, colour in colours.items():
        styles[role] = Style(color=colour.rich_color)
        styles[f"{role}.strong"] = Style(color=colour.rich_color, bold=True)
        styles[f"{role}.badge"] = Style(
            color=paper.rich_color, bgcolor=colour.rich_color, bold=True
        )
    return Roles(styles)


def graph_palette(variables: Mapping[str, str], background: Color) -> Palette:
    """The colours in which a theme draws the graph."""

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
