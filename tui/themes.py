"""The two themes, and the colours that any theme gives to the roles of text."""

from __future__ import annotations

from collections.abc import Mapping

from rich.style import Style
from rich.theme import Theme as Roles
from textual.color import Color
from textual.theme import Theme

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
