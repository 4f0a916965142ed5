"""Run a saved notebook's code cells in order, as a script."""

from __future__ import annotations

import ast
import contextvars
import inspect
import linecache
import os
import sys
import traceback
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from graphdbg.core.debuggee.loading import import_path, magics
from graphdbg.core.debuggee.loading.loader import Loader
from graphdbg.core.debuggee.loading.outline import Outline, Statement
from graphdbg.core.debuggee.runner import Runner
from graphdbg.core.errors import LoadError
from graphdbg.core.targets import ProgramSpec, cell_file, read_json

_DRAWING = frozenset({"draw_mermaid_png", "draw_png"})
_SHOWING = frozenset({"display", "Image"})


class NotebookCell(NamedTuple):
    """A code cell. `file` is the name that its code is compiled under."""

    file: str
    source: str
    may_raise: bool


class NotebookLoader(Loader):
    """Runs the cells one statement at a time, in the notebook's folder.

    All share one context and one event loop, as in a kernel.
    """

    def __init__(self, program: ProgramSpec, arguments: Sequence[str], runner: Runner) -> None:
        assert program.file
        self._cells = read_cells(program.file)
        self._runner = runner
        self._current: Statement | None = None
        self._undrawn: set[str] = set()
        """Names that would have held a picture."""
        super().__init__(program, arguments)

    @cached_property
    def outline(self) -> Outline:
        statements = []
        for cell in self._cells:
            try:
                statements += self._statements(cell)
            except SyntaxError:
                break  # The notebook ends there.
        return Outline(statements)

    def import_it(self) -> None:
        self.run_as_main()

    def run_main_guard(self) -> None:
        """A notebook is always `__main__`."""

    def run_as_main(self) -> None:
        module = ModuleType("__main__")
        self._become_main(module)
        magics.provide_ipython(module, any("IPython" in cell.source for cell in self._cells))
        for cell in self._cells:
            try:
                self._run_cell(cell)
            except Exception as error:
                if not cell.may_raise:
                    raise
                print(*traceback.format_exception_only(error), end="", file=sys.stderr)
        self._current = None

    def run_statement(self, statement: Statement) -> Any:
        """Returns the value, if it is an expression."""
        node, file = statement
        if _only_shows_a_picture(node):
            return magics.say_skipped(file, "a picture, which cannot be shown here")
        tree: ast.Module | ast.Expression = ast.Module([node], [])
        if isinstance(node, ast.Expr):
            tree = ast.Expression(node.value)
        code = self._compile(tree, file, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        try:
            if code.co_flags & inspect.CO_COROUTINE:
                return self._await(eval(code, vars(self.module)))
            return eval(code, vars(self.module))
        except Exception as error:
            if not self._is_about_a_picture(error):
                raise
            self._undrawn |= set(code.co_names) - vars(self.module).keys()
            return magics.say_skipped(file, "a picture that could not be drawn")

    def position(self) -> tuple[str, int] | None:
        return self._current and (self._current.file, self._current.node.lineno)

    def _await(self, statement: Any) -> Any:
        context = contextvars.copy_context()
        try:
            return self._runner.wait_for(statement, context)
        finally:
            for variable, value in context.items():
                variable.set(value)

    def _prepare(self) -> None:
        assert self.program.file
        os.chdir(self.program.file.parent)
        import_path.enter_working_folder()

    def _run_cell(self, cell: NotebookCell) -> None:
        value = None
        for statement in self._statements(cell):
            self._current = statement
            value = self.run_statement(statement)
        if value is not None and not cell.source.rstrip().endswith(";"):
            print(repr(value))

    def _statements(self, cell: NotebookCell) -> list[Statement]:
        # With no time of modification, the entry is never checked against the disk.
        lines = [f"{line}\n" for line in cell.source.split("\n")]
        linecache.cache[cell.file] = (len(cell.source), None, lines, cell.file)
        return [Statement(node, cell.file) for node in magics.parse(cell.source, cell.file).body]

    def _is_about_a_picture(self, error: Exception) -> bool:
        if isinstance(error, NameError) and error.name in self._undrawn:
            return True
        frames = traceback.walk_tb(error.__traceback__)
        return any(frame.f_code.co_name in _DRAWING for frame, _ in frames)


def read_cells(path: Path) -> list[NotebookCell]:
    """The code cells that are to run, numbered from 1 among all code cells."""
    notebook = read_json(path)
    match notebook:
        case {"cells": list(cells)}:
            pass
        case {"worksheets": _}:
            raise LoadError(f"{path} is in an old notebook format. Open it in Jupyter and save it.")
        case _:
            raise LoadError(f"{path} is not a notebook: it has no cells. Save it from Jupyter.")
    match notebook:
        case {"metadata": {"kernelspec": {"language": str(language)}}}:
            if not language.strip().lower().startswith("python"):
                raise LoadError(f"{path} is written in {language}. graphdbg runs only Python.")
    found, number = [], 0
    for cell in cells:
        match cell:
            case {"cell_type": "code", "source": str() | list() as source} if all(
                isinstance(line, str) for line in source
            ):
                number += 1
            case {"cell_type": "markdown" | "raw"}:
                continue
            case _:
                raise LoadError(
                    f"{path} is damaged after code cell {number}: a cell has no type or no source."
                    " Open it in Jupyter and save it."
                )
        tags = _tags(cell)
        if "skip-execution" not in tags:
            text = "".join(source).replace("\r\n", "\n")
            found.append(NotebookCell(cell_file(path, number), text, "raises-exception" in tags))
    return found


def _tags(cell: Any) -> list[Any]:
    match cell:
        case {"metadata": {"tags": list(tags)}}:
            return tags
    return []


def _only_shows_a_picture(node: ast.stmt) -> bool:
    """As `display(Image(graph.get_graph().draw_mermaid_png()))` does, with or without a `try`."""
    if isinstance(node, ast.Try):
        return all(map(_only_shows_a_picture, node.body))
    if not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)):
        return False
    parts = list(ast.walk(node))
    shows = getattr(node.value.func, "id", None) in _SHOWING
    saves = any(isinstance(each, ast.keyword) and each.arg == "output_file_path" for each in parts)
    return shows and not saves and any(getattr(each, "attr", None) in _DRAWING for each in parts)
