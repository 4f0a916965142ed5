"""What a script's top-level statements would do, as far as can be read without running them."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

GRAPH_MAKERS = frozenset(
    {"StateGraph", "create_agent", "create_react_agent", "create_deep_agent", "entrypoint"}
)
GRAPH_CALLS = frozenset(
    {"invoke", "ainvoke", "stream", "astream", "stream_events", "astream_events", "batch", "abatch"}
)
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
FILLERS = ("add_", "set_", "append", "extend", "update", "setdefault")
"""How the methods begin that fill a builder or a container, and so are part of its definition."""


class Statement(NamedTuple):
    """A top-level statement, with the file or cell that it is in."""

    node: ast.stmt
    file: str


class Outline:
    """The top-level statements of a script or a notebook."""

    def __init__(self, statements: Sequence[Statement]) -> None:
        self.statements = statements
        self.guards = [each for each in statements if is_main_guard(each.node)]
        self._definitions: dict[str, list[ast.AST]] = {}
        for node, _ in statements:
            if isinstance(node, DEFINITIONS):
                self._definitions.setdefault(node.name, []).append(node)

    @cached_property
    def main_compiles(self) -> bool:
        """Whether the main guard compiles a graph, itself or through the file's functions."""
        return any(map(_makes_a_graph, self._reached(each.node for each in self.guards)))

    @cached_property
    def main_prepares(self) -> bool:
        """Whether the main guard sets a global, a context variable or the environment."""
        guards = [each.node for each in self.guards]
        if any(map(self._sets_something_shared, self._reached(guards))):
            return True
        # What holds the result of the graph's call is set too late to matter to it.
        steps = [step for each in guards for step in getattr(each, "body", ())]
        early = [step for step in steps if not _called(ast.walk(step))]
        return any(_changed(step) & self._globals_read for step in early)

    @cached_property
    def main_loops(self) -> bool:
        """Whether the main guard calls a graph in a loop, as one that takes jobs does."""
        nodes = self._reached(each.node for each in self.guards)
        loops = [each for each in nodes if isinstance(each, ast.For | ast.AsyncFor | ast.While)]
        return any(_called(self._reached(each.body)) for each in loops)

    @cached_property
    def has_tests(self) -> bool:
        return any(name.startswith(("test_", "Test")) for name in self._definitions)

    @cached_property
    def called_names(self) -> set[str]:
        """The names on which the top level could call `invoke` or the like."""
        nodes = [each.node for each in self.statements if not isinstance(each.node, DEFINITIONS)]
        return {name for each in _called(self._reached(nodes)) if (name := base_name(each))}

    def calls_up_to(self, file: str, line: int) -> int:
        """How many statements could call a graph, up to the one that holds a line."""
        count = 0
        for statement, calls in zip(self._steps, self._calling, strict=True):
            count += calls
            if statement.file == file and line <= (statement.node.end_lineno or 0):
                break
        return count

    def definitions_after(self, file: str, line: int) -> Iterator[tuple[int, list[Statement]]]:
        """For each graph call after a line, its number and the statements that it depends on.

        They define things and leave out the rest, so running them repeats none of the script's
        work. Each statement is given once. The last group is for all that the script defines.
        """
        steps = self._steps
        here = [
            index
            for index, each in enumerate(steps)
            if each.file == file and line <= (each.node.end_lineno or 0)
        ]
        start, given = here[0] + 1 if here else len(steps), set[int]()
        for end in (*(i for i in range(start, len(steps)) if self._calling[i]), len(steps)):
            roots = steps[end : end + 1] or [s for s in steps if self._holds_a_graph(s.node)]
            needed = set().union(*(names_used(each.node) for each in roots))
            if end == len(steps):
                needed = needed.union(*(_changed(each.node) for each in roots))
            chosen = sorted(self._dependencies(needed, range(start, end)) - given)
            given.update(chosen)
            group = [steps[index] for index in chosen]
            yield sum(self._calling[: end + 1]), [*group, *map(_graph_of, steps[end : end + 1])]

    def _dependencies(self, needed: set[str], among: range) -> set[int]:
        chosen: set[int] = set()
        size = -1
        while size != len(chosen):
            size = len(chosen)
            for index in among:
                node = self._steps[index].node
                is_needed = isinstance(node, ast.Import | ast.ImportFrom) or _changed(node) & needed
                if is_needed and not self._calling[index] and index not in chosen:
                    chosen.add(index)
                    needed |= names_used(node)
        return chosen

    @cached_property
    def _steps(self) -> list[Statement]:
        """The statements, with those of a main guard's body in its place."""
        return [
            Statement(step, file)
            for node, file in self.statements
            for step in (node.body if isinstance(node, ast.If) and is_main_guard(node) else [node])
        ]

    @cached_property
    def _calling(self) -> list[bool]:
        """Whether each step could call a graph, rather than only define one."""
        return [
            not isinstance(node, DEFINITIONS) and bool(_called(self._reached([node])))
            for node, _ in self._steps
        ]

    @cached_property
    def _globals_read(self) -> set[str]:
        """The globals that the file's functions read."""
        functions = [
            node
            for each in self.statements
            if each not in self.guards
            for node in ast.walk(each.node)
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
        ]
        return set().union(*map(names_used, functions))

    def _sets_something_shared(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Subscript | ast.Attribute) and isinstance(node.ctx, ast.Store):
            return base_name(node) in {"os", *self._globals_read}
        if isinstance(node, ast.Attribute) and node.attr in ("set", "chdir"):
            return True
        return isinstance(node, ast.Global) or last_name(node) == "load_dotenv"

    def _holds_a_graph(self, node: ast.stmt) -> bool:
        is_binding = isinstance(node, ast.Assign | ast.AnnAssign) and not _called(ast.walk(node))
        return is_binding and any(map(_makes_a_graph, self._reached([node])))

    def _reached(self, nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
        """Every part of some statements, and of the file's functions and classes that they call."""
        pending, seen = list(nodes), set[str]()
        for root in pending:
            for node in executed(root):
                yield node
                name = last_name(node.func) if isinstance(node, ast.Call) else ""
                if name in self._definitions and name not in seen:
                    seen.add(name)
                    pending += self._definitions[name]


def executed(root: ast.AST) -> Iterator[ast.AST]:
    """As `ast.walk`, but not into the functions that it only defines, such as a factory's nodes."""
    pending = [root]
    for node in pending:
        yield node
        for child in ast.iter_child_nodes(node):
            is_inner = isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
            if not is_inner or isinstance(node, ast.ClassDef):
                pending.append(child)


def is_main_guard(node: ast.stmt) -> bool:
    parts = list(ast.walk(node.test)) if isinstance(node, ast.If) else []
    if any(isinstance(each, ast.NotEq | ast.NotIn) for each in parts):
        return False
    has_name = any(isinstance(each, ast.Name) and each.id == "__name__" for each in parts)
    return has_name and any(getattr(each, "value", None) == "__main__" for each in parts)


def _makes_a_graph(node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute) and node.attr == "compile":
        return base_name(node) not in ("re", "regex", "torch")
    return last_name(node) in GRAPH_MAKERS


def _called(nodes: Iterable[ast.AST]) -> list[ast.expr]:
    """The `x` of each `x.invoke` or the like."""
    return [n.value for n in nodes if isinstance(n, ast.Attribute) and n.attr in GRAPH_CALLS]


def _graph_of(call: Statement) -> Statement:
    """A statement that makes only the graph of one such as `build().invoke(...)`."""
    is_simple = isinstance(call.node, ast.Expr | ast.Assign | ast.AnnAssign | ast.For)
    graphs = _called(executed(call.node)) if is_simple else []
    node = ast.Expr(graphs[0]) if graphs and isinstance(graphs[0], ast.Call) else ast.Pass()
    return call._replace(node=ast.copy_location(node, call.node))


def last_name(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else getattr(node, "attr", "")


def base_name(node: ast.AST) -> str:
    """The `a` of `a.b(c)[d].e`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""


def names_used(node: ast.AST) -> set[str]:
    """The globals that a statement or a function reads."""
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Load) else set()
    used = set[str]().union(*map(names_used, ast.iter_child_nodes(node)))
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
        parts = list(ast.walk(node))
        local = {each.arg for each in parts if isinstance(each, ast.arg)}
        local |= {n.id for n in parts if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        local -= {name for each in parts if isinstance(each, ast.Global) for name in each.names}
        used -= local - names_used(node.args)
    return used


def _changed(statement: ast.stmt) -> set[str]:
    """The globals that a statement binds, or fills with their parts."""
    if isinstance(statement, DEFINITIONS):
        return {statement.name}
    names = set()
    for node in executed(statement):
        if isinstance(getattr(node, "ctx", None), ast.Store) or (
            isinstance(node, ast.Attribute) and node.attr.startswith(FILLERS)
        ):
            names.add(base_name(node))
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
    return names - {""}
