"""How this process came by its graphs: the modules that it entered by, and the app it serves."""

from __future__ import annotations

import functools
import os
import re
import sys
import traceback
from itertools import pairwise
from types import FrameType, FunctionType, ModuleType
from typing import Any

from graphdbg.core.debuggee.loading.building import building_of
from graphdbg.core.debuggee.loading.own_files import is_own
from graphdbg.core.debuggee.loading.web_app import is_web_app
from graphdbg.core.debuggee.pytest_watch import running_test
from graphdbg.core.events import ProgramEntry

_SERVERS = (
    "uvicorn.lifespan.on",
    "uvicorn.lifespan.off",
    "hypercorn.config",
    "granian.server",
    "daphne.server",
    "gunicorn.arbiter",
    "waitress.server",
    "werkzeug.serving",
)
_FACTORIES = ("create_app", "make_app")
_STARTED = "?"
"""Stands for the app until it has been found, if its start-up compiled the graph."""


def compiling_entry(frames: list[FrameType], is_repeat: bool) -> ProgramEntry:
    """The part of an entry that only the stack can tell, inside `compile`."""
    modules = tuple(each.f_globals.get("__name__", "") for each in frames if _is_source(each))
    if _is_in_lifespan():
        return ProgramEntry(modules[::-1], _STARTED)
    return ProgramEntry(modules[::-1], building=building_of(frames, is_repeat))


def _is_in_lifespan() -> bool:
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    scopes = (each.f_locals.get("scope") for each in frames if "scope" in each.f_code.co_varnames)
    return any(type(scope) is dict and scope.get("type") == "lifespan" for scope in scopes)


def _is_source(frame: FrameType) -> bool:
    return _is_source_file(frame.f_code.co_filename)


def _is_source_file(file: object) -> bool:
    """A command such as `uvicorn` is a Python file too, but none of the program's."""
    return type(file) is str and is_own(file) and file.endswith(".py") and ".exe" not in file


class Entries:
    """The part of an entry that is the same for the whole process."""

    def __init__(self) -> None:
        """It is made while the program imports its graph library, or begins to record."""
        frames = [frame for frame, _ in traceback.walk_stack(sys._getframe()) if _is_source(frame)]
        tops = [each.f_globals for each in frames if each.f_code.co_name == "<module>"]
        self._importer = [names.get("__name__", "") for names in tops[-1:]]

    def whole(self, part: ProgramEntry) -> tuple[str, ProgramEntry] | None:
        """The program's file, and the entry."""
        in_test = bool(running_test())
        is_served = bool(part.app) or (not in_test and any(map(sys.modules.get, _SERVERS)))
        files, named, app = _survey(len(sys.modules), is_served)
        first = [] if in_test else ["__main__", *named, app, *self._importer]
        names = (each.partition(":")[0] for each in (*first, *part.modules, app))
        names = ("__main__" if name == "__mp_main__" else name for name in names)
        if not (modules := tuple(name for name in dict.fromkeys(names) if name in files)):
            return None
        part = part._replace(had_arguments=modules[0] == "__main__" and len(sys.argv) > 1)
        return files[modules[0]], part._replace(modules=modules, app=app, env_files=_env_files())


@functools.lru_cache(1)
def _survey(imported: int, is_served: bool) -> tuple[dict[str, str], list[str], str]:
    """The files of the program's modules, those that the command names, and the app."""
    spaces = {
        name: space
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType and not name.startswith(("graphdbg.", "__mp_main__"))
        if _is_source_file((space := vars(module)).get("__file__"))
    }
    files = {name: os.path.abspath(space["__file__"]) for name, space in spaces.items()}
    # After `uvicorn.run("main:app")` the script is there twice, and its import is what serves.
    if [*files.values()].count(files.get("__main__", "")) > 1:
        del spaces["__main__"], files["__main__"]
    named = [word for word in _arguments() if word.partition(":")[0] in spaces]
    return files, named, _served_app(spaces, named) if is_served else ""


def _arguments() -> list[str]:
    return [word for each in sys.argv[1:] for word in str(each).split("=", 1)]


def _served_app(spaces: dict[str, dict[str, Any]], named: list[str]) -> str:
    """A module is listed once it has been imported, so the outermost app is the last."""
    for word in named:
        if re.fullmatch(r"[\w.]+:[\w.]+(\(\))?", word):
            return word.removesuffix("()")
    # The script is listed from the start.
    modules = sorted(spaces, key=lambda name: name == "__main__" or name in named)[::-1]
    members = [(m, *member) for m in modules for member in reversed(list(spaces[m].items()))]
    apps = [(m, name) for m, name, value in members if is_web_app(value)]
    apps += [(m, n) for m, n, value in members if n in _FACTORIES and type(value) is FunctionType]
    return ":".join(apps[0]) if apps else ""


@functools.cache
def _env_files() -> tuple[str, ...]:
    words = _arguments()
    files = [file for flag, file in pairwise(words) if flag == "--env-file"]
    is_flask = "FLASK_RUN_FROM_CLI" in os.environ and "dotenv" in sys.modules
    return (*files, *([".env", ".flaskenv"] if is_flask else ()))
