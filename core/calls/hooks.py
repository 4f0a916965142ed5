"""Puts the hooks in place, each when the program imports its library and not before."""

from __future__ import annotations

import functools
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from graphdbg.core.calls import chat_models, http, threads, tools
from graphdbg.core.calls.fingerprint import remember_sources

Hook = Callable[[ModuleType], None]

_LIBRARIES: dict[str, Hook] = {
    "threading": threads.hook_threads,
    "concurrent.futures.thread": threads.hook_pools,
    "langchain_core.language_models.chat_models": chat_models.hook_chat_models,
    "langchain_core.tools.base": tools.hook_tools,
    "langchain_core.retrievers": tools.hook_retrievers,
    "graphdbg.core.runtime.agents.tool_calls": tools.hook_function_tools,
    "httpx._client": http.hook_httpx,
    "httpx2._client": http.hook_httpx,
    "urllib3.connectionpool": http.hook_urllib3,
    "urllib.request": http.hook_urllib,
}


@functools.cache
def install_hooks() -> ImportWatcher:
    """They stay for the life of the process, and do nothing outside a task that is followed."""
    remember_sources()
    finder = ImportWatcher()
    sys.meta_path.insert(0, finder)
    for name, hook in _LIBRARIES.items():
        finder.after_import(name, hook)
    return finder


class ImportWatcher:
    """An import hook that leaves the finding to the others, and acts once a module has run."""

    def __init__(self) -> None:
        self._waiting: defaultdict[str, list[Hook]] = defaultdict(list)

    def after_import(self, name: str, hook: Hook) -> None:
        if name in sys.modules:
            hook(sys.modules[name])
        else:
            self._waiting[name].append(hook)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._waiting:
            return None
        others = (each for each in sys.meta_path if each is not self and hasattr(each, "find_spec"))
        spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        if spec and spec.loader:
            spec.loader = _NotifyingLoader(spec.loader, lambda module: self._imported(name, module))  # type: ignore[assignment]
        return spec

    def _imported(self, name: str, module: ModuleType) -> None:
        for hook in self._waiting.pop(name, ()):
            hook(module)


class _NotifyingLoader:
    """A module's own loader, with something to do afterwards."""

    def __init__(self, loader: Any, then: Hook) -> None:
        self._loader, self._then = loader, then

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._then(module)
