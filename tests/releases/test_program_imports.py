"""What runs in the program's process needs only the standard library and what LangGraph brings."""

import ast
import sys
from pathlib import Path

import pytest

from releases.environments import brought_by

CORE = Path(__file__).parents[2] / "core"
EXCUSED = {
    # Only the debugger's process gets to these.
    "recording/folder.py": {"platformdirs"},
    "targets.py": {"dotenv"},
    # A rule asks it for a model's limit, and does without if it is missing.
    "analysis/prices.py": {"genai_prices"},
    # These are loaded only for a program that has connected with psycopg.
    "engines/langgraph/savers/postgres.py": {"psycopg"},
    "engines/langgraph/savers/postgres_addresses.py": {"psycopg"},
    "engines/langgraph/stores/postgres.py": {"psycopg"},
    # Only pytest loads this, as a plugin.
    "debuggee/pytest_alone.py": {"pytest"},
}
FOR_THE_PROGRAMS_OWN = {"IPython", "langchain", "numpy", "pandas", "psycopg", "psycopg_pool"}
"""Imported only to serve a program that uses the package itself: in a function, or under `try`."""


def imports(node, at_once=True):
    """Each absolute import, and whether it must succeed for the module to be imported."""
    if isinstance(node, ast.Import):
        yield from ((alias.name, at_once) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from ((f"{node.module}.{alias.name}", at_once) for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        at_once = at_once and not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Try)
        for child in ast.iter_child_nodes(node):
            yield from imports(child, at_once)


@pytest.mark.slow
def test_nothing_else_is_imported():
    brought = {place.name.removesuffix(".py") for place in brought_by("langgraph")}
    allowed = {*sys.stdlib_module_names, "annotationlib", *brought, "graphdbg"}
    strays = []
    for path in CORE.rglob("*.py"):
        name = path.relative_to(CORE).as_posix()
        if name.startswith("debug/"):
            continue
        for module, at_once in imports(ast.parse(path.read_bytes())):
            package = module.partition(".")[0]
            is_excused = package in EXCUSED.get(name, ()) or (
                package in FOR_THE_PROGRAMS_OWN and not at_once
            )
            is_foreign = package not in allowed and not is_excused
            if is_foreign or (at_once and module.startswith("graphdbg.core.recording.folder")):
                strays.append(f"core/{name} imports {module}")
    assert not strays, "\n".join(strays)
