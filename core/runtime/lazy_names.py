"""The exports that are imported on first use, because each loads a slow library."""

import importlib
from typing import Any

from graphdbg.core.runtime import messages
from graphdbg.core.runtime.errors import lacks

_SAVERS = ("AsyncSqliteSaver", "SqliteSaver")


def load(name: str) -> Any:
    if name in messages.CLASSES:
        return getattr(messages.library(), name)
    if name in _SAVERS:
        return getattr(importlib.import_module("graphdbg.core.runtime.checkpoints.sqlite"), name)
    raise AttributeError(lacks(f"`{name}`"))
