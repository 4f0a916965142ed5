"""The part of a function that builds a graph, without the rest of its work.

A request's handler may build a graph, and also save a message or charge a card. So a fork does not
call it, but runs a *slice*: the statements that one expression, the *goal*, depends on. The
recorder takes a slice to learn which values to keep. The fork takes it again, from today's source.
"""

from __future__ import annotations

import ast
import copy
import dataclasses
import functools
import linecache
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from graphdbg.core.debuggee.loading.outline import (
    DEFINITIONS,
    FILLERS,
    base_name,
    executed,
    last_name,
    names_used,
)

Function = ast.FunctionDef | ast.AsyncFunctionDef
ReadPath = tuple[str, ...]
"""A variable, then attributes such as `.model` and the keys of dicts."""
TOP_LEVEL = "<module>"
_MEMBERS = (ast.Attribute, ast.Subscript)
_CHANGERS = ("add", "insert", "remove", "discard", "pop", "clear", "sort", "reverse")
_PREPARERS = ("setup", "open", "connect", "init", "load", "register")
"""How the methods begin that make their object ready for use."""


@functools.lru_cache(64)
def parsed(file: str) -> ast.Module:
    return ast.parse("".join(linecache.getlines(file)), file)


def functions_named(file: str, qualname: str) -> list[Function]:
    if qualname == TOP_LEVEL:
        return [_top_level(file)]
    scopes: list[Any] = [parsed(file)]
    for name in qualname.replace(".<locals>", "").split("."):
        scopes = [each for scope in scopes for each in _defined_in(scope) if each.name == name]
    return [each for each in scopes if isinstance(each, Function)]


@functools.lru_cache(64)
def _top_level(file: str) -> Function:
    """A module's statements, as a function."""
    function: Any = ast.parse("def top_level(): pass").body[0]
    function.body = parsed(file).body
    function.name, function.end_lineno = TOP_LEVEL, len(linecache.getlines(file))
    return function  # type: ignore[no-any-return]


def _defined_in(scope: ast.AST) -> Iterator[Function | ast.ClassDef]:
    for child in ast.iter_child_nodes(scope):
        yield from [child] if isinstance(child, DEFINITIONS) else _defined_in(child)


def goals_in(function: Function) -> list[ast.Call | ast.Attribute]:
    """Its calls, and the attributes that could be properties, in the order of the source."""
    nodes = [each for step in function.body if not _defines(step) for each in executed(step)]
    called = [each.func for each in nodes if isinstance(each, ast.Call)]
    goals = [n for n in nodes if isinstance(n, ast.Call | ast.Attribute) and n not in called]
    return sorted(goals, key=lambda each: (each.end_lineno, each.end_col_offset))


def goal_name(goal: ast.expr) -> str:
    return last_name(getattr(goal, "func", goal)) or "()"


@functools.lru_cache(256)
def namesakes(function: Function, name: str) -> list[ast.expr]:
    return [each for each in goals_in(function) if goal_name(each) == name]


def with_its_wrappers(function: Function, goal: ast.expr) -> ast.expr:
    """The goal with any `await` or `.with_config()` around it."""
    for node in ast.walk(function):
        method = getattr(node, "func", None)
        is_copy = isinstance(method, ast.Attribute) and method.attr == "with_config"
        inner = getattr(method if is_copy else node, "value", None)
        if isinstance(node, ast.Await | ast.Call) and inner is goal:
            return with_its_wrappers(function, node)
    return goal


@functools.lru_cache(256)
def parameters_of(function: Function) -> list[str]:
    return [each.arg for each in ast.iter_child_nodes(function.args) if isinstance(each, ast.arg)]


@functools.lru_cache(256)
def value_of(
    function: Function, goal: ast.expr, inner: Function | None, wanted: frozenset[str]
) -> ast.expr:
    """The goal's value; or the `wanted` arguments, if it is the call of an `inner` function."""
    return arguments_for(inner, goal, wanted) if inner else with_its_wrappers(function, goal)


def arguments_for(function: Function, call: ast.expr, wanted: Iterable[str]) -> ast.Dict:
    """An expression for what a call of the function gives to some of its parameters."""
    names = [each.arg for each in (*function.args.posonlyargs, *function.args.args)]
    callee, given = getattr(call, "func", call), list(getattr(call, "args", ()))
    if names[:1] in (["self"], ["cls"]):
        given.insert(0, getattr(callee, "value", None) if function.name != "__init__" else None)
    found = dict(zip(names, given, strict=False))
    found |= {each.arg: each.value for each in getattr(call, "keywords", ())}
    if any(isinstance(each, ast.Starred) for each in given):
        found = {}
    kept = [name for name in sorted(wanted) if found.get(name)]
    return ast.Dict([ast.Constant(name) for name in kept], [found[name] for name in kept])


@functools.lru_cache(256)
def whole(function: Function) -> Slice:
    return Slice(function, function.body, set[str]().union(*map(names_used, function.body)))


@functools.lru_cache(256)
def slice_to(function: Function, goal: ast.expr, value: ast.expr, given: frozenset[str]) -> Slice:
    """What `value` needs, where `goal` is. It ends by yielding, so what it opened stays open.

    The names that are `given` need no statement.
    """
    slicer, block = _Slicer(function, goal, value, given), function.body
    if function.name == TOP_LEVEL:  # Importing it has run the statements before.
        block = [each for each in block if goal in ast.walk(each)]
    declared: list[ast.stmt] = [each for each in function.body if type(each) is ast.Global]
    return Slice(function, declared + slicer.up_to_goal(block), slicer.needs)


@dataclasses.dataclass(eq=False)
class Slice:
    function: Function
    body: list[ast.stmt]
    needs: set[str]
    """The names that it reads, globals among them."""

    @functools.cached_property
    def bound(self) -> set[str]:
        return set[str]().union(*map(names_bound, self.body))

    @functools.cached_property
    def closed_over(self) -> set[str]:
        inner = [each for each in self._nodes if isinstance(each, Function | ast.Lambda)]
        return set[str]().union(*map(names_used, inner))

    @functools.cached_property
    def paths(self) -> dict[str, set[ReadPath]]:
        """By a variable's name, the ways in which it is read."""
        outer = {child: each for each in self._nodes for child in ast.iter_child_nodes(each)}
        found: dict[str, set[ReadPath]] = {}
        for start in self._nodes:
            if isinstance(start, ast.Name) and isinstance(start.ctx, ast.Load):
                found.setdefault(start.id, set()).add((start.id, *_keys_after(start, outer)))
        return found

    @property
    def _nodes(self) -> list[ast.AST]:
        return [each for step in self.body for each in ast.walk(step)]

    def compiled(self, names: dict[str, Any], parameters: Iterable[str]) -> Callable[..., Any]:
        """As a function of a module with these `names`."""
        function = copy.copy(self.function)
        function.args = ast.arguments([], [*map(ast.arg, parameters)], None, [], [], None, [])
        function.body, function.decorator_list, function.returns = self.body, [], None
        tree = ast.fix_missing_locations(ast.Module([function], []))
        flags = getattr(names.get("annotations"), "compiler_flag", 0)
        made: dict[str, Callable[..., Any]] = {}
        exec(compile(tree, names["__file__"], "exec", flags, dont_inherit=True), names, made)
        return made[function.name]


def _keys_after(node: ast.AST, outer: dict[Any, Any]) -> Iterator[str]:
    while getattr(around := outer.get(node), "value", None) is node:
        call = outer.get(around)
        match around, getattr(call, "func", None) is around and call:
            case ast.Attribute(attr="get"), ast.Call(args=[ast.Constant(str(key)), *_]):
                node = outer[around]
            case ast.Subscript(slice=ast.Constant(str(key))), _:
                node = around
            case ast.Attribute(attr=name), _:
                node, key = around, f".{name}"
            case _:
                return
        yield key


class _Slicer:
    """Reads statements backwards, and keeps those that change what is needed further on."""

    def __init__(
        self, function: Function, goal: ast.expr, value: ast.expr, given: Collection[str]
    ) -> None:
        self._goal, self._value, self._given = goal, value, set(given)
        self._locals = set[str]().union(*map(names_bound, function.body))
        self._containers = _bound_to(function, _is_container)
        self._builders = _bound_to(function, lambda value: goal_name(value) == "StateGraph")
        self._builders |= {base_name(goal)} if goal_name(goal) == "compile" else set()
        self._read: set[str] = set()
        self._loops = 0
        """How many kept loops are around the statement."""
        self.needs: set[str] = set()
        self._need(value)

    def up_to_goal(self, block: list[ast.stmt]) -> list[ast.stmt]:
        """The branches and loops around the goal were entered, so their tests are left out."""
        at = next(index for index, each in enumerate(block) if self._holds_goal(each))
        around = block[at]
        inner = next((b for b in _blocks(around) if any(map(self._holds_goal, b))), None)
        end: list[ast.stmt] = [ast.copy_location(ast.Expr(ast.Yield(self._value)), self._goal)]
        last = self.up_to_goal(inner) if inner else end
        if isinstance(around, ast.With | ast.AsyncWith):
            for item in reversed(around.items):
                is_before = inner or _end(item.context_expr) < _end(self._goal)
                if is_before and self._is_wanted(item):
                    self._need(item)
                    last = [ast.copy_location(type(around)([item], last), around)]
        return [*self._kept(block[:at]), *last]

    def _holds_goal(self, statement: ast.stmt) -> bool:
        return self._goal in ast.walk(statement)

    def _kept(self, block: list[ast.stmt]) -> list[ast.stmt]:
        steps = [step for each in block for step in _one_by_one(each)]
        return [kept for each in reversed(steps) if (kept := self._part_of(each))][::-1]

    def _part_of(self, statement: ast.stmt) -> ast.stmt | None:
        if _defines(statement) or not _blocks(statement):
            if not self._is_wanted(statement):
                return None
            self._need(statement)
            return statement
        if not any(map(self._is_wanted, simple_statements(statement))):
            return None
        part = copy.deepcopy(statement)
        is_loop, size = isinstance(part, ast.For | ast.AsyncFor | ast.While), -1
        blocks = [(block, list(block)) for block in reversed(_blocks(part))]
        self._loops += is_loop
        while size < 0 or (is_loop and size != len(self.needs)):
            size = len(self.needs)
            for block, whole in blocks:
                block[:] = self._kept(whole) or [ast.Pass()][: len(whole)]
            self._need(part)
        self._loops -= is_loop
        return part

    def _need(self, node: ast.AST) -> None:
        self.needs |= names_used(node)
        self._read |= {ast.unparse(each) for each in ast.walk(node) if isinstance(each, _MEMBERS)}

    def _is_wanted(self, node: ast.AST) -> bool:
        """Whether it binds or readies something that is needed, or sets the environment.

        Any other method of a needed object is left out, since `db.add_message()` has an effect.
        """
        needs = self.needs - self._given
        if names_bound(node) & needs or (self._loops and type(node) in (ast.Break, ast.Continue)):
            return True
        own = needs & self._locals
        has_one = isinstance(node, ast.AugAssign | ast.AnnAssign)
        for target in [node.target] if has_one else getattr(node, "targets", ()):  # type: ignore[attr-defined]
            text = ast.unparse(target)
            if base_name(target) in own or text in self._read or text.startswith("os.environ"):
                return True
        call = node.value if isinstance(node, ast.Expr) else None
        call = call.value if isinstance(call, ast.Await) else call
        if not isinstance(call, ast.Call):
            return False
        name, owner = last_name(call.func), base_name(call.func)
        passed = {each.id for each in call.args if isinstance(each, ast.Name)}
        return bool(
            name == "load_dotenv"
            or ast.unparse(call.func).startswith("os.environ.")
            or (owner in own and name.startswith(_PREPARERS))
            or (owner in own & self._containers and name.startswith((*FILLERS, *_CHANGERS)))
            or (own & self._builders & {owner, *passed})
        )


def names_bound(node: ast.AST) -> set[str]:
    if isinstance(node, DEFINITIONS):
        return {node.name}
    parts = list(executed(node))
    looped = [n for each in parts if isinstance(each, ast.comprehension) for n in ast.walk(each)]
    stored = [each for each in parts if isinstance(getattr(each, "ctx", None), ast.Store)]
    names = {each.id for each in stored if isinstance(each, ast.Name) and each not in looped}
    aliases = [each for each in parts if isinstance(each, ast.alias)]
    return names | {each.asname or each.name.partition(".")[0] for each in aliases}


def _bound_to(function: Function, is_meant: Callable[[Any], bool]) -> set[str]:
    steps = [each for each in executed(function) if isinstance(each, ast.Assign | ast.AnnAssign)]
    return {name for each in steps if is_meant(each.value) for name in names_bound(each)}


def _is_container(value: Any) -> bool:
    kinds = ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp, ast.BinOp
    return isinstance(value, kinds) or goal_name(value) in ("list", "dict", "set", "copy")


def _one_by_one(statement: ast.stmt) -> list[ast.stmt]:
    """`a, b = x, y` as two statements, unless one reads what the other binds."""
    match statement:
        case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
            if not names_bound(statement) & names_used(statement):
                pairs = zip(targets, values, strict=True)
                return [ast.copy_location(ast.Assign([t], v), statement) for t, v in pairs]
    return [statement]


def _defines(statement: ast.stmt) -> bool:
    return isinstance(statement, DEFINITIONS)


def _blocks(statement: ast.AST) -> list[list[ast.stmt]]:
    clauses = [*getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
    own = [getattr(statement, name, []) for name in ("body", "orelse", "finalbody")]
    return [block for block in (own[0], *(each.body for each in clauses), *own[1:]) if block]


def simple_statements(root: ast.stmt) -> Iterator[ast.stmt]:
    """It, or those inside it, in order."""
    if _defines(root) or not _blocks(root):
        yield root
    else:
        yield from (s for block in _blocks(root) for each in block for s in simple_statements(each))


def _end(node: ast.expr) -> tuple[int, int]:
    return node.end_lineno or 0, node.end_col_offset or 0
