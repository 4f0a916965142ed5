"""Import or run the program as a real module, always from its source as it is now."""

from __future__ import annotations

import importlib
import importlib.util
import linecache
import os
import site
import sys
import sysconfig
from collections.abc import Callable, Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from graphdbg.core import targets
from graphdbg.core.protocol import FileLoaded
from graphdbg.core.targets import ProgramSpec, prepare


def compile_afresh(report: Callable[[FileLoaded], None]) -> None:
    """Bypass cached bytecode for the program's own files, and report each as it is loaded.

    Bytecode is trusted by size and whole seconds, so a quick edit can go unnoticed.
    """
    own = os.path.dirname(targets.__file__)
    installed = [
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
        own,
    ]
    libraries = tuple(os.path.join(folder, "") for folder in installed)
    cached = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        if loader.path.startswith(libraries) or "site-packages" in loader.path:
            return cached(loader, name)
        report(FileLoaded(loader.path, os.stat(loader.path).st_mtime_ns))
        # Read now, so that tracebacks and the recording show the code that ran.
        linecache.getlines(loader.path)
        return compile(loader.get_data(loader.path), loader.path, "exec", dont_inherit=True)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]


class Loader:
    def __init__(self, program: ProgramSpec, arguments: Sequence[str]) -> None:
        self.program = program
        self._dotted = prepare(program) or program.module
        self._name: str | None = None
        sys.argv = [str(program.file or program.module), *arguments]

    @property
    def module(self) -> ModuleType | None:
        """As far as it has run."""
        return sys.modules.get(self._name or "")

    def import_it(self) -> None:
        file = self.program.file
        if self._dotted:
            self._name = self._dotted
            importlib.import_module(self._dotted)
        else:
            assert file
            free = file.stem.isidentifier() and file.stem not in {
                *sys.modules,
                *sys.stdlib_module_names,
            }
            self._execute(file.stem if free else "__program__", file)

    def run_as_main(self) -> None:
        package = (self._dotted or "").rpartition(".")[0]
        assert self.program.file
        self._name = None
        if package:
            importlib.import_module(package)
        self._execute("__main__", self.program.file, package)

    def _execute(self, name: str, file: Path, package: str = "") -> None:
        loader = SourceFileLoader(name, str(file))
        spec = importlib.util.spec_from_file_location(name, file, loader=loader)
        assert spec
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        if name == "__main__":
            # Workers that multiprocessing spawns know the script by this name.
            sys.modules["__mp_main__"] = module
            module.__spec__, module.__package__ = None, package or None
        self._name = name
        loader.exec_module(module)
