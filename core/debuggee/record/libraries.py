"""An import hook that says when the program has finished importing a graph library.

It imports nothing of graphdbg's, so that a process which uses no graph pays next to nothing.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec

_LIBRARIES = {
    "langgraph": ("langgraph.", "langgraph.pregel.main"),
    "native": ("graphdbg.core.runtime.", "graphdbg.core.runtime.graph"),
}
"""By engine: how the names of its modules begin, and the one that runs graphs."""


def when_imported(action: Callable[[str], None]) -> None:
    """Call `action` with each engine's name, once its library is there. That may be now."""
    for engine, (prefix, main) in _LIBRARIES.items():
        if main in sys.modules:
            action(engine)
        else:
            sys.meta_path.insert(0, _LibraryWatch(engine, prefix, main, action))


class _LibraryWatch:
    """Waits for the outermost import of the library to end, so that none of it is half made."""

    def __init__(self, engine: str, prefix: str, main: str, action: Callable[[str], None]) -> None:
        self._engine, self._prefix, self._main, self._action = engine, prefix, main, action
        self._finding: set[str] = set()
        self._is_done = False
        self.is_importing = False

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if self._is_done or self.is_importing or not name.startswith(self._prefix):
            return None
        if name in self._finding:  # Another hook is asking the rest too.
            return None
        self._finding.add(name)
        try:
            finders = [each for each in sys.meta_path if hasattr(each, "find_spec")]
            specs = (each.find_spec(name, path, target) for each in finders)  # type: ignore[arg-type]
            spec = next(filter(None, specs), None)
        finally:
            self._finding.discard(name)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _WatchedLoader(spec.loader, self)  # type: ignore[assignment]
        return spec

    def imported(self) -> None:
        if self._main in sys.modules and not self._is_done:
            self._is_done = True
            self._action(self._engine)


class _WatchedLoader:
    def __init__(self, loader: object, watch: _LibraryWatch) -> None:
        self._loader, self._watch = loader, watch

    def __getattr__(self, name: str) -> object:
        return getattr(self._loader, name)

    def exec_module(self, module: object) -> None:
        module.__loader__ = module.__spec__.loader = self._loader  # type: ignore[attr-defined]
        self._watch.is_importing = True
        try:
            self._loader.exec_module(module)  # type: ignore[attr-defined]
        finally:
            self._watch.is_importing = False
        self._watch.imported()
