"""The program's own files, as opposed to those of Python, its libraries and graphdbg."""

from __future__ import annotations

import ast
import linecache
import os
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from types import CodeType

from graphdbg.core.protocol import FileLoaded
from graphdbg.core.source import is_library


def is_own(file: str) -> bool:
    return not (file.startswith("<") or is_library(file))


def compile_afresh(
    report: Callable[[FileLoaded], None], prepare: Callable[[bytes, str], bytes | ast.Module]
) -> None:
    """Bypass cached bytecode for the program's own files, and report each as it is loaded.

    Bytecode is trusted by size and whole seconds, so a quick edit can go unnoticed.
    """
    cached = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        if not is_own(loader.path):
            return cached(loader, name)
        report(FileLoaded(loader.path, os.stat(loader.path).st_mtime_ns))
        # Read now, so that tracebacks and the recording show the code that ran.
        linecache.getlines(loader.path)
        source = prepare(loader.get_data(loader.path), loader.path)
        return compile(source, loader.path, "exec", dont_inherit=True)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign,assignment]
