"""Python syntax, as the rules read it: a file's functions, calls and assignments."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Iterator

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

MUTATORS = frozenset(
    {"add", "append", "appendleft", "clear", "discard", "extend", "insert", "pop", "popitem"}
    | {"popleft", "remove", "reverse", "setdefault", "shuffle", "sort", "update"}
)


class ParsedFile:
    """A source file, with its functions by first line and by name, and its classes' defaults."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.at_line: dict[int, list[Function]] = {}
        self.named: dict[str, Function] = {}
        self.defaults: dict[str, ast.expr] = {}
        self.bare_calls: list[ast.Call] = []
        """The calls whose results are not used."""
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(text)
        except (SyntaxError, ValueError):
            return
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef):
                for statement in node.body:
                    for target, value in assignments(statement):
                        self.defaults.setdefault(ast.unparse(target), value)
            elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
                self.bare_calls.append(node.value)
            elif isinstance(node, ast.Lambda):
                self.at_line.setdefault(node.lineno, []).append(node)
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                first = min(part.lineno for part in (node, *node.decorator_list))
                self.at_line.setdefault(first, []).append(node)
                self.named.setdefault(node.name, node)

    def helper(self, call: ast.Call) -> Function | None:
        """The function of this file that a call names."""
        match call.func:
            case ast.Name(name) | ast.Attribute(ast.Name("self"), name):
                return self.named.get(name)
        return None


def is_task(function: ast.AST) -> bool:
    decorators = getattr(function, "decorator_list", ())
    return any(ast.unparse(each).partition("(")[0].endswith("task") for each in decorators)


def walk_body(function: Function) -> Iterator[ast.AST]:
    """The parts of a function's body, in the order they are written."""
    pending: list[ast.AST] = (
        [function.body] if isinstance(function, ast.Lambda) else [*function.body]
    )
    pending.reverse()
    while pending:
        yield (part := pending.pop())
        pending += reversed(list(ast.iter_child_nodes(part)))


def text_in(part: ast.AST | None) -> str | None:
    return part.value if isinstance(part, ast.Constant) and type(part.value) is str else None


def callee(part: ast.AST) -> str | None:
    """The last name of what a call calls."""
    match part:
        case ast.Call(ast.Name(name) | ast.Attribute(_, name)):
            return name
    return None


def is_empty_literal(value: ast.AST) -> bool:
    match value:
        case ast.Constant(constant):
            return not constant
        case ast.List([]) | ast.Tuple([]) | ast.Dict([]):
            return True
        case ast.Call(_, [], []):
            return callee(value) in ("dict", "frozenset", "list", "set", "tuple")
    return False


def assignments(part: ast.AST) -> list[tuple[ast.expr, ast.expr]]:
    """Each target of a statement, with its value."""
    match part:
        case ast.Assign(targets, value):
            return [(target, value) for target in targets]
        case ast.AugAssign(target, operator, value):
            return [(target, ast.copy_location(ast.BinOp(target, operator, value), part))]
        case ast.AnnAssign(target, _, ast.expr() as value) | ast.NamedExpr(target, value):
            return [(target, value)]
        case ast.For(target, items):
            return [(target, ast.Subscript(items, ast.Constant(0), ast.Load()))]
    return []


def changed_by(part: ast.AST) -> list[ast.expr]:
    """The objects that a statement or call may change in place."""
    match part:
        case ast.Call(ast.Attribute(holder, name), arguments) if name in MUTATORS:
            return arguments if name == "shuffle" else [holder]
        case ast.AugAssign(target):
            return [target]
        case ast.Subscript(holder, ctx=context) | ast.Attribute(holder, ctx=context):
            return [] if isinstance(context, ast.Load) else [holder]
    return []
