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

LEAST_CONTRAST = 4.5
_SELECTION = 0.2
"""How much of the primary colour a selected row has."""

_MARKING = 0.3
"""How much red or green is behind a word that has changed."""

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


def readable(colour: Color, variables: Mapping[str, str]) -> Color:
    """The colour, made lighter or darker as far as it takes to be read on every background."""
    page, surface, panel, primary = (
        Color.parse(variables[name]) for name in ("background", "surface", "panel", "primary")
    )
    backgrounds = page, panel, page.blend(primary, _SELECTION), surface.blend(primary, _SELECTION)
    extreme = Color(0, 0, 0) if _luminance(page) > 0.2 else Color(255, 255, 255)
    shades = (colour.blend(extreme, step / 50) for step in range(50))
    enough = (s for s in shades if all(contrast(s, b) >= LEAST_CONTRAST + 0.1 for b in backgrounds))
    return next(enough, extreme)


def contrast(one: Color, other: Color) -> float:
    """The ratio that WCAG defines, from 1 to 21."""
    darker, lighter = sorted(map(_luminance, (one, other)))
    return (lighter + 0.05) / (darker + 0.05)


def _luminance(colour: Color) -> float:
    red, green, blue = (
        c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in colour.normalized
    )
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def quiet_text(variables: Mapping[str, str], strength: float = 0.5) -> Color:
    page, text = (Color.parse(variables[name]) for name in ("background", "foreground"))
    return readable(page.blend(text, strength), variables)


def roles(variables: Mapping[str, str]) -> Roles:
    """`variables` are those that a theme gives to stylesheets."""
    page, text = (Color.parse(variables[name]) for name in ("background", "foreground"))
    colours = {role: readable(Color.parse(variables[n]), variables) for role, n in _COLOURS.items()}
    colours |= {"muted": quiet_text(variables, 0.72), "faint": quiet_text(variables)}
    styles = {"strong": Style(bold=True), "rule": Style(color=page.blend(text, 0.36).rich_color)}
    for role, colour in colours.items():
        styles[role] = Style(color=colour.rich_color)
        styles[f"{role}.strong"] = Style(color=colour.rich_color, bold=True)
        styles[f"{role}.badge"] = Style(color=page.rich_color, bgcolor=colour.rich_color, bold=True)
    for role in "good", "bad":
        tint = page.blend(colours[role], _MARKING)
        styles[f"{role}.marked"] = Style(color=text.rich_color, bgcolor=tint.rich_color, bold=True)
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
        muted=Style(color=quiet_text(variables, 0.72).rich_color),
        line=ink("foreground", 0.5),
        frame=ink("text-primary", 0.7),
        chip=paper("foreground", 0.1) if blends else Style(),
        done=ink("text-success"),
        active=ink("text-accent"),
        warning=ink("text-warning"),
        error=ink("text-error"),
        selected=paper("primary", _SELECTION) if blends else Palette().selected,
        just_taken=paper("accent", 0.25) if blends else Palette().just_taken,
        heat=tuple(paper("error", shade) if blends else Style() for shade in shades),
    )
