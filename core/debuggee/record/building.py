"""What a fork needs to build a graph that was built for a request, or on first use.

A graph that loading the program does not make is made by slices of the functions that were running.
Only what those read from the request is kept: `ask.model`, and not the rest of `ask`.
"""

from __future__ import annotations

import ast
import builtins
import datetime
import decimal
import enum
import functools
import itertools
import sys
import uuid
from collections.abc import Iterable, Iterator
from types import CodeType, FrameType, ModuleType
from typing import Any

from graphdbg.core.debuggee.loading import slices
from graphdbg.core.debuggee.loading.outline import GRAPH_CALLS, executed, last_name, names_used
from graphdbg.core.debuggee.loading.own_files import is_own
from graphdbg.core.debuggee.loading.slices import TOP_LEVEL, Function, Slice
from graphdbg.core.events import BuildingStep
from graphdbg.core.values.capture import capture
from graphdbg.core.values.decompose import record_kind
from graphdbg.core.values.objects import own_modules
from graphdbg.core.values.scrubbing import learn_from, learn_named

Path = tuple[str, ...]
"""A variable, then attributes such as `.model` and the keys of dicts."""

_ATOMS = (str, int, float, type(None), enum.Enum, uuid.UUID, datetime.date, decimal.Decimal)
_USER_INPUT = {"input", "getpass", "parse_args", "parse_known_args", "argv"}
_PROMPT_WORDS = ("prompt", "instruction", "system")
_PURE = {*dir(builtins), *dir(str), *dir(dict)} - {"input", "open"}
_DEEPEST, _SHORTEST_CONSTANT = 8, 20


def building_steps(frames: list[FrameType]) -> tuple[BuildingStep, ...]:
    """`frames` are the program's, innermost first, inside `compile`."""
    chain = [frames[0], *(b for _, b in itertools.takewhile(_calls, itertools.pairwise(frames)))]
    chain = list(itertools.takewhile(_has_statements, chain))
    builders = len(list(itertools.takewhile(is_builder, chain)))
    if not chain or chain[0].f_code.co_name == TOP_LEVEL:
        return ()
    if builders < len(chain) and not (builders and _passes_input(chain[builders])):
        return tuple(_steps(chain[builders:]))
    # Its arguments cannot be worked out again, so they are kept.
    function = _place(chain[builders - 1].f_code, chain[builders - 1].f_lasti)[0]
    variables = _Variables(chain[builders - 1], function)
    whole = variables.step(None, Slice.whole(function))
    return whole, *_steps(chain[builders:], function, variables.lacking)


def _steps(
    frames: list[FrameType], inner: Function | None = None, wanted: Iterable[str] = ()
) -> Iterator[BuildingStep]:
    """Each gives the one inside it the arguments that could not be kept."""
    for frame in frames:
        function, goal = _place(frame.f_code, frame.f_lasti)
        variables = _Variables(frame, function)
        value = slices.value_of(function, goal, inner, wanted)
        yield variables.step(goal, variables.slice_to(goal, value))
        inner, wanted = function, variables.lacking


def _has_statements(frame: FrameType) -> bool:
    return frame.f_code.co_name == TOP_LEVEL or "<" not in frame.f_code.co_name


def _passes_input(frame: FrameType) -> bool:
    """Whether the call that a frame is making has an argument such as `request.json["model"]`.

    At a script's top level, any variable may hold what its user chose.
    """
    names = frame.f_globals | dict(frame.f_locals)
    nodes = list(ast.walk(_place(frame.f_code, frame.f_lasti)[1]))
    if frame.f_code.co_name == TOP_LEVEL or _USER_INPUT.intersection(map(last_name, nodes)):
        return True
    return any(
        isinstance(node, ast.Attribute)
        and isinstance(node.value, ast.Name)
        and node.attr not in ("app", "state")
        and _is_request(node.value.id, names.get(node.value.id))
        for node in nodes
    )


def _is_request(name: str, value: object) -> bool:
    kind = type(value)
    is_flasks = kind.__name__ == "LocalProxy" and name != "current_app"
    return is_flasks or (kind.__name__.endswith(("Request", "WebSocket")) and not _is_data(value))


def _calls(pair: tuple[FrameType, FrameType]) -> bool:
    return pair[0].f_back is pair[1]


def is_builder(frame: FrameType) -> bool:
    """Whether a function is there to make the graph, so that all of it can be run."""
    return "<" not in frame.f_code.co_name and _is_builder(frame.f_code, frame.f_lasti)


@functools.lru_cache(256)
def _is_builder(code: CodeType, offset: int) -> bool:
    function, goal = _place(code, offset)
    if GRAPH_CALLS.intersection(code.co_names):
        return False
    goal, nodes = slices.with_its_wrappers(function, goal), list(executed(function))
    steps = [n for n in nodes if isinstance(n, ast.Assign | ast.AnnAssign) and n.value is goal]
    holders = {ast.unparse(n.targets[0] if type(n) is ast.Assign else n.target) for n in steps}  # type: ignore[union-attr]
    results = [n.value for n in nodes if isinstance(n, ast.Return | ast.Yield) and n.value]
    results += [part for each in results for part in getattr(each, "elts", ())]
    results += [each.func.value for each in results if slices.goal_name(each) == "with_config"]  # type: ignore[attr-defined]
    return code.co_name in ("__init__", "__post_init__") or any(
        each is goal or ast.unparse(each) in holders for each in results
    )


@functools.lru_cache(256)
def _place(code: CodeType, offset: int) -> tuple[Function, ast.expr]:
    """A running function, and the call that it is making."""
    line, last, _, column = list(code.co_positions())[offset // 2]
    named = slices.functions_named(code.co_filename, code.co_qualname)
    function = next(each for each in named if (line or 0) <= (each.end_lineno or 0))
    ending = [
        each
        for each in (*executed(function), *slices.goals_in(function))
        if (getattr(each, "end_lineno", 0), getattr(each, "end_col_offset", 0)) == (last, column)
    ]
    # Python 3.11 gives all of a `with` as the place of its entering.
    withs = [each for each in ending if isinstance(each, ast.With | ast.AsyncWith)]
    entered = [each.items[-1].context_expr for each in withs if each.lineno == line]
    goal: Any = (entered or ending[-1:])[0]
    return function, goal


class _Variables:
    """Decides, for each variable that a slice reads, whether a fork is given it or works it out."""

    def __init__(self, frame: FrameType, function: Function) -> None:
        self._frame, self._function = frame, function
        self._values = dict(frame.f_locals)
        self._given: set[str] = set()
        self._places: dict[int, str] = {}
        self.lacking: set[str] = set()
        """The parameters that must come from the caller."""

    def slice_to(self, goal: ast.expr, value: ast.expr) -> Slice:
        """Data that was fetched for the request is kept, since fetching it may have had effects."""
        every = Slice.to(self._function, goal, value, ())
        outside = self._outside(every)
        self._given = {name for name in outside if self._kept(name, every, True) is not None}
        names = self._frame.f_globals
        gone = outside - self._given | {n for n in every.needs if _is_request(n, names.get(n))}
        body = Slice.to(self._function, goal, value, self._given).body
        for step in itertools.chain(*map(slices.simple_statements, body)):
            used, bound = names_used(step), slices.names_bound(step)
            is_gone = used & gone or _USER_INPUT.intersection(map(last_name, ast.walk(step)))
            if is_gone or used & outside:
                outside |= bound
                kept = {name for name in bound if self._kept(name, every, False) is not None}
                self._given |= kept if is_gone or _fetches(step) else set()
                gone |= bound - kept if is_gone else set()
        return Slice.to(self._function, goal, value, self._given)

    def step(self, goal: ast.expr | None, part: Slice) -> BuildingStep:
        values: dict[Path, Any] = {}
        places: list[tuple[Path, str]] = []
        for name in sorted(self._outside(part) | self._given & part.needs):
            kept = self._kept(name, part, name in self._outside(part))
            self.lacking |= {name} if kept is None else set()
            for path, (value, place) in (kept or {}).items():
                if place:
                    places.append((path, place))
                else:
                    learn_named(path[-1].removeprefix("."), value)
                    learn_from(value)
                    values[path] = value
        name = slices.goal_name(goal) if goal else ""
        return BuildingStep(
            self._frame.f_globals["__name__"].replace("__mp_main__", "__main__"),
            self._frame.f_code.co_qualname,
            name,
            slices.namesakes(self._function, name).index(goal) if goal else 0,  # type: ignore[arg-type]
            capture(values).value if values else None,
            tuple(places),
        )

    def _outside(self, part: Slice) -> set[str]:
        """The parameters that it reads, and any other variable that it does not bind."""
        code = self._frame.f_code
        own = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
        bound = set[str]().union(*map(slices.names_bound, part.body))
        return part.needs & (own - bound | {*slices.parameters_of(self._function)})

    def _kept(self, name: str, part: Slice, by_place: bool) -> dict[Path, tuple[Any, str]] | None:
        """What the slice reads of a variable, each with its place among the program's globals."""
        if name not in self._values:
            return None
        value, passed = self._values[name], self._passed(name)
        if passed is not None and self._is_in_source(name, passed):
            return None
        # The caller knows best how to get an object, which may be a global only once it has.
        by_place = by_place and (not passed or type(value) is str)
        if by_place and (place := self._place_of(value)):
            return {(name,): (None, place)}
        kept = {}
        for path, member in _reads(part, name, value):
            place = self._place_of(member) if by_place and len(path) > 1 else ""
            if not (place or _is_data(member)):
                return None
            kept[path] = member, place
        return kept

    def _place_of(self, value: Any) -> str:
        if id(value) not in self._places:
            self._places[id(value)] = _place_among_globals(value)
        return self._places[id(value)]

    def _passed(self, name: str) -> list[ast.expr] | None:
        """What the caller wrote for a parameter, if anything. None if it is a library's doing."""
        caller = self._frame.f_back
        if name not in slices.parameters_of(self._function) or not caller:
            return None
        if not (is_own(caller.f_code.co_filename) and _has_statements(caller)):
            return None
        call = _place(caller.f_code, caller.f_lasti)[1]
        return slices.arguments_for(self._function, call, [name]).values

    def _is_in_source(self, name: str, passed: list[ast.expr]) -> bool:
        """A default, or a constant of the caller's, is read from the source as it will be then."""
        value, caller, given = self._values[name], self._frame.f_back, self._function.args
        assert caller
        if not passed:
            defaults = (*given.defaults, *given.kw_defaults)
            return any(
                isinstance(each, ast.Constant) and each.value == value
                for each in defaults
                if _is_data(value)
            )
        nodes, names = list(ast.walk(passed[0])), caller.f_globals
        if any(isinstance(each, ast.Call) or last_name(each) in _USER_INPUT for each in nodes):
            return False
        used = names_used(passed[0]) - set(caller.f_code.co_varnames)
        constants = {n for n in used if n.isupper() or type(names.get(n)) is ModuleType}
        return constants == names_used(passed[0])


def _fetches(statement: ast.stmt) -> bool:
    """Whether it calls anything. A prompt is always made afresh, since that is what gets edited."""
    called = {last_name(each.func) for each in ast.walk(statement) if isinstance(each, ast.Call)}
    words = " ".join([*called, *slices.names_bound(statement)]).lower()
    is_prompt = any(word in words for word in _PROMPT_WORDS) and not called & GRAPH_CALLS
    return bool(called - _PURE) and not is_prompt


def _reads(part: Slice, name: str, value: Any) -> Iterable[tuple[Path, Any]]:
    """The members that a slice reads of a variable. No property is run to find them."""
    nodes = [each for step in part.body for each in ast.walk(step)]
    outer = {child: each for each in nodes for child in ast.iter_child_nodes(each)}
    found: dict[Path, Any] = {}
    for start in nodes:
        if isinstance(start, ast.Name) and start.id == name and type(start.ctx) is ast.Load:
            path, member, node = (name,), value, outer.get(start)
            while step := _step_into(member, node, outer):
                key, member, node = step
                path = (*path, key) if key else path  # type: ignore[assignment]
            found[path] = member
    # The whole of something makes its parts needless. A key that is not there gives an empty dict.
    whole = [path for path, member in found.items() if member is not _NO_KEY]
    kept = {p: m for p, m in found.items() if not any(p[: len(w)] == w != p for w in whole)}
    return [(path, {} if member is _NO_KEY else member) for path, member in kept.items()]


_NO_KEY = object()


def _step_into(value: Any, node: Any, outer: dict[ast.AST, ast.AST]) -> tuple[str, Any, Any] | None:
    """The key that `node` reads of the value, the member, and the node around that."""
    if type(value) is dict:
        index = getattr(node, "slice", None)
        if getattr(node, "attr", "") == "get" and getattr(outer[node], "args", None):
            node = outer[node]
            index = node.args[0]
        if type(key := getattr(index, "value", None)) is str and not key.startswith("."):
            return (key, value[key], outer.get(node)) if key in value else ("", _NO_KEY, None)
    elif isinstance(node, ast.Attribute) and node.attr in (members := _members(value)):
        return f".{node.attr}", members[node.attr], outer.get(node)
    return None


def _members(value: Any) -> dict[str, Any]:
    try:
        members: dict[str, Any] = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    # Starlette's `State` keeps its attributes so.
    is_state = type(value).__name__ == "State" and type(members.get("_state")) is dict
    return members["_state"] if is_state else members if type(members) is dict else {}


def _is_data(value: Any, depth: int = 0) -> bool:
    """A config or the program's settings are never recorded."""
    kind = type(value)
    if issubclass(kind, _ATOMS):
        return True
    if kind is dict:
        parts = None if "configurable" in value else [*value, *value.values()]
    elif kind in (list, tuple, set, frozenset):
        parts = list(value)
    else:
        file = getattr(sys.modules.get(kind.__module__), "__file__", None) or "<none>"
        is_settings = any(each.__name__ == "BaseSettings" for each in kind.__mro__)
        is_record = record_kind(kind) and is_own(file) and not is_settings
        parts = list(_members(value).values()) or None if is_record else None
    return parts is not None and depth < _DEEPEST and all(_is_data(p, depth + 1) for p in parts)


def _place_among_globals(value: Any) -> str:
    """A short text or a number may be a global's by chance."""
    is_long = type(value) is str and len(value) >= _SHORTEST_CONSTANT
    if issubclass(type(value), (*_ATOMS, tuple)) and not is_long:
        return ""
    level = [(f"{name}:", vars(module)) for name, module in own_modules()]
    for _ in range(3):
        members = [(f"{place}{key}", each) for place, s in level for key, each in list(s.items())]
        if found := next((place for place, each in members if each is value), ""):
            return found
        holders = [] if _is_data(value) else members
        level = [(f"{p}.", _members(each)) for p, each in holders if type(each) is not ModuleType]
    return ""
