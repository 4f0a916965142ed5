"""Where each graph and each run came from, noted without keeping any graph alive."""

from __future__ import annotations

import dataclasses
import inspect
import os
import sys
import weakref
from collections.abc import Hashable, Mapping
from types import FrameType
from typing import Any, NamedTuple

from graphdbg.core.debuggee.identity import GraphIdentity, own_frames, place_of
from graphdbg.core.debuggee.loading.outline import GRAPH_CALLS
from graphdbg.core.debuggee.pytest_watch import running_test
from graphdbg.core.debuggee.secrets import is_encrypted
from graphdbg.core.engines.compiling import context_schema_of, origin_of, original_part
from graphdbg.core.engines.interface import Graph
from graphdbg.core.events import RunOrigin
from graphdbg.core.tap import Call
from graphdbg.core.targets import PROJECT_FILE
from graphdbg.core.values.capture import capture
from graphdbg.core.values.objects import own_modules

_NOT_SETTINGS = ("__", "checkpoint_", "thread_id")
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


@dataclasses.dataclass
class _CompilingLine:
    number: int
    first_builder: weakref.ref[Any]
    count: int = 0


class GraphSources:
    """Gives graphs the identities that `Compilations` gives them in a debugged process."""

    def __init__(self) -> None:
        self._sources: dict[int, GraphSource] = {}
        self._lines: dict[str, dict[Hashable, _CompilingLine]] = {}

    def add(self, compiled: Any) -> None:
        """Called from inside `compile`."""
        frames = own_frames()
        place, key, _ = place_of(frames)
        lines = self._lines.setdefault(place, {})
        line = lines.setdefault(key, _CompilingLine(len(lines), weakref.ref(compiled.builder)))
        repeat = 0 if line.first_builder() is compiled.builder else line.count
        line.count += 1
        identity = GraphIdentity(place, line.number, repeat)
        self._keep(compiled, GraphSource(str(identity), _program_of(frames)))

    def of(self, graph: Graph) -> GraphSource:
        if (source := self._sources.get(origin_of(graph.compiled))) is None:
            self._keep(graph.compiled, source := GraphSource("", _defining_file(graph)))
        return source

    def _keep(self, compiled: Any, source: GraphSource) -> None:
        self._sources[origin := origin_of(compiled)] = source
        weakref.finalize(original_part(compiled), self._sources.pop, origin, None).atexit = False


def _program_of(frames: list[FrameType]) -> str:
    """The file whose top level compiles the graph; or else the function that does."""
    for frame, outer in zip(frames, [*frames[1:], None], strict=False):
        if frame.f_code.co_name == "<module>":
            return frame.f_code.co_filename
        if frame.f_back is not outer:  # A library called it, as a server does for a request.
            break
    if not frames:
        return ""
    code = frames[0].f_code
    function = frames[0].f_globals.get(code.co_qualname)
    is_factory = (
        inspect.isfunction(function)
        and function.__code__ is code
        and code.co_argcount == len(function.__defaults__ or ())
        and not GRAPH_CALLS.intersection(code.co_names)
    )
    return f"{code.co_filename}:{code.co_name}" if is_factory else code.co_filename


def origin_of_run(graph: Graph, call: Call, program: str, folder: str) -> RunOrigin:
    """`folder` is the one that the process started in."""
    config, context = call.config or {}, call.context
    settings: Mapping[Any, Any] = config.get("configurable") or {}
    ignored: tuple[str, ...] = _NOT_SETTINGS
    if "langgraph_api" in sys.modules and (name := settings.get("graph_id")):
        program, ignored = f"{os.path.join(folder, PROJECT_FILE)}:{name}", ignored + _SET_BY_SERVER
        # It also gives each call a user, who may be nobody, and the config again as the context.
        settings = {key: value for key, value in settings.items() if key != "user_id" or value}
        context = context if context_schema_of(graph.compiled) else None
    options = dict(call.options or {})
    if "recursion_limit" in config:
        options["recursion_limit"] = config["recursion_limit"]
    return RunOrigin(
        running_test(),
        _in_notebook(program),
        tuple(sorted(str(key) for key in settings if not str(key).startswith(ignored))),
        context is not None and context != {},
        call.is_async,
        capture(options).value if options else None,
        is_encrypted(graph, settings.get("__pregel_checkpointer")),
    )


def _in_notebook(program: str) -> str:
    """A kernel names each cell as a file that is not there. Its front end may name the notebook."""
    names = vars(sys.modules["__main__"]) if "ipykernel" in sys.modules else {}
    notebook = names.get("__vsc_ipynb_file__") or names.get("__session__")
    return str(notebook) if notebook and (not program or "ipykernel" in program) else program


def _defining_file(graph: Graph) -> str:
    """For a graph that was compiled before the recording began, or is an `@entrypoint`."""
    for _, module in reversed(own_modules()):
        for name, value in list(vars(module).items()):
            if value is graph.compiled and (file := vars(module).get("__file__")):
                return f"{file}:{name}"
    return getattr(sys.modules.get("__main__"), "__file__", None) or ""
