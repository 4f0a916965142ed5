"""A visual, time-travelling debugger for LangGraph-style state graphs.

`debug` drives the debugger from Python, and `graphdbg.core` is the runtime. Names are loaded when
first used, so that importing the runtime does not import the debugger.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from graphdbg.cli.api import Debugger, debug
    from graphdbg.core.errors import LoadError, Refused

__all__ = ["Debugger", "LoadError", "Refused", "debug"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'graphdbg' has no attribute {name!r}")
    return getattr(import_module("graphdbg.cli.api"), name)
