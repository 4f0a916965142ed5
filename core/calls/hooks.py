"""Puts the hooks in place, each when the program imports its library and not before."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from importlib.machinery import PathFinder

from graphdbg.core.calls import chat_models, http, retrieval, threads, tools
from graphdbg.core.calls.code_facts import is_project_file
from graphdbg.core.calls.fingerprint import remember_module
from graphdbg.core.calls.scope import current_caller
from graphdbg.core.imports import Hook, after_each_import, after_import

_LIBRARIES: dict[str, Hook] = {
    "threading": threads.hook_threads,
    "queue": threads.hook_queues,
    "concurrent.futures.thread": threads.hook_pools,
    "langchain_core.language_models.chat_models": chat_models.hook_chat_models,
    "langchain_core.tools.base": tools.hook_tools,
    "langchain_core.retrievers": retrieval.hook_retrievers,
    "langchain_core.vectorstores.base": retrieval.hook_vector_stores,
    "graphdbg.core.runtime.agents.tool_calls": tools.hook_function_tools,
    "httpx._client": http.hook_httpx,
    "httpx2._client": http.hook_httpx,
    "urllib3.connectionpool": http.hook_urllib3,
    "urllib.request": http.hook_urllib,
    "aiohttp.client": http.hook_aiohttp,
}


@functools.cache
def install_hooks() -> None:
    """They stay for the life of the process, and do nothing outside a task that is followed."""
    for name, hook in _LIBRARIES.items():
        after_import(name, hook)
    after_each_import(_is_projects_in_task, remember_module)


def _is_projects_in_task(name: str, path: Sequence[str] | None) -> bool:
    """By the next graph call, the task may have changed that module's globals."""
    spec = PathFinder.find_spec(name, path) if current_caller() else None
    return bool(spec and is_project_file(spec.origin))
