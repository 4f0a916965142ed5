"""The working folder, environment and import path that a program is started with."""

from __future__ import annotations

import importlib.util
import os
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from graphdbg.core.targets import PROJECT_FILE, Project

_RELATIVE_IMPORT = re.compile(rb"^\s*from\s+(\.+)", re.MULTILINE)
_PROJECT_MARKS = (PROJECT_FILE, "pyproject.toml", "setup.py", ".git")


def enter_project(project: Project, env: Mapping[str, str | None]) -> None:
    """As a server does: its `env` wins, and its folders come after what is installed."""
    os.chdir(project.home)
    for name, value in env.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    # `src` stands in for the installation of a dependency that has that layout.
    _append(_with_src([project.home, *project.folders]))


def name_in_project(file: Path) -> str | None:
    """The name by which a project's other modules import a file, if they can.

    Its own folder is not on the path, where it could hide a package of the same name.
    """
    root, dotted = _package_root(file)
    if dotted:
        _append([root])
    file = file.resolve()
    for folder in sorted((Path(each) for each in sys.path if each), key=lambda f: -len(f.parts)):
        if file.is_relative_to(folder):
            parts = file.relative_to(folder).with_suffix("").parts
            if all(map(str.isidentifier, parts)) and _leads_to(parts[0], folder):
                return ".".join(parts).removesuffix(".__init__")
    # A package such as `my-agent` cannot be named in an import, but its relative imports work.
    return dotted if dotted and _leads_to(dotted.partition(".")[0], root) else None


def enter_script(file: Path) -> str | None:
    """Put a script's folder, or its package's, first. Returns its dotted name in a package."""
    root, dotted = _package_root(file)
    sys.path.insert(0, str(root))
    _append([file.parent, *_with_src([Path.cwd()]), *_folders_up_to_project(file)])
    return dotted


def enter_working_folder() -> None:
    """As `python -m` and a notebook's kernel do."""
    sys.path.insert(0, os.getcwd())
    _append([Path("src")])


def _append(folders: Iterable[Path]) -> None:
    names = dict.fromkeys(str(folder.resolve()) for folder in folders if folder.is_dir())
    sys.path += [name for name in names if name not in sys.path]


def _with_src(folders: list[Path]) -> list[Path]:
    return [*folders, *(folder / "src" for folder in folders)]


def _leads_to(name: str, folder: Path) -> bool:
    """Whether importing a top-level name gives what the folder has under it."""
    spec = importlib.util.find_spec(name)
    places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    return any(place and Path(place).parent == folder for place in places)


def _package_root(file: Path) -> tuple[Path, str | None]:
    """The folder above a file's package and its dotted name, or else its own folder."""
    levels = max(map(len, _RELATIVE_IMPORT.findall(file.read_bytes())), default=0)
    parts, folder = [] if file.stem == "__init__" else [file.stem], file.resolve().parent
    while folder != folder.parent and "." not in folder.name:
        if levels <= 0 and not (folder / "__init__.py").is_file():
            break
        parts.insert(0, folder.name)
        folder, levels = folder.parent, levels - 1
    is_packaged = folder != file.resolve().parent and "." not in file.stem
    return (folder, ".".join(parts)) if is_packaged else (file.resolve().parent, None)


def _folders_up_to_project(file: Path) -> list[Path]:
    folders = []
    for folder in file.parents:
        folders.append(folder)
        if folder == Path.cwd() or any((folder / mark).exists() for mark in _PROJECT_MARKS):
            return folders
    return [folder for folder in folders if folder.name == "src"]
