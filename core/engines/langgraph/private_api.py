"""Everything private that the engine takes from LangGraph, and the check that it is there.

The public API has no hook for a plan or a merge, cannot hold a subgraph, and loses Sends and
joins on an edit. So the engine subclasses the super-step loop and wraps the task runner.
"""

from __future__ import annotations

import dataclasses
import importlib
import inspect
from importlib.metadata import version
from typing import Any

from graphdbg.core.engines.interface import EngineError

WORKING_VERSIONS = "1.0, 1.2 and 1.3"


def _unsupported(missing: str) -> EngineError:
    return EngineError(
        f"LangGraph {version('langgraph')} has no {missing}, which graphdbg needs. "
        f"Install a version that works: {WORKING_VERSIONS} do."
    )


def _find(path: str) -> Any:
    module, _, name = path.partition(":")
    try:
        found = importlib.import_module(f"langgraph.{module}")
        return getattr(found, name) if name else found
    except (ImportError, AttributeError):
        raise _unsupported(f"langgraph.{path}") from None


def _newer(path: str) -> Any:
    """A class that older versions lack. There, nothing is an instance of what is returned."""
    try:
        return _find(path)
    except EngineError:
        return type("Absent", (), {})


# Modules in which a name is replaced while attached.
main = _find("pregel.main")
runner = _find("pregel._runner")
retry = _find("pregel._retry")

Pregel = _find("pregel:Pregel")
SyncPregelLoop = _find("pregel._loop:SyncPregelLoop")
AsyncPregelLoop = _find("pregel._loop:AsyncPregelLoop")
StreamProtocol = _find("pregel.protocol:StreamProtocol")
BranchSpec = _find("graph._branch:BranchSpec")
ChannelWrite = _find("pregel._write:ChannelWrite")
ChannelWriteTupleEntry = _find("pregel._write:ChannelWriteTupleEntry")
PregelScratchpad = _find("_internal._scratchpad:PregelScratchpad")
PregelTaskWrites = _find("pregel._algo:PregelTaskWrites")
apply_writes = _find("pregel._algo:apply_writes")
prepare_next_tasks = _find("pregel._algo:prepare_next_tasks")
is_triggered = _find("pregel._algo:_triggers")
null_version = _find("pregel._algo:checkpoint_null_version")
task_path_str = _find("pregel._algo:task_path_str")
get_overwrite = _find("channels.binop:_get_overwrite")
coerce_context = _find("pregel.main:_coerce_context")
pick_mapper = _find("graph.state:_pick_mapper")
ensure_config = _find("_internal._config:ensure_config")
patch_configurable = _find("_internal._config:patch_configurable")
MISSING = _find("_internal._typing:MISSING")

DeltaChannel = _newer("channels.delta:DeltaChannel")
messages_delta_reducer = _newer("graph.message:_messages_delta_reducer")
TranscriptChannel = _newer("channels.transcript:TranscriptChannel")
TranscriptRef = _newer("checkpoint.serde.types:_TranscriptRef")
TranscriptWrite = _newer("checkpoint.serde.types:_TranscriptWrite")


def _constant(name: str) -> str:
    return str(_find(f"_internal._constants:{name}"))


CONF = "configurable"
CALL = _constant("CONFIG_KEY_CALL")
CHECKPOINTER = _constant("CONFIG_KEY_CHECKPOINTER")
RESUMING = _constant("CONFIG_KEY_RESUMING")
RUNTIME = _constant("CONFIG_KEY_RUNTIME")
SCRATCHPAD = _constant("CONFIG_KEY_SCRATCHPAD")
TASK_ID = _constant("CONFIG_KEY_TASK_ID")

ERROR = _constant("ERROR")
INTERRUPT = _constant("INTERRUPT")
NO_WRITES = _constant("NO_WRITES")
NULL_TASK_ID = _constant("NULL_TASK_ID")
PREVIOUS = _constant("PREVIOUS")
PULL = _constant("PULL")
PUSH = _constant("PUSH")
RESUME = _constant("RESUME")
TASKS = _constant("TASKS")
BRANCH = "branch:to:"
JOIN = "join:"

_LOOP_METHODS = ("_first", "_put_checkpoint", "tick", "after_tick", "put_writes", "accept_push")
_LOOP_FIELDS = (
    *("channels", "checkpoint", "checkpoint_config", "checkpoint_id_saved", "checkpoint_metadata"),
    *("checkpoint_ns", "checkpoint_pending_writes", "checkpointer_put_writes", "durability"),
    *("status", "step", "stop", "submit", "tasks", "updated_channels"),
    "_checkpointer_put_after_previous",
)
_DELTA_FIELDS = (
    "_delta_channels_forced_snapshot",
    "_has_persisted_parent",
    "_initial_checkpoint_config",
)


def check() -> None:
    """Raise `EngineError` unless what the engine overrides or replaces is there."""
    required = [
        (SyncPregelLoop, (*_LOOP_METHODS, "match_cached_writes")),
        (AsyncPregelLoop, (*_LOOP_METHODS, "amatch_cached_writes", "aaccept_push")),
        (main, ("SyncPregelLoop", "AsyncPregelLoop")),
        (runner, ("run_with_retry", "arun_with_retry", "concurrent", "time")),
        (retry, ("time",)),
        (BranchSpec, ("_finish", "run")),
    ]
    for owner, names in required:
        for name in names:
            if not hasattr(owner, name):
                raise _unsupported(f"{owner.__name__}.{name}")
    declared = {name for base in SyncPregelLoop.__mro__ for name in inspect.get_annotations(base)}
    declared.update(field.name for field in dataclasses.fields(PregelScratchpad))
    needed = [*_LOOP_FIELDS, "resume", "get_null_resume", "subgraph_counter"]
    if hasattr(DeltaChannel, "replay_writes"):
        needed += _DELTA_FIELDS
    for name in needed:
        if name not in declared:
            raise _unsupported(f"{name} in its loop")


def loop_of(configurable: dict[str, Any]) -> Any:
    """The loop whose runner passed these settings to `run_with_retry`."""
    return configurable[CALL].keywords["schedule_task"].__self__


def unread_chunks(stream: Any) -> list[Any]:
    """What a loop has put in its stream and the caller has yet to be given."""
    return list(stream.__call__.__self__._queue)


def branch_of(writer: Any) -> Any:
    """The conditional edge that one of a node's writers evaluates, if it is one."""
    owner = getattr(getattr(writer, "func", None), "__self__", None)
    return owner if isinstance(owner, BranchSpec) else None


def undecorated(add_messages: Any) -> Any:
    """The function as written. Its decorator keeps neither its name nor `__wrapped__`."""
    return next(filter(callable, (cell.cell_contents for cell in add_messages.__closure__)))
