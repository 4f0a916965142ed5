"""Read a TARGET: where the program is, and what must be in place before it is imported."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from graphdbg.core import wording
from graphdbg.core.errors import LoadError

PROJECT_FILE = "langgraph.json"
MAX_JSON_BYTES = 256 * 2**20
_RELATIVE_IMPORT = re.compile(rb"^\s*from\s+(\.+)", re.MULTILINE)
_PROJECT_MARKS = (PROJECT_FILE, "pyproject.toml", "setup.py", ".git")


@dataclass(frozen=True)
class ProgramSpec:
    file: Path | None = None
    module: str | None = None
    """Set instead of `file`, for `package.module:name`."""
    name: str | None = None
    folders: tuple[Path, ...] = ()
    """A langgraph.json's local dependencies."""
    home: Path | None = None
    """The folder of its langgraph.json, where a server would run it."""
    env: Path | Mapping[str, Any] | None = field(default=None, repr=False)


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


def programs(target: str) -> dict[str, ProgramSpec]:
    """What a target could mean: one program, or each graph of a langgraph.json."""
    place, name = split_target(target)
    path = Path(place)
    if path.is_dir() and (path / PROJECT_FILE).is_file():
        path /= PROJECT_FILE
    if path.suffix.lower() != ".json":
        return {target: _program(place, name, Path())}
    listed = _project(path)
    if name is not None and name not in listed:
        raise LoadError(
            f"{path} has no graph `{name}`. {wording.suggestion(name, listed, 'graphs')}"
        )
    return {key: program for key, program in listed.items() if name in (None, key)}


def _program(place: str, name: str | None, base: Path, **project: Any) -> ProgramSpec:
    path = base / place
    if path.is_file():
        return ProgramSpec(file=path.absolute(), name=name, **project)
    if (
        not place.endswith(".py")
        and all(part.isidentifier() for part in place.split("."))
        and (name or not path.exists())
    ):
        return ProgramSpec(module=place, name=name, **project)
    if path.is_dir():
        raise LoadError(f"{path} is a folder with no {PROJECT_FILE}. Name a Python file in it.")
    others = [other.name for other in path.parent.glob("*.py")]
    near = wording.nearest(path.name, others)
    raise LoadError(
        f"There is no file {path}." + (f" Did you mean {path.with_name(near)}?" if near else "")
    )


def _project(path: Path) -> dict[str, ProgramSpec]:
    match read_json(path):
        case {"graphs": dict(graphs), **rest} if graphs:
            home, env, dependencies = (
                path.absolute().parent,
                rest.get("env"),
                rest.get("dependencies", []),
            )
        case _:
            raise LoadError(
                f'{path} lists no graphs. It needs "graphs": {{"name": "./app.py:graph"}}.'
            )
    if not isinstance(dependencies, list) or not isinstance(env, str | dict | None):
        raise LoadError(
            f'In {path}, "dependencies" must be a list, and "env" a file name or an object.'
        )
    folders = tuple(
        home / each for each in dependencies if isinstance(each, str) and (home / each).is_dir()
    )
    found = {}
    for key, entry in graphs.items():
        address = entry.get("path") if isinstance(entry, dict) else entry
        if not isinstance(address, str):
            raise LoadError(f'In {path}, graph `{key}` must be given as "./app.py:name".')
        place, name = split_target(address.replace("\\", "/"))
        where: dict[str, Any] = {
            "folders": folders,
            "home": home,
            "env": home / env if isinstance(env, str) else env,
        }
        # A graph whose file is missing must not keep the others from opening.
        found[key] = (
            ProgramSpec(home / place, None, name, **where)
            if place.endswith(".py")
            else _program(place, name, home, **where)
        )
    return found


def prepare(program: ProgramSpec) -> str | None:
    """Set the working folder, environment and import path. Returns a file's dotted name, if any."""
    if program.home:
        os.chdir(program.home)
    if isinstance(program.env, Path):
        from dotenv import load_dotenv

        try:
            load_dotenv(program.env, encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise LoadError(f"{program.env} is not UTF-8 text. Save it as UTF-8.") from None
    elif program.env:
        os.environ.update({k: str(v) for k, v in program.env.items() if k not in os.environ})
    roots = [root for folder in (*program.folders, Path.cwd()) for root in (folder, folder / "src")]
    first, dotted = roots, None
    if program.file:
        first, dotted = _package_root(program.file)
        roots = [program.file.parent, *roots, *_folders_up_to_project(program.file)]
    sys.path[:0] = [str(folder.resolve()) for folder in first]
    sys.path += [
        name
        for name in dict.fromkeys(str(r.resolve()) for r in roots if r.is_dir())
        if name not in sys.path
    ]
    return dotted


def _package_root(file: Path) -> tuple[list[Path], str | None]:
    try:
        levels = max(map(len, _RELATIVE_IMPORT.findall(file.read_bytes())), default=0)
    except OSError as error:
        raise LoadError(f"Cannot read {file}: {error.strerror}.") from None
    parts, folder = [] if file.stem == "__init__" else [file.stem], file.resolve().parent
    while folder != folder.parent and "." not in folder.name:
        if levels <= 0 and not (folder / "__init__.py").is_file():
            break
        parts.insert(0, folder.name)
        folder, levels = folder.parent, levels - 1
    packaged = folder != file.resolve().parent and "." not in file.stem
    return ([folder], ".".join(parts)) if packaged else ([file.resolve().parent], None)


def _folders_up_to_project(file: Path) -> list[Path]:
    folders = []
    for folder in file.parents:
        folders.append(folder)
        if folder == Path.cwd() or any((folder / mark).exists() for mark in _PROJECT_MARKS):
            return folders
    return [folder for folder in folders if folder.name == "src"]
