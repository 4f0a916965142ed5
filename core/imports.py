"""Act on a module when the program imports it, and not before."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, NamespaceLoader, PathFinder
from types import ModuleType
from typing import Any

Hook = Callable[[ModuleType], None]
Chooser = Callable[[str, Sequence[str] | None], bool]
"""It gets the name of a module that is about to be imported, and its package's folders."""

_waiting: dict[str, list[Hook]] = {}
_choosers: list[tuple[Chooser, Hook]] = []


def after_import(name: str, hook: Hook) -> None:
    """Call `hook` once the module has run, before its importer goes on. That may be now."""
    if name in sys.modules:
        hook(sys.modules[name])
        return
    _waiting.setdefault(name, []).append(hook)
    _install()


def after_each_import(chooses: Chooser, hook: Hook) -> None:
    _choosers.append((chooses, hook))
    _install()


def _install() -> None:
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


def cancel_after_import(name: str, hook: Hook) -> None:
    if hook in _waiting.get(name, ()):
        _waiting[name].remove(hook)


class _HookingFinder:
    """It leaves the finding to the others."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        for chooses, hook in _choosers:
            if chooses(name, path):
                _waiting.setdefault(name, []).append(hook)
        if not _waiting.get(name):
            return None
        others = (each for each in sys.meta_path if each is not self and hasattr(each, "find_spec"))
        spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        if spec:
            folders = spec.submodule_search_locations or []
            loader = spec.loader or NamespaceLoader(name, folders, PathFinder.find_spec)
            spec.loader = _NotifyingLoader(loader, name)  # type: ignore[assignment]
        return spec


_FINDER = _HookingFinder()


class _NotifyingLoader:
    """A module's own loader, which calls the hooks afterwards."""

    def __init__(self, loader: Any, name: str) -> None:
        self._loader, self._name = loader, name

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        for hook in _waiting.pop(self._name, ()):
            hook(module)
