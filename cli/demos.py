"""The bundled samples."""

from __future__ import annotations

import ast
from pathlib import Path

import graphdbg.sample_graphs
from graphdbg.core import wording
from graphdbg.core.errors import LoadError

DEFAULT = "tour"


def samples() -> dict[str, Path]:
    folder = Path(graphdbg.sample_graphs.__file__).parent
    return {path.stem: path for path in sorted(folder.glob("[a-z]*.py"))}


def find(name: str | None) -> Path:
    known, name = samples(), (name or DEFAULT).removesuffix(".py").replace("-", "_")
    if name not in known:
        raise LoadError(
            f"There is no sample `{name}`. {wording.suggestion(name, known, 'samples')}"
        )
    return known[name]


def listing() -> str:
    summaries = {
        name: ast.get_docstring(ast.parse(path.read_bytes())) or ""
        for name, path in samples().items()
    }
    width = max(map(len, summaries))
    return "\n".join(
        f"{name:{width}}  {text.partition(chr(10))[0]}" for name, text in summaries.items()
    )
