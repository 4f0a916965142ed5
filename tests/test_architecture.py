"""Imports go one way, light parts stay light, and the wheel holds the whole tree."""

import ast
import re
import subprocess
import sys
import tomllib
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FOLDERS = ["core", "renderers", "tui", "cli", "sample_graphs"]
SOURCES = sorted(path for folder in FOLDERS for path in (ROOT / folder).rglob("*.py"))

READING = {"vocabulary", "values", "recording", "protocol", "analysis"}
MAY_IMPORT = {
    "vocabulary": set(),
    "values": {"vocabulary"},
    "recording": {"vocabulary", "values"},
    "protocol": {"vocabulary", "values", "recording"},
    "runtime": {"vocabulary", "values", "recording"},
    "stores": {"vocabulary", "values"},
    "engines": {"vocabulary", "values", "recording", "runtime", "stores"},
    "calls": {"vocabulary", "values"},
    "analysis": READING,
    "debuggee": {*READING, "engines", "calls", "stores"},
    "debug": READING,
    "renderers": {"vocabulary", "values"},
    "sample_graphs": {"runtime"},
    "tui": {*READING, "debug", "renderers"},
    "cli": {*READING, "debug", "renderers", "tui", "sample_graphs"},
}
HOLD_SQL = (
    "core/recording/",
    "core/values/storage.py",
    "core/runtime/checkpoints/",
    "core/engines/file_copies.py",
    "core/engines/sqlite_",
    "core/engines/langgraph/saver",
    "core/engines/langgraph/stored_threads.py",
    "core/engines/langgraph/stores/",
    "core/engines/native/stored_threads.py",
)
RUN_A_PROGRAM_HERE = {
    "core/debug/testing.py",
    "cli/api.py",
    "cli/recording_api.py",
    "cli/notebook.py",
    "cli/failing_runs.py",
}
"""An exported test, `debug(graph)` and `record()` are themselves the program's process."""


def layer(parts):
    if parts[0] != "core":
        return parts[0]
    if len(parts) > 1 and parts[1] in MAY_IMPORT:
        return parts[1]
    is_module = len(parts) > 1 and (ROOT / "core" / f"{parts[1]}.py").exists()
    return "vocabulary" if is_module and parts[1] not in ("__init__", "dropin") else "runtime"


def imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_go_one_way():
    strays = []
    for path in SOURCES:
        own = layer(path.relative_to(ROOT).with_suffix("").parts)
        allowed = {own, *MAY_IMPORT[own]}
        if str(path.relative_to(ROOT)) in RUN_A_PROGRAM_HERE:
            allowed |= {"debuggee", "engines", "stores", "calls"}
        for name in imports(path):
            package, *parts = name.split(".")
            if package == "graphdbg" and layer(parts) not in allowed:
                strays.append(f"{path.relative_to(ROOT)} imports {name}")
    assert strays == []


def test_only_its_engine_imports_langgraph():
    users = {
        path.parent for path in SOURCES if any(n.startswith("langgraph.") for n in imports(path))
    }
    homes = (ROOT / "core/engines/langgraph", ROOT / "sample_graphs")
    assert [user for user in users if not any(map(user.is_relative_to, homes))] == []


def test_only_stores_of_data_hold_sql():
    statement = re.compile(
        r"\b(SELECT .* FROM|INSERT INTO|CREATE TABLE|PRAGMA|instr\(|kind (=|IN) [('])"
    )
    speakers = {
        str(path.relative_to(ROOT))
        for path in SOURCES
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Constant) and statement.search(str(node.value))
    }
    assert {name for name in speakers if not name.startswith(HOLD_SQL)} == set()


def test_a_class_name_has_one_meaning():
    """The runtime takes its names from LangGraph, and the samples are users' programs."""
    names = Counter(
        node.name
        for path in SOURCES
        if layer(path.relative_to(ROOT).with_suffix("").parts) not in ("runtime", "sample_graphs")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_front_ends_use_only_the_session():
    inner = ("process", "viewpoint", "moves", "next_process")
    hidden = tuple(f"graphdbg.core.debug.{module}." for module in inner)
    for path in SOURCES:
        if path.relative_to(ROOT).parts[0] in ("tui", "cli") or "commands" in path.parts:
            assert not [name for name in imports(path) if name.startswith(hidden)], path
            assert not re.search(r"session\.(_\w+|\w+ = )", path.read_text("utf-8")), path


def test_modules_and_long_classes_say_what_they_are():
    silent = [
        f"{path.relative_to(ROOT)} {getattr(node, 'name', '')}"
        for path in SOURCES
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Module)
        or (isinstance(node, ast.ClassDef) and node.end_lineno - node.lineno >= 100)
        if not ast.get_docstring(node)
    ]
    assert silent == []


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("graphdbg.core", "asyncio sqlite3 pydantic textual langchain_core langgraph"),
        ("graphdbg.cli.main", "pydantic textual rich pygraphviz langchain_core langgraph"),
        ("graphdbg.core.debuggee.main", "pydantic textual rich langchain_core langgraph"),
        ("graphdbg.core.debug.session", "graphdbg.core.debuggee graphdbg.core.engines"),
        ("graphdbg", "graphdbg.core"),
        ("graphdbg.cli.pytest_plugin", "graphdbg.core pytest"),
    ],
)
def test_importing_loads_nothing_heavy(module, heavy):
    script = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-P", "-c", script], text=True).split()
    assert set(heavy.split()) & set(loaded) == set()


def test_the_wheel_is_told_of_every_package_and_data_file():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]
    folders = {".".join(["graphdbg", *path.parent.relative_to(ROOT).parts]) for path in SOURCES}
    assert sorted(settings["packages"]) == sorted({"graphdbg", *folders})
    others = [
        path
        for folder in FOLDERS
        for path in (ROOT / folder).rglob("*")
        if path.is_file() and path.suffix not in (".py", ".pyc")
    ]
    assert all(any(map(path.match, settings["package-data"]["*"])) for path in others)
    assert all((ROOT / folder / "py.typed").exists() for folder in FOLDERS)


def test_links_in_the_docs_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        prose = re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text("utf-8"))
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
