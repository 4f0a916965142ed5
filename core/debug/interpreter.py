"""Which Python runs the program, so that one install of graphdbg serves every project."""

from __future__ import annotations

import functools
import importlib.util
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from graphdbg.core import system
from graphdbg.core.errors import LoadError
from graphdbg.core.targets import split_target

_OLDEST = (3, 11)
_ENVIRONMENT_NAMES = (".venv", "venv", "env")
_TOOL_MARKS = ("uv-receipt.toml", "pipx_metadata.json")
_PYDANTIC = (
    "pydantic",
    "pydantic_core",
    "annotated_types",
    "typing_extensions",
    "typing_inspection",
)
"""All that the program's process needs beyond the standard library. LangGraph brings it."""
_PROBE_SECONDS = 30
_PROBE = """\
import sys
sys.path[:] = filter(None, sys.path)
from importlib.util import find_spec
found = filter(find_spec, ["langgraph", "graphdbg", "pydantic", "pydantic_core"])
print("\\ngraphdbg %d %d " % sys.version_info[:2] + " ".join(found))
"""


class Interpreter(NamedTuple):
    """A Python that can run a program under the debugger."""

    path: Path
    version: tuple[int, int]
    lent: tuple[str, ...] = ()
    """The places of the packages that it lacks, and takes from graphdbg's environment."""

    @property
    def environment(self) -> Path:
        folder = self.path.parent
        return folder.parent if folder.name in ("bin", "Scripts") else folder

    @property
    def label(self) -> str:
        """As in `Python 3.13 (.venv)`."""
        return f"Python {_dotted(self.version)} ({self.environment.name})"

    def command(self) -> list[str]:
        """Starts the program's process. -P keeps the script's folder off the import path."""
        script = Path(__file__).parents[1] / "debuggee" / "boot.py"
        return [str(self.path), "-P", str(script), os.pathsep.join(self.lent)]

    def variables(self) -> dict[str, str]:
        """Those of the program's process, as if its environment had been activated."""
        if self == _OWN or not (self.environment / "pyvenv.cfg").is_file():
            return dict(os.environ)
        path = os.pathsep.join([str(self.path.parent), *os.get_exec_path()])
        return os.environ | {"PATH": path, "VIRTUAL_ENV": str(self.environment)}


_OWN = Interpreter(Path(sys.executable), sys.version_info[:2])


class _Probed(NamedTuple):
    """What an interpreter says of itself."""

    version: tuple[int, int]
    packages: list[str]


@functools.cache
def find_interpreter(named: str | None, target: str) -> Interpreter:
    """The one named, or the first environment that has a graph library, or else graphdbg's own."""
    if named is not None:
        path = _named(named)
        return _OWN if path == _OWN.path else _checked(path, _probe(path))
    without_langgraph = []
    for environment in dict.fromkeys(_environments(target)):
        if environment.resolve() == Path(sys.prefix).resolve():
            if importlib.util.find_spec("langgraph"):
                return _OWN
            without_langgraph.append(_OWN)
            continue
        path = environment if environment.is_file() else _python_in(environment)
        try:
            probed = _probe(path)
        except LoadError:
            # To pass over a broken one that has LangGraph would run the program on something else.
            layouts = "lib/*/site-packages/langgraph", "Lib/site-packages/langgraph"
            if any(any(environment.glob(layout)) for layout in layouts):
                raise
            continue
        if "langgraph" in probed.packages:
            return _checked(path, probed)
        if "graphdbg" in probed.packages:
            without_langgraph.append(Interpreter(path, probed.version))
    return next(iter(without_langgraph), _OWN)


def environment_with(command: str) -> Path | None:
    """The folder of commands of the first of the project's environments that has this one."""
    folders = (_python_in(each).parent for each in _environments("") if each.is_dir())
    return next((each for each in folders if shutil.which(command, path=each)), None)


def _named(text: str) -> Path:
    """A file, an environment's folder or a command. A link is kept: it names the environment."""
    path = Path(text).expanduser()
    if text and path.is_dir():
        path = _python_in(path)
    elif not path.is_file():
        path = Path(shutil.which(text) or path)
    if not path.is_file():
        raise LoadError(
            f"There is no Python at `{text}`. Give --python an interpreter or an environment's"
            " folder, such as .venv."
        )
    return Path(os.path.abspath(path))


def _python_in(environment: Path) -> Path:
    paths = [environment / name for name in system.PYTHON_IN_ENVIRONMENT]
    return next(filter(Path.is_file, paths), paths[0])


def _environments(target: str) -> Iterator[Path]:
    """Folders, or interpreters: the active one, then the nearest to the program and to here."""
    conda = [Path(prefix)] if (prefix := os.environ.get("CONDA_PREFIX")) else []
    # Conda activates `base` in every shell, so that says nothing of the project.
    is_base = os.environ.get("CONDA_DEFAULT_ENV") == "base"
    if active := os.environ.get("VIRTUAL_ENV"):
        yield Path(active).absolute()
    yield from () if is_base else conda
    place = Path(os.path.abspath(split_target(target)[0]))
    starts = [place, Path.cwd()] if os.path.exists(place) else [Path.cwd()]
    yield from (found for start in starts for found in _nearest(start))
    yield from conda if is_base else ()
    # A tool's environment is no project's. This one may have no environment, as in a container.
    if any(Path(sys.prefix, mark).exists() for mark in _TOOL_MARKS):
        yield from map(Path, filter(None, map(shutil.which, ["python", "python3"])))


def _nearest(start: Path) -> list[Path]:
    for folder in start, *start.parents:
        # Anyone may leave an environment in a shared folder such as /tmp.
        if found := [
            path
            for path in (folder / name for name in _ENVIRONMENT_NAMES)
            if _is_environment(path) and system.is_own(path, beside=start)
        ]:
            return found
    return []


def _is_environment(folder: Path) -> bool:
    return any(os.path.exists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta"))


def _probe(path: Path) -> _Probed:
    try:
        done = subprocess.run(
            [path, "-c", _PROBE],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PROBE_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = getattr(error, "strerror", "it gave no answer")
    else:
        match done.stdout.rpartition("\ngraphdbg ")[2].split():
            case [major, minor, *packages] if (major + minor).isdigit() and not done.returncode:
                return _Probed((int(major), int(minor)), packages)
        cause = done.stderr.strip().rpartition("\n")[2] or "it does not answer as Python 3 does"
    raise LoadError(
        f"Cannot run {path}: {cause}. Make its environment again, or name another interpreter"
        " with --python."
    )


def _checked(path: Path, probed: _Probed) -> Interpreter:
    version, packages = probed
    if version < _OLDEST:
        raise LoadError(
            f"{path} is Python {_dotted(version)}, and graphdbg needs {_dotted(_OLDEST)} or later."
            " Make the project's environment with a later one, as by `uv sync --python 3.13`,"
            " or name another interpreter with --python."
        )
    if "pydantic_core" in packages:
        return Interpreter(path, version)
    # Part of pydantic is compiled, for one version of Python.
    if "pydantic" in packages or version != _OWN.version:
        raise LoadError(
            f"{path} has neither LangGraph nor pydantic 2, and the debugger needs one of them"
            " there. Install one, or name another interpreter with --python."
        )
    specs = filter(None, map(importlib.util.find_spec, _PYDANTIC))
    places = [(spec.submodule_search_locations or [str(spec.origin)])[0] for spec in specs]
    return Interpreter(path, version, tuple(places))


def _dotted(version: tuple[int, int]) -> str:
    return ".".join(map(str, version))
