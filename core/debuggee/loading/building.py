"""What a fork needs to build a graph that was built for a request, or on first use.

A graph that loading the program does not make is made by slices of the functions that were running.
Only what those read from the request is kept: `ask.model`, and not the rest of `ask`.
"""

from __future__ import annotations

import ast
import builtins
import functools
import itertools
import os
from collections.abc import Iterable, Iterator
from types import CodeType, FrameType, ModuleType
from typing import Any

from graphdbg.core.debuggee.loading import slices
from graphdbg.core.debuggee.loading.members import (
    has_secret,
    is_data,
    members_at,
    place_among_globals,
    secrets_among,
)
from graphdbg.core.debuggee.loading.outline import GRAPH_CALLS, executed, last_name, names_used
from graphdbg.core.debuggee.loading.own_files import is_own
from graphdbg.core.debuggee.loading.slices import TOP_LEVEL, Function, ReadPath, Slice
from graphdbg.core.events import BuildingStep
from graphdbg.core.values.capture import capture

_USER_INPUT = {"input", "getpass", "parse_args", "parse_known_args", "argv"}
_PROMPT_WORDS = ("prompt", "instruction", "system")
_PURE = {*dir(builtins), *dir(str), *dir(dict)} - {"input", "open"}


def building_of(frames: list[FrameType], is_repeat: bool) -> tuple[BuildingStep, ...]:
    """`frames` are the program's, innermost first, inside `compile`.

    With no steps, a fork looks among the graphs that loading has compiled.
    """
    if not frames or frames[0].f_code.co_name == TOP_LEVEL:
        return ()
    try:
        return _building(frames) if is_repeat or not _is_loading(frames) else ()
    except Exception:  # Its source may have changed, or be gone.
        return ()


def _is_loading(frames: list[FrameType]) -> bool:
    """Whether every import of the outermost frame's module would compile this graph."""
    top = frames[-1]
    if top.f_code.co_name != TOP_LEVEL or not all(map(_calls, itertools.pairwise(frames))):
        return False
    steps = slices.parsed(top.f_code.co_filename).body
    running = next(each for each in steps if top.f_lineno <= (each.end_lineno or 0))
    return isinstance(running, ast.Assign | ast.AnnAssign) and all(map(_is_builder, frames[:-1]))


def _building(frames: list[FrameType]) -> tuple[BuildingStep, ...]:
    chain = [frames[0], *(b for _, b in itertools.takewhile(_calls, itertools.pairwise(frames)))]
    chain = list(itertools.takewhile(_has_statements, chain))
    secrets = secrets_among([os.environ, *(each.f_locals for each in chain)])
    builders = len(list(itertools.takewhile(_is_builder, chain)))
    if not chain:
        return ()
    if builders < len(chain) and not (builders and _passes_input(chain[builders])):
        return tuple(_steps(chain[builders:], secrets))
    # Its arguments cannot be worked out again, so they are kept.
    function = _place(chain[builders - 1].f_code, chain[builders - 1].f_lasti)[0]
    variables = _Variables(chain[builders - 1], function, secrets)
    whole = variables.step(None, slices.whole(function))
    return whole, *_steps(chain[builders:], secrets, function, variables.lacking)


def _steps(
    frames: list[FrameType],
    secrets: set[str],
    inner: Function | None = None,
    wanted: Iterable[str] = (),
) -> Iterator[BuildingStep]:
    """Each gives the one inside it the arguments that could not be kept."""
    for frame in frames:
        function, goal = _place(frame.f_code, frame.f_lasti)
        variables = _Variables(frame, function, secrets)
        value = slices.value_of(function, goal, inner, frozenset(wanted))
        yield variables.step(goal, variables.slice_to(goal, value))
        inner, wanted = function, variables.lacking


def _has_statements(frame: FrameType) -> bool:
    return frame.f_code.co_name == TOP_LEVEL or "<" not in frame.f_code.co_name


def _passes_input(frame: FrameType) -> bool:
    """Whether the call that a frame is making has an argument such as `request.json["model"]`.

    At a script's top level, any variable may hold what its user chose.
    """
    names = frame.f_globals | dict(frame.f_locals)
    call = _place(frame.f_code, frame.f_lasti)[1]
    if frame.f_code.co_name == TOP_LEVEL or _asks_user(call):
        return True
    return any(
        isinstance(node, ast.Attribute)
        and isinstance(node.value, ast.Name)
        and node.attr not in ("app", "state")
        and _is_request(node.value.id, names.get(node.value.id))
        for node in ast.walk(call)
    )


def _is_request(name: str, value: object) -> bool:
    kind = type(value)
    is_flasks = kind.__name__ == "LocalProxy" and name != "current_app"
    return is_flasks or (kind.__name__.endswith(("Request", "WebSocket")) and not is_data(value))


def _calls(pair: tuple[FrameType, FrameType]) -> bool:
    return pair[0].f_back is pair[1]


def _is_builder(frame: FrameType) -> bool:
    """Whether a function is there to make the graph, so that all of it can be run."""
    return "<" not in frame.f_code.co_name and _returns_graph(frame.f_code, frame.f_lasti)


@functools.lru_cache(256)
def _returns_graph(code: CodeType, offset: int) -> bool:
    function, goal = _place(code, offset)
    if GRAPH_CALLS.intersection(code.co_names):
        return False
    goal, nodes = slices.with_its_wrappers(function, goal), list(executed(function))
    steps = [n for n in nodes if isinstance(n, ast.Assign | ast.AnnAssign) and n.value is goal]
    holders = {ast.unparse(n.targets[0] if isinstance(n, ast.Assign) else n.target) for n in steps}
    results: list[Any] = [
        n.value for n in nodes if isinstance(n, ast.Return | ast.Yield) and n.value
    ]
    results += [part for each in results for part in getattr(each, "elts", ())]
    results += [each.func.value for each in results if slices.goal_name(each) == "with_config"]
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

    def __init__(self, frame: FrameType, function: Function, secrets: set[str]) -> None:
        self._frame, self._function, self._secrets = frame, function, secrets
        self._values = dict(frame.f_locals)
        self._given: set[str] = set()
        self._places: dict[int, str] = {}
        self.lacking: set[str] = set()
        """The parameters that must come from the caller."""

    def slice_to(self, goal: ast.expr, value: ast.expr) -> Slice:
        """Data that was fetched for the request is kept, since fetching it may have had effects."""
        every = slices.slice_to(self._function, goal, value, frozenset())
        outside = self._outside(every)
        self._given = {name for name in outside if self._kept(name, every, True) is not None}
        names = self._frame.f_globals
        gone = outside - self._given | {n for n in every.needs if _is_request(n, names.get(n))}
        for used, bound, asks_user, fetches in _flow(
            slices.slice_to(self._function, goal, value, frozenset(self._given))
        ):
            is_gone = used & gone or asks_user
            if is_gone or used & outside:
                outside |= bound
                kept = {name for name in bound if self._kept(name, every, False) is not None}
                self._given |= kept if is_gone or fetches else set()
                gone |= bound - kept if is_gone else set()
        return slices.slice_to(self._function, goal, value, frozenset(self._given))

    def step(self, goal: ast.expr | None, part: Slice) -> BuildingStep:
        values: dict[ReadPath, Any] = {}
        places: list[tuple[ReadPath, str]] = []
        for name in sorted(self._outside(part) | self._given & part.needs):
            kept = self._kept(name, part, name in self._outside(part))
            self.lacking |= {name} if kept is None else set()
            for path, (value, place) in (kept or {}).items():
                if place:
                    places.append((path, place))
                else:
                    values[path] = value
        name = slices.goal_name(goal) if goal else ""
        return BuildingStep(
            self._frame.f_globals["__name__"].replace("__mp_main__", "__main__"),
            self._frame.f_code.co_qualname,
            name,
            slices.namesakes(self._function, name).index(goal) if goal else 0,
            capture(values).value if values else None,
            tuple(places),
        )

    def _outside(self, part: Slice) -> set[str]:
        """The parameters that it reads, and any other variable that it does not bind."""
        code = self._frame.f_code
        own = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
        return part.needs & (own - part.bound | {*slices.parameters_of(self._function)})

    def _kept(
        self, name: str, part: Slice, by_place: bool
    ) -> dict[ReadPath, tuple[Any, str]] | None:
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
        # A tool is replayed only if what it closes over is the same, in whole.
        if name in part.closed_over and self._may_keep((name,), value):
            return {(name,): (value, "")}
        kept = {}
        for path, member in members_at(value, part.paths.get(name, ())).items():
            place = self._place_of(member) if by_place and len(path) > 1 else ""
            if not (place or self._may_keep(path, member)):
                return None
            kept[path] = member, place
        return kept

    def _may_keep(self, path: ReadPath, value: Any) -> bool:
        return is_data(value) and not has_secret(path, value, self._secrets)

    def _place_of(self, value: Any) -> str:
        if id(value) not in self._places:
            self._places[id(value)] = place_among_globals(value)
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
                if is_data(value)
            )
        names = caller.f_globals
        if _asks_user(passed[0]) or any(isinstance(n, ast.Call) for n in ast.walk(passed[0])):
            return False
        used = names_used(passed[0]) - set(caller.f_code.co_varnames)
        constants = {n for n in used if n.isupper() or type(names.get(n)) is ModuleType}
        return constants == names_used(passed[0])


@functools.lru_cache(256)
def _flow(part: Slice) -> list[tuple[set[str], set[str], bool, bool]]:
    """For each statement: the names that it reads and binds, `_asks_user` and `_fetches`."""
    steps = itertools.chain(*map(slices.simple_statements, part.body))
    return [(names_used(s), slices.names_bound(s), _asks_user(s), _fetches(s)) for s in steps]


@functools.lru_cache(256)
def _asks_user(node: ast.AST) -> bool:
    return bool(_USER_INPUT.intersection(map(last_name, ast.walk(node))))


def _fetches(statement: ast.stmt) -> bool:
    """Whether it calls anything. A prompt is always made afresh, since that is what gets edited."""
    called = {last_name(each.func) for each in ast.walk(statement) if isinstance(each, ast.Call)}
    words = " ".join([*called, *slices.names_bound(statement)]).lower()
    is_prompt = any(word in words for word in _PROMPT_WORDS) and not called & GRAPH_CALLS
    return bool(called - _PURE) and not is_prompt
