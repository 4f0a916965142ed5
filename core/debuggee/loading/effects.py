"""What a top-level statement could do to a library that is imported after it."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

from graphdbg.core.debuggee.loading.outline import (
    FILLERS,
    GRAPH_CALLS,
    base_name,
    executed,
    last_name,
)

Effect = Literal["imports", "defines", "configures", "acts"]
"""`configures`: it sets the environment, the working folder or the import path. `acts`: it may do
anything else, such as patch a module or write a file."""

_SETTINGS = ("os.environ", "environ", "os.chdir", "sys.path.")
_LOGGING = ("debug", "info", "warning", "error")
_MEDDLING = {"setattr", "delattr", "exec", "eval", "vars", "__dict__", "modules", "meta_path"}
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class Effects:
    """Judges statements, following their calls by name into the program's files seen so far."""

    def __init__(self) -> None:
        self._definitions: defaultdict[str, list[tuple[ast.AST, str]]] = defaultdict(list)
        self._imported: dict[str, set[str]] = {}

    def read(self, tree: ast.Module, file: str) -> None:
        imported = self._imported[file] = set()
        for node in ast.walk(tree):
            if isinstance(node, ast.alias):
                imported.add(node.asname or node.name.partition(".")[0])
            elif isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
                self._definitions[node.name].append((node, file))

    def of(self, statement: ast.AST, file: str) -> Effect:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            return "imports"
        found = {self._of_part(*part) for part in self._reached(statement, file)}
        return "acts" if "acts" in found else "configures" if "configures" in found else "defines"

    def _reached(self, statement: ast.AST, file: str) -> Iterator[tuple[ast.AST, str]]:
        pending, seen = [(part, file) for part in _run_at_once(statement)], set[str]()
        for node, home in pending:
            yield node, home
            called = [node.func] if isinstance(node, ast.Call) else []
            for name in {*map(last_name, called + getattr(node, "decorator_list", []))} - seen:
                seen.add(name)
                for definition, place in self._definitions.get(name, ()):
                    pending += [(part, place) for part in _run_by_calling(definition)]

    def _of_part(self, node: ast.AST, file: str) -> Effect:
        name = last_name(node) if isinstance(node, ast.Name | ast.Attribute) else ""
        if name in _MEDDLING or name in GRAPH_CALLS or "patch" in name.split("_"):
            return "acts"
        if name == "load_dotenv":
            return "configures"
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            if ast.unparse(node).startswith(_SETTINGS):
                return "configures"
            return "acts" if base_name(node) in self._imported[file] else "defines"
        is_unused = isinstance(node, ast.Expr) or (
            isinstance(node, ast.Assign) and last_name(node.targets[0]) == "_"
        )
        if is_unused and isinstance(call := getattr(node, "value", None), ast.Call):
            return self._of_bare_call(call.func, self._imported[file])
        return "acts" if isinstance(node, ast.With | ast.AsyncWith | ast.While) else "defines"

    def _of_bare_call(self, function: ast.expr, imported: set[str]) -> Effect:
        """A call whose result is not used is made for its effect."""
        name, owner = last_name(function), base_name(function)
        if name == "load_dotenv" or ast.unparse(function).startswith(_SETTINGS):
            return "configures"
        is_followed = isinstance(function, ast.Name) and name in self._definitions
        fills_its_own = owner not in imported and name.startswith(FILLERS)
        is_harmless = owner in ("print", "super") or (owner not in imported and name in _LOGGING)
        return "defines" if is_followed or fills_its_own or is_harmless else "acts"


def summary(statement: ast.AST) -> str:
    """As much of a statement as decides what it imports. A prompt or a number does not."""
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return ast.unparse(statement)
    words = [getattr(statement, "name", "")]
    for node in _run_at_once(statement):
        if isinstance(node, ast.Call):
            given = [*node.args, *(each.value for each in node.keywords)]
            texts = [each.value for each in given if isinstance(each, ast.Constant)]
            words.append(last_name(node.func))
            words += [text for text in texts if isinstance(text, str) and " " not in text]
    return " ".join(words)


def _run_at_once(root: ast.AST) -> Iterator[ast.AST]:
    """Every part of a statement, but for the bodies of the functions that it defines."""
    pending = [root]
    for node in pending:
        yield node
        if isinstance(node, _FUNCTIONS):
            pending += [*node.decorator_list, node.args]
        elif not isinstance(node, ast.Lambda):
            pending += ast.iter_child_nodes(node)


def _run_by_calling(definition: ast.AST) -> Iterator[ast.AST]:
    if not isinstance(definition, ast.ClassDef):
        return executed(definition)
    makers = (each for each in definition.body if "init" in getattr(each, "name", "").split("_"))
    return (part for each in makers for part in executed(each))
