"""Where each graph and each run came from, noted without keeping any graph alive."""

from __future__ import annotations

import dataclasses
import dis
import functools
import os
import sys
import weakref
from collections.abc import Hashable, Mapping
from itertools import pairwise
from types import CodeType, FrameType
from typing import Any, NamedTuple

from graphdbg.core.attributes import stored_attributes
from graphdbg.core.debuggee.identity import GraphIdentity, own_frames, place_of
from graphdbg.core.debuggee.pytest_watch import running_test
from graphdbg.core.debuggee.record.entries import Entries, compiling_entry
from graphdbg.core.debuggee.secrets import is_encrypted
from graphdbg.core.engines.compiling import origin_of, original_part
from graphdbg.core.engines.interface import Graph
from graphdbg.core.events import ProgramEntry, RunOrigin
from graphdbg.core.tap import Call
from graphdbg.core.targets import PROJECT_FILE
from graphdbg.core.values.capture import capture
from graphdbg.core.values.decompose import record_kind
from graphdbg.core.values.objects import own_modules

_NOT_SETTINGS = ("__", "checkpoint_", "thread_id", "ls_")
_SET_BY_SERVER = (
    "langgraph_",
    "langsmith-",
    "x-",
    "user-agent",
    "run_id",
    "graph_id",
    "assistant_id",
)
"""The names that LangGraph's server adds to each call's config by itself."""


class GraphSource(NamedTuple):
    identity: str = ""
    program: str = ""
    entry: ProgramEntry | None = None


@dataclasses.dataclass
class _CompilingLine:
    number: int
    first_builder: weakref.ref[Any]
    first_arguments: object
    count: int = 0


class GraphSources:
    """Gives graphs the identities that `Compilations` gives them in a debugged process."""

    def __init__(self) -> None:
        self._sources: dict[int, GraphSource] = {}
        self._lines: dict[str, dict[Hashable, _CompilingLine]] = {}
        self._entries = Entries()

    def add(self, compiled: Any) -> None:
        """Called from inside `compile`."""
        frames = own_frames()
        place, key, _ = place_of(frames)
        lines, arguments = self._lines.setdefault(place, {}), _plain_arguments(frames)
        new = _CompilingLine(len(lines), weakref.ref(compiled.builder), arguments)
        line = lines.setdefault(key, new)
        # Streamlit runs a module many times, and a fork runs it once.
        is_rerun = _runs_once(frames) and arguments == line.first_arguments
        repeat = 0 if is_rerun or line.first_builder() is compiled.builder else line.count
        line.count += 1
        identity = str(GraphIdentity(place, line.number, repeat))
        file = frames[0].f_code.co_filename if frames else ""
        entry = compiling_entry(frames, repeat > 0) if frames else None
        self._keep(compiled, GraphSource(identity, file, entry))

    def of(self, graph: Graph) -> GraphSource:
        if (source := self._sources.get(origin_of(graph.compiled))) is None:
            self._keep(graph.compiled, source := _found_by_name(graph))
        return source

    def origin(self, graph: Graph, call: Call, folder: str) -> RunOrigin:
        """`folder` is the one that the process started in."""
        _, program, entry = self.of(graph)
        config, context = call.config or {}, call.context
        settings = _given_settings(graph.compiled, call, entry)
        ignored: tuple[str, ...] = _NOT_SETTINGS
        if "langgraph_api" in sys.modules and (name := settings.get("graph_id")):
            program, entry = f"{os.path.join(folder, PROJECT_FILE)}:{name}", None
            ignored += _SET_BY_SERVER
            # It also gives each call a user, who may be nobody, and the config as the context.
            settings = {key: value for key, value in settings.items() if key != "user_id" or value}
            context = context if graph.compiled.context_schema else None
        elif "ipykernel" in sys.modules and (notebook := _in_notebook(program)) != program:
            program, entry = notebook, None
        elif entry:
            program, entry = self._entries.whole(entry) or (program, None)
        options = dict(call.options or {})
        if "recursion_limit" in config:
            options["recursion_limit"] = config["recursion_limit"]
        is_private = is_encrypted(graph, settings.get("__pregel_checkpointer"))
        kind = type(context)
        members = context if isinstance(context, dict) else stored_attributes(context)
        return RunOrigin(
            running_test(),
            program,
            tuple(sorted(str(key) for key in settings if not str(key).startswith(ignored))),
            context is not None and context != {},
            call.is_async,
            capture(options).value if options else None,
            is_private,
            None if is_private else entry,
            tuple(map(str, members)),
            f"{kind.__module__}:{kind.__qualname__}" if record_kind(kind) else "",
        )

    def _keep(self, compiled: Any, source: GraphSource) -> None:
        self._sources[origin := origin_of(compiled)] = source
        weakref.finalize(original_part(compiled), self._sources.pop, origin, None).atexit = False


def _given_settings(compiled: Any, call: Call, entry: ProgramEntry | None) -> Mapping[Any, Any]:
    """A call's `configurable`, less what a fork will find on the graph that it builds."""
    own = compiled.config or {}
    bound = {**own, **(own.get("configurable") or {})}  # An unknown key counts as one of those.
    merged = call.settings or {}
    if bound.keys() & merged.keys() and entry and "langgraph_api" not in sys.modules:
        spaces = (stored_attributes(sys.modules.get(name)) for name in entry.modules)
        if not any(value is compiled for space in spaces for value in list(space.values())):
            # `with_config` may have made this copy for one request. Only plain values can be typed.
            bound = {k: v for k, v in bound.items() if not isinstance(v, str | int | float)}
    others = {k: v for k, v in merged.items() if k not in bound or bound[k] is not v}
    return {**others, **((call.config or {}).get("configurable") or {})}


def _runs_once(frames: list[FrameType]) -> bool:
    """Whether a module's top level leads straight to the `compile`, through no loop."""
    is_straight = all(inner.f_back is outer for inner, outer in pairwise(frames))
    is_looped = any(_is_in_loop(each.f_code, each.f_lasti) for each in frames)
    is_top = bool(frames) and frames[-1].f_code.co_name == "<module>"
    return is_top and is_straight and not is_looped


@functools.lru_cache(256)
def _is_in_loop(code: CodeType, offset: int) -> bool:
    jumps = (each for each in dis.get_instructions(code) if "BACKWARD" in each.opname)
    return any(j.argval <= offset < j.offset for j in jumps if "INTERRUPT" not in j.opname)


def _plain_arguments(frames: list[FrameType]) -> object:
    """A digest of the text and numbers that the outermost function was given."""
    if len(frames) < 2:
        return None
    code, values = frames[-2].f_code, frames[-2].f_locals
    given = map(values.get, code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
    return hash(tuple(each for each in given if isinstance(each, str | int | float)))


def _in_notebook(program: str) -> str:
    """A kernel names each cell as a file that is not there. Its front end may name the notebook."""
    names = vars(sys.modules["__main__"])
    notebook = names.get("__vsc_ipynb_file__") or names.get("__session__")
    return str(notebook) if notebook and (not program or "ipykernel" in program) else program


def _found_by_name(graph: Graph) -> GraphSource:
    """For a graph that was compiled before the recording began, or is an `@entrypoint`."""
    for module_name, module in reversed(own_modules()):
        for name, value in list(vars(module).items()):
            if value is graph.compiled and (file := vars(module).get("__file__")):
                entry = ProgramEntry((module_name,), graph=f"{module_name}:{name}")
                return GraphSource("", f"{file}:{name}", entry)
    return GraphSource("", getattr(sys.modules.get("__main__"), "__file__", None) or "")
