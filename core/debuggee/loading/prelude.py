"""A program's prelude, and how a spare process imports its libraries ahead of time.

The *prelude* is the top-level statements, in all of the program's own files, that run before the
first one that acts (see `effects`). Until then a library can depend only on the process's
`Surroundings` and on the libraries before it. So each process notes what its prelude imported, and
in which surroundings. A spare repeats those imports, and waits. When it is woken it runs the
program from the top, and gives up as soon as the prelude takes another course.
"""

from __future__ import annotations

import ast
import builtins
import importlib
import os
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from graphdbg.core.attributes import stored_attributes
from graphdbg.core.debuggee.loading.effects import Effects, summary
from graphdbg.core.debuggee.loading.outline import Statement, is_main_guard
from graphdbg.core.debuggee.loading.own_files import is_own
from graphdbg.core.protocol import ImportStep, Surroundings
from graphdbg.core.source import is_library

_HOOK = "__graphdbg_statement__"


class Prelude:
    """Follows the prelude, by a call that it puts before each top-level statement."""

    def __init__(self, give_up: Callable[[], NoReturn]) -> None:
        self._give_up = give_up
        self._effects = Effects()
        self._statements: list[Statement | None] = []
        """By the number that the call gives. None where the prelude must end."""
        self._steps: list[ImportStep] = []
        self._sought: list[str] = []
        """Takes the names of the modules that the running statement imports."""
        self._ahead: deque[tuple[ImportStep, Surroundings]] = deque()
        """What was imported ahead of the program, each with the surroundings that it left."""
        self._stamps: dict[str, object] = {}
        self._folders: dict[str, set[str]] = {}
        self._top_names: set[str] = set()
        self._is_open = self._is_importing_ahead = False

    # In a spare, before it is woken

    def import_ahead(self, steps: Sequence[ImportStep]) -> None:
        started, own = time.time_ns(), _surroundings()
        # Listed first, or a file that is added during the imports would seem to have been there.
        folders = {os.path.abspath(each) for step in steps for each in step.surroundings.path}
        self._folders = {folder: _names_in(folder) for folder in folders}
        self._is_importing_ahead = True
        sys.meta_path.insert(0, self)
        try:
            for step in steps:
                _enter(step.surroundings)
                for name in step.modules:
                    importlib.import_module(name)
                self._ahead.append((step, _surroundings()))
        except BaseException:  # A cold start will report it.
            self._give_up()
        _enter(own)
        sys.meta_path.remove(self)
        self._is_importing_ahead = False
        self._top_names = {name.partition(".")[0] for name in (*self._sought, *sys.modules)}
        # Some libraries read a `.env` as they are imported.
        homes = {own.folder, *folders, *(step.surroundings.folder for step in steps)}
        files = [os.path.join(home, ".env") for home in homes]
        files += filter(None, map(_file_of, list(sys.modules.values())))
        self._stamps = {file: _changed_at(file) for file in files}
        if any(isinstance(stamp, int) and stamp > started for stamp in self._stamps.values()):
            self._give_up()

    def check_libraries(self) -> None:
        """Give up if one was changed, installed or removed, or a file now hides one."""
        is_changed = any(_changed_at(file) != stamp for file, stamp in self._stamps.items())
        if is_changed or any(map(self._has_other_modules, self._folders)):
            self._give_up()
        importlib.invalidate_caches()

    def _has_other_modules(self, folder: str) -> bool:
        names = self._folders[folder] ^ _names_in(folder)
        if is_library(os.path.join(folder, "")):
            return bool(names)
        return any(name.partition(".")[0] in self._top_names for name in names)

    # While the program loads

    def begin(self) -> None:
        self._is_open = True
        self._note("")
        setattr(builtins, _HOOK, self._before)
        sys.meta_path.insert(0, self)

    def end(self) -> tuple[ImportStep, ...]:
        """Returns the steps for the next spare."""
        if self._is_importing_ahead:
            self._give_up()
        if self._is_open:
            self._is_open = False
            sys.meta_path[:] = [each for each in sys.meta_path if each is not self]
            if self._ahead:
                self._give_up()
            # The statement that is running, if any, turns out to do more than define.
            self._steps = _repeatable(self._steps[:-1])
        return tuple(self._steps)

    def prepare(self, source: bytes, file: str) -> bytes | ast.Module:
        """What to compile for one of the program's own files."""
        if self._is_importing_ahead or (self._is_open and _is_inside_library()):
            self.end()
        if not self._is_open:
            return source
        tree = ast.parse(source, file)
        self._effects.read(tree, file)
        # Nothing may come before a docstring or an import from `__future__`.
        start = int(ast.get_docstring(tree) is not None)
        start += sum(getattr(each, "module", "") == "__future__" for each in tree.body)
        tree.body[start:] = self._with_calls(tree.body[start:], file)
        if tree.body:
            tree.body.append(self._call(Statement(ast.Pass(), file), tree.body[-1]))
        return tree

    def find_spec(self, name: str, *_: object) -> None:
        if threading.current_thread() is threading.main_thread():
            self._sought.append(name)

    def _with_calls(self, body: list[ast.stmt], file: str) -> list[ast.stmt]:
        result: list[ast.stmt] = []
        for node in body:
            parts: list[Any] = []
            if is_main_guard(node):
                # A reload may leave it out, so it is no part of the prelude.
                guarded: Any = node
                guarded.body.insert(0, self._call(None, node))
                guarded.orelse = self._with_calls(guarded.orelse, file)
            elif isinstance(node, ast.If):
                parts = [node]
                result.append(self._call(Statement(ast.Return(node.test), file), node))
            elif isinstance(node, ast.Try):
                parts = [node, *node.handlers]
            else:
                result.append(self._call(Statement(node, file), node))
            for part in parts:
                for field in {"body", "orelse", "finalbody"}.intersection(part._fields):
                    setattr(part, field, self._with_calls(getattr(part, field), file))
            result.append(node)
        return result

    def _call(self, statement: Statement | None, place: ast.stmt) -> ast.stmt:
        self._statements.append(statement)
        call = ast.Call(ast.Name(_HOOK, ast.Load()), [ast.Constant(len(self._statements) - 1)], [])
        return ast.fix_missing_locations(ast.copy_location(ast.Expr(call), place))

    def _before(self, number: int) -> None:
        if not self._is_open:
            return
        statement = self._statements[number]
        effect = self._effects.of(*statement) if statement else "acts"
        if not statement or effect == "acts":
            self._note("")
            self.end()
            return
        is_repeatable = effect != "configures" and not isinstance(statement.node, ast.Pass)
        text = f"{statement.file} {summary(statement.node)}" if is_repeatable else ""
        if self._ahead and text == self._ahead[0][0].statement:
            step, left = self._ahead.popleft()
            if step.surroundings != _surroundings():
                self._give_up()
            _enter(left)
            self._sought = list(step.modules)
            self._steps.append(step._replace(modules=self._sought))
        elif self._ahead and effect == "imports":
            self._give_up()
        else:
            self._note(text, effect == "imports")

    def _note(self, statement: str, is_import: bool = False) -> None:
        now, self._sought = _surroundings(), []
        if self._steps and now == self._steps[-1].surroundings:
            now = self._steps[-1].surroundings  # So that it is pickled once.
        self._steps.append(ImportStep(statement, is_import, now, self._sought))


def _repeatable(steps: list[ImportStep]) -> list[ImportStep]:
    """Those that a spare can take, with only the libraries among their modules."""
    kept: list[ImportStep] = []
    for step in steps:
        names = [name for name in dict.fromkeys(step.modules) if _is_installed(name)]
        packages = {name.partition(".")[0] for name in names}
        is_foreign = bool(packages - sys.stdlib_module_names - {"graphdbg"})
        if not step.statement and is_foreign:
            break
        if step.statement and (step.is_import or is_foreign):
            kept.append(step._replace(modules=names))
    while kept and not kept[-1].modules:
        kept.pop()
    return kept


def _is_installed(name: str) -> bool:
    if (module := sys.modules.get(name)) is None:
        return False
    file = _file_of(module)
    return not any(map(is_own, [file] if file else stored_attributes(module).get("__path__", ())))


def _is_inside_library() -> bool:
    """Whether a library's top level is running, as when it imports a plugin."""
    codes = (frame.f_code for frame, _ in traceback.walk_stack(sys._getframe()))
    files = [code.co_filename for code in codes if code.co_name == "<module>"]
    return any(map(is_library, files[:-1]))  # The outermost started this process.


def _file_of(module: object) -> str | None:
    file = stored_attributes(module).get("__file__")
    return file if isinstance(file, str) else None


def _names_in(folder: str) -> set[str]:
    try:
        return set(os.listdir(folder)) - {"__pycache__"}
    except OSError:
        return set()


def _changed_at(file: str) -> int | None:
    """Installers set a file's time of modification, but cannot set that of its last change."""
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_mtime_ns if sys.platform == "win32" else status.st_ctime_ns


def _surroundings() -> Surroundings:
    return Surroundings(dict(os.environ), os.getcwd(), [*map(str, sys.path)], list(sys.argv))


def _enter(wanted: Surroundings) -> None:
    if wanted == _surroundings():
        return
    for name in os.environ.keys() - wanted.variables.keys():
        del os.environ[name]
    os.environ.update(wanted.variables)
    os.chdir(wanted.folder)
    sys.path[:], sys.argv[:] = wanted.path, wanted.arguments
