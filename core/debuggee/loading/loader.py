"""Import or run a Python file or module, always from its source as it is now."""

from __future__ import annotations
import __future__

import ast
import importlib
import importlib.util
import linecache
import sys
import threading
from collections.abc import Mapping, Sequence
from functools import cached_property
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any, NoReturn

from graphdbg.core.attributes import stored_attributes
from graphdbg.core.debuggee.loading import import_path
from graphdbg.core.debuggee.loading.outline import Outline, Statement
from graphdbg.core.debuggee.runner import Runner
from graphdbg.core.debuggee.stacks import top_frames
from graphdbg.core.errors import LoadError
from graphdbg.core.targets import NOTEBOOK_SUFFIX, ProgramSpec


class Loader:
    """Imports a program, or runs it as `__main__`. Either way its top level runs once."""

    def __init__(
        self,
        program: ProgramSpec,
        arguments: Sequence[str],
        env: Mapping[str, str | None] | None = None,
    ) -> None:
        """`env` is what `targets.environment` gave."""
        self.program = program
        self._name: str | None = None
        self._spec: ModuleSpec | None = None
        if program.project:
            import_path.enter_project(program.project, env or {})
        sys.argv = [str(program.file or "-m"), *arguments]
        self._dotted = self._prepare()

    @property
    def module(self) -> ModuleType | None:
        """As far as it has run."""
        return sys.modules.get(self._name or "")

    @property
    def is_main(self) -> bool:
        return self._name == "__main__"

    @property
    def file(self) -> Path | None:
        if self.program.module:
            origin = self._module_spec().origin
            return Path(origin) if origin else None
        return self.program.file

    @cached_property
    def outline(self) -> Outline:
        file = str(self.file)
        source = "".join(linecache.getlines(file)) if file.endswith(".py") else ""
        return Outline([Statement(node, file) for node in ast.parse(source, file).body])

    def import_as(self, dotted: str) -> None:
        """Have the file known by the name that a server imported it under."""
        assert self.program.file
        place, parts = self.program.file.with_suffix(""), tuple(dotted.split("."))
        place = place.parent if place.name == "__init__" else place
        if place.parts[-len(parts) :] == parts:
            sys.path[0], self._dotted = str(place.parents[len(parts) - 1]), dotted

    def import_it(self) -> None:
        if self.program.module:
            self._dotted = self._module_spec().name
        if self._dotted:
            self._name = self._dotted
            importlib.import_module(self._dotted)
        else:
            assert self.file
            self._name = module_name_for(self.file, self.program.project is not None)
            _execute(_new_module(self._name, self.file))

    def run_as_main(self) -> None:
        if self.program.module:
            module = importlib.util.module_from_spec(self._module_spec())
        else:
            assert self.file
            module = _new_module("__main__", self.file)
            module.__spec__, module.__package__ = None, None
            if package := (self._dotted or "").rpartition(".")[0]:
                module.__package__ = importlib.import_module(package).__name__
        name = module.__name__
        self._become_main(module)
        _execute(module, name)

    def run_main_guard(self) -> None:
        """Go on from `import_it` with the part that only `__main__` runs."""
        assert self.module
        self._become_main(self.module)
        for statement in self.outline.guards:
            self.run_statement(statement)

    def run_statement(self, statement: Statement) -> None:
        exec(self._compile(ast.Module([statement.node], []), statement.file), vars(self.module))

    def position(self) -> tuple[str, int] | None:
        """The file and line of the top-level statement that is running, if one is."""
        frame: FrameType | None = top_frames().get(threading.main_thread().ident or 0)
        found, names = None, getattr(self.module, "__dict__", None)
        while frame:
            if frame.f_globals is names and frame.f_code.co_name == "<module>":
                found = frame.f_code.co_filename, frame.f_lineno
            frame = frame.f_back
        return found

    def _prepare(self) -> str | None:
        """Set the import path. Returns the file's dotted name, if it has one."""
        file, project = self.program.file, self.program.project
        try:
            if file:
                return (import_path.name_in_project if project else import_path.enter_script)(file)
        except OSError as error:
            raise LoadError(f"Cannot read {file}: {error.strerror}.") from None
        if not project:
            import_path.enter_working_folder()
        return None

    def _module_spec(self) -> ModuleSpec:
        """Finding it imports the packages above it. A package is run through its `__main__`."""
        if self._spec is None:
            name = self.program.module or ""
            spec = _find(name)
            is_run = not (self.program.name or self.program.project)
            if is_run and spec.submodule_search_locations is not None:
                if (main := importlib.util.find_spec(f"{name}.__main__")) is None:
                    raise LoadError(
                        f"`{name}` is a package with no __main__.py. Name a module in it, or a"
                        f" graph as {name}:NAME."
                    )
                spec = main
            self._spec, sys.argv[0] = spec, spec.origin or name
        return self._spec

    def _become_main(self, module: ModuleType) -> None:
        # Workers that multiprocessing spawns know the script by the second name.
        sys.modules["__main__"] = sys.modules["__mp_main__"] = module
        self._name = module.__name__ = "__main__"

    def _compile(self, tree: ast.Module | ast.Expression, file: str, flags: int = 0) -> CodeType:
        if getattr(self.module, "annotations", None) is __future__.annotations:
            flags |= __future__.annotations.compiler_flag
        mode = "exec" if isinstance(tree, ast.Module) else "eval"
        code: CodeType = compile(tree, file, mode, flags, dont_inherit=True)
        return code


def loader_for(
    program: ProgramSpec, arguments: Sequence[str], env: Mapping[str, str | None], runner: Runner
) -> Loader:
    """The loader for a program's kind of file."""
    if program.file and program.file.suffix.lower() == NOTEBOOK_SUFFIX:
        from graphdbg.core.debuggee.loading.notebook import NotebookLoader

        return NotebookLoader(program, arguments, runner)
    return Loader(program, arguments, env)


def module_name_for(file: Path, hides_nothing: bool) -> str:
    """A name for a file that is on no import path: its stem, unless another module has that."""
    stem = file.stem
    is_free = stem.isidentifier() and stem not in {*sys.modules, *sys.stdlib_module_names}
    if is_free and not (hides_nothing and importlib.util.find_spec(stem)):
        return stem
    return f"__{stem}__".replace(".", "_") if hides_nothing else "__program__"


def import_in_project(program: ProgramSpec) -> ModuleType:
    """Import another file or module that a langgraph.json names, once."""
    if program.file is None:
        return importlib.import_module(_find(program.module or "").name)
    if not program.file.is_file():
        raise LoadError(f"There is no file {program.file}.")
    for module in list(sys.modules.values()):
        if stored_attributes(module).get("__file__") == str(program.file):
            return module
    if dotted := import_path.name_in_project(program.file):
        return importlib.import_module(dotted)
    module = _new_module(module_name_for(program.file, True), program.file)
    _execute(module)
    return module


def _find(name: str) -> ModuleSpec:
    try:
        spec = importlib.util.find_spec(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        spec = None
    if spec is None:
        raise LoadError(
            f"There is no module `{name}` in {Path.cwd()} or for {sys.executable}. Check its name,"
            " run graphdbg in the folder that holds it, or install it."
        )
    return spec


class _UncachedLoader(SourceFileLoader):
    """Bytecode is trusted by size and whole seconds, so a quick edit could go unnoticed."""

    def path_stats(self, path: str) -> NoReturn:
        raise OSError


def _new_module(name: str, file: Path) -> ModuleType:
    loader = _UncachedLoader(name, str(file))
    spec = importlib.util.spec_from_file_location(name, file, loader=loader)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    return module


def _execute(module: ModuleType, name: str = "") -> None:
    loader: Any = module.__loader__
    exec(loader.get_code(name or module.__name__), vars(module))
