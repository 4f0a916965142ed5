"""A visual, time-travelling debugger for LangGraph-style state graphs.

`debug` drives the debugger from Python, `record` records graph calls, and `graphdbg.core` is the
runtime. Names are loaded when first used, so that importing the runtime does not import the rest.

PYTEST_DONT_REWRITE: the package holds a plugin, and may be imported before pytest is.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from graphdbg.cli.api import Debugger, debug
    from graphdbg.cli.recording_api import record
    from graphdbg.core.errors import LoadError, Refused

__all__ = ["Debugger", "LoadError", "Refused", "debug", "record"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'graphdbg' has no attribute {name!r}")
    module = "recording_api" if name == "record" else "api"
    return getattr(import_module(f"graphdbg.cli.{module}"), name)


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext graphdbg` records every graph call, and shows each under its cell."""
    shell.graphdbg = import_module("graphdbg.cli.notebook").NotebookRecorder(shell)


def unload_ipython_extension(shell: Any) -> None:
    shell.graphdbg.unload()
