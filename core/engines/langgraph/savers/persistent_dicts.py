"""Keep a `PersistentDict`, with which an `InMemorySaver` saves itself, from its file."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any

from graphdbg.core.engines.file_copies import path_for_copy


def on_a_copy(plain: Any, copies: dict[str, str], applies: Callable[[], bool]) -> Any:
    """Wrap `PersistentDict.sync` or `load`. Once a file has been saved, both use its copy."""

    @functools.wraps(plain)
    def method(stored: Any) -> Any:
        own, path = stored.filename, os.path.abspath(stored.filename)
        if applies() and plain.__name__ == "sync" and path not in copies:
            copies[path] = str(path_for_copy(path))
        stored.filename = copies.get(path, own) if applies() else own
        try:
            return plain(stored)
        finally:
            stored.filename = own

    return method
