"""Read a TARGET: where the program is, and the project that it belongs to."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from graphdbg.core import wording
from graphdbg.core.errors import LoadError

PROJECT_FILE = "langgraph.json"
NOTEBOOK_SUFFIX = ".ipynb"
MODULE_PREFIX = "-m "
"""A target that starts with it names a module to run, as `python -m` does."""
MAX_JSON_BYTES = 256 * 2**20
_JAVASCRIPT = (".ts", ".mts", ".cts", ".js", ".mjs", ".cjs")
_CELL = re.compile(rf"(?<={re.escape(NOTEBOOK_SUFFIX)}) cell \d+$", re.IGNORECASE)


@dataclass(frozen=True)
class Project:
    """A langgraph.json."""

    file: Path
    settings: Mapping[str, Any] = field(repr=False)

    @property
    def home(self) -> Path:
        """The folder in which a server would run it."""
        return self.file.parent

    @property
    def folders(self) -> list[Path]:
        """Its local dependencies."""
        listed = self.settings.get("dependencies") or []
        folders = [self.home / each for each in listed if isinstance(each, str)]
        return [folder for folder in folders if os.path.isdir(folder)]

    @property
    def env_file(self) -> Path | None:
        env = self.settings.get("env")
        return self.home / env.replace("\\", "/") if env and isinstance(env, str) else None


@dataclass(frozen=True)
class ProgramSpec:
    """A file or a module, and what to take from it."""

    file: Path | None = None
    module: str | None = None
    name: str | None = None
    project: Project | None = None
    graph_id: str = ""
    """Its key among the project's graphs."""


def parse_json(data: bytes | str, origin: str) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise LoadError(f"{origin} is not valid JSON: {cause}.") from None


def read_json(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            data = (
                b""
                if os.fstat(file.fileno()).st_size > MAX_JSON_BYTES
                else file.read(MAX_JSON_BYTES + 1)
            )
            if len(data) > MAX_JSON_BYTES or (not data and file.read(1)):
                raise LoadError(f"{path} is larger than the limit of {MAX_JSON_BYTES >> 20} MB.")
    except OSError as error:
        raise LoadError(f"Cannot read {path}: {error.strerror}.") from None
    return parse_json(data, str(path))


def split_target(target: str) -> tuple[str, str | None]:
    """Part `app.py:name` at its last colon, unless that belongs to a path."""
    place, colon, name = target.rpartition(":")
    if not colon or Path(target).exists() or "/" in name or "\\" in name:
        return target, None
    return place, name or None


def folders_above(target: str) -> list[Path]:
    """Those in which a target's project may keep its settings, the nearest first."""
    place = Path(os.path.abspath(split_target(target)[0]))
    return [place, *place.parents] if place.is_dir() else list(place.parents)


def is_config(value: object) -> bool:
    return isinstance(value, dict) and isinstance(value.get("configurable", {}), dict)


def cell_file(notebook: Path, number: int) -> str:
    """The file name under which a notebook's code cell is compiled."""
    return f"{notebook} cell {number}"


def file_on_disk(file: str) -> str:
    """The file that holds some code: for a cell, its notebook."""
    return _CELL.sub("", file)


def programs(target: str) -> dict[str, ProgramSpec]:
    """What a target could mean: one program, or each Python graph of a langgraph.json."""
    if target.startswith(MODULE_PREFIX):
        module, name = split_target(target.removeprefix(MODULE_PREFIX))
        if module.endswith(".py") or not all(module.split(".")) or "/" in module:
            raise LoadError(f"-m takes a module's name, such as shop.cli, not `{module}`.")
        return {target: ProgramSpec(module=module, name=name)}
    place, name = split_target(target)
    path = Path(place)
    if path.is_dir() and (path / PROJECT_FILE).is_file():
        path /= PROJECT_FILE
    if path.suffix.lower() != ".json":
        return {target: _program(place, name)}
    project = _read_project(path)
    graphs = project.settings["graphs"]
    if name is not None and name not in graphs:
        raise LoadError(
            f"{path} has no graph `{name}`. {wording.suggestion(name, graphs, 'graphs')}"
        )
    found = {key: _project_graph(project, key) for key in graphs if name in (None, key)}
    python = {k: v for k, v in found.items() if not (v.file and v.file.suffix in _JAVASCRIPT)}
    if not python:
        raise LoadError(
            f"In {path}, {wording.listing(list(found))} is written in JavaScript or TypeScript."
            " graphdbg runs only Python graphs."
        )
    return python


def environment(target: str) -> dict[str, str | None]:
    """The variables that a target's langgraph.json sets. None takes one away."""
    project = next(iter(programs(target).values())).project if target else None
    if project is None:
        return {}
    if project.env_file is None:
        given = project.settings.get("env") or {}
        return {name: None if value is None else str(value) for name, value in given.items()}
    from dotenv import dotenv_values

    try:
        return dotenv_values(project.env_file, encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise LoadError(f"{project.env_file} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise LoadError(f"Cannot read {project.env_file}: {error.strerror}.") from None


def _is_module_name(place: str) -> bool:
    is_file_name = place.lower().endswith((".py", NOTEBOOK_SUFFIX, *_JAVASCRIPT))
    return not is_file_name and all(part.isidentifier() for part in place.split("."))


def _program(place: str, name: str | None) -> ProgramSpec:
    path = Path(place)
    if path.is_file():
        return ProgramSpec(file=path.absolute(), name=name)
    if _is_module_name(place) and (name or not path.exists()):
        return ProgramSpec(module=place, name=name)
    if path.is_dir():
        raise LoadError(f"{path} is a folder with no {PROJECT_FILE}. Name a Python file in it.")
    others = [each.name for kind in ("py", "ipynb") for each in path.parent.glob(f"*.{kind}")]
    near = wording.nearest(path.name, others)
    raise LoadError(
        f"There is no file {path}." + (f" Did you mean {path.with_name(near)}?" if near else "")
    )


def _read_project(path: Path) -> Project:
    settings = read_json(path)
    graphs = settings.get("graphs") if isinstance(settings, dict) else None
    if not (graphs and isinstance(graphs, dict)):
        raise LoadError(f'{path} lists no graphs. It needs "graphs": {{"name": "./app.py:graph"}}.')
    for key, kind, description in (
        ("dependencies", list, "a list"),
        ("env", str | dict, "a file name or an object"),
        ("store", dict, "an object"),
        ("checkpointer", dict, "an object"),
    ):
        if not isinstance(settings.get(key), kind | None):
            raise LoadError(f'In {path}, "{key}" must be {description}.')
    return Project(path.absolute(), settings)


def _project_graph(project: Project, key: str) -> ProgramSpec:
    entry = project.settings["graphs"][key]
    address = entry.get("path") if isinstance(entry, dict) else entry
    if not (isinstance(address, str) and address.strip()):
        raise LoadError(f'In {project.file}, graph `{key}` must be given as "./app.py:name".')
    return replace(project_object(project, address), graph_id=key)


def project_object(project: Project, address: str) -> ProgramSpec:
    """Read `./file.py:name` or `module:name`. A missing file is found out when it is loaded."""
    place, name = split_target(address.strip().replace("\\", "/"))
    if _is_module_name(place):
        return ProgramSpec(module=place, name=name, project=project)
    return ProgramSpec(file=project.home / place, name=name, project=project)
