"""Every private name of LangGraph's that the engine uses, and the check that each is there.

The public API has no hook for a plan or a merge, cannot hold a subgraph, and loses Sends and
joins on an edit. So the engine subclasses the super-step loop and wraps the task runner.

Classes, functions and constants are looked up as this module is imported. What the engine reads,
assigns, overrides or calls on them is listed in `MEMBERS`, for `check`: assigning or overriding a
name that LangGraph has renamed would raise nothing. `since` is the first release that has a name.
"""

from __future__ import annotations

import functools
import importlib
import inspect
import re
import sys
from importlib.metadata import version
from typing import Any, NamedTuple

from graphdbg.core.engines.interface import EngineError

OLDEST = "1.0.0"
NEWEST = "1.3.6"
"""The newest that `dev.py releases` has passed on. A later one is used if `check` passes."""


@functools.cache
def _installed(package: str) -> str:
    return version(package)


@functools.cache
def _is_before(release: str, package: str = "langgraph") -> bool:
    def numbers(text: str) -> list[int]:
        return [int(number) for number in re.findall(r"\d+", text)[:3]]

    return numbers(_installed(package)) < numbers(release)


def _unsupported(fault: str) -> EngineError:
    return EngineError(
        f"LangGraph {_installed('langgraph')} {fault}. Releases {OLDEST} to {NEWEST} work: "
        f"install one with `pip install 'langgraph>={OLDEST},<={NEWEST}'`. Or add "
        "`--engine native`, to run the program on graphdbg's own runtime."
    )


if _is_before(OLDEST):
    raise _unsupported("is too old for graphdbg")


def _find(path: str, since: str = OLDEST) -> Any:
    """What `module:name` names. Before `since`, that may be a class of which nothing is one."""
    module, _, name = path.partition(":")
    try:
        found = importlib.import_module(f"langgraph.{module}")
        return getattr(found, name) if name else found
    except (ImportError, AttributeError):
        if _is_before(since):
            return type("Absent", (), {})
        raise _unsupported(f"has no langgraph.{path}, which graphdbg needs") from None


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
coerce_context = _find("pregel.main:_coerce_context")
pick_mapper = _find("graph.state:_pick_mapper")
ensure_config = _find("_internal._config:ensure_config")
patch_configurable = _find("_internal._config:patch_configurable")
MISSING = _find("_internal._typing:MISSING")

DeltaChannel = _find("channels.delta:DeltaChannel", since="1.2.0")
messages_delta_reducer = _find("graph.message:_messages_delta_reducer", since="1.2.0")
TranscriptChannel = _find("channels.transcript:TranscriptChannel", since="1.3.2")
TranscriptRef = _find("checkpoint.serde.types:_TranscriptRef", since="1.3.2")
TranscriptWrite = _find("checkpoint.serde.types:_TranscriptWrite", since="1.3.2")

# `Overwrite` came with 1.0.2.
get_overwrite = (
    (lambda _: (False, None)) if _is_before("1.0.2") else _find("channels.binop:_get_overwrite")
)


def _constant(name: str, since: str = OLDEST) -> str:
    return str(_find(f"_internal._constants:{name}", since))


CONF = "configurable"
CALL = _constant("CONFIG_KEY_CALL")
CHECKPOINTER = _constant("CONFIG_KEY_CHECKPOINTER")
RESUMING = _constant("CONFIG_KEY_RESUMING")
RUNTIME = _constant("CONFIG_KEY_RUNTIME")
SCRATCHPAD = _constant("CONFIG_KEY_SCRATCHPAD")
STREAM = _constant("CONFIG_KEY_STREAM")
TASK_ID = _constant("CONFIG_KEY_TASK_ID")

ERROR = _constant("ERROR")
ERROR_SOURCE_NODE = _constant("ERROR_SOURCE_NODE", since="1.2.0")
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


class Members(NamedTuple):
    """Attributes that the engine uses on one of LangGraph's modules or classes."""

    owner: str
    names: str
    """With spaces between them."""
    since: str = OLDEST
    package: str = "langgraph"


_LOOP = "pregel._loop:PregelLoop"
_SYNC_LOOP = "pregel._loop:SyncPregelLoop"
_ASYNC_LOOP = "pregel._loop:AsyncPregelLoop"
_SQLITE = "langgraph-checkpoint-sqlite"
_POSTGRES = "langgraph-checkpoint-postgres"

MEMBERS = (
    # Replaced while attached
    Members("pregel.main", "SyncPregelLoop AsyncPregelLoop"),
    Members("pregel._runner", "run_with_retry arun_with_retry concurrent time"),
    Members("pregel._retry", "time"),
    # Overridden or called
    Members(_LOOP, "_first _put_checkpoint tick after_tick put_writes output_writes"),
    Members(_SYNC_LOOP, "match_cached_writes accept_push"),
    Members(_SYNC_LOOP, "schedule_error_handler", since="1.2.0"),
    Members(_ASYNC_LOOP, "amatch_cached_writes aaccept_push"),
    Members(_ASYNC_LOOP, "aschedule_error_handler", since="1.2.0"),
    Members("pregel:Pregel", "_migrate_checkpoint trigger_to_nodes"),
    Members("graph._branch:BranchSpec", "_finish run path ends input_schema"),
    Members("channels.delta:DeltaChannel", "replay_writes snapshot_frequency", since="1.2.0"),
    # Read or assigned
    Members(_LOOP, "channels config durability input is_nested status step stop stream"),
    Members(_LOOP, "tasks updated_channels checkpoint checkpoint_config checkpoint_id_saved"),
    Members(_LOOP, "checkpoint_metadata checkpoint_ns checkpoint_pending_writes checkpointer"),
    Members(_LOOP, "checkpointer_get_next_version"),
    Members(_LOOP, "is_replaying", since="1.1.0"),
    Members(_LOOP, "_has_persisted_parent _initial_checkpoint_config", since="1.2.0"),
    Members(_LOOP, "_addressed_checkpoint_superseded", since="1.2.13"),
    Members(_LOOP, "_delta_channels_forced_snapshot", since="1.2.13"),
    Members(_LOOP, "_loaded_latest", since="1.2.15"),
    Members(_LOOP, "_addressed", since="1.2.16"),
    Members("_internal._scratchpad:PregelScratchpad", "resume get_null_resume subgraph_counter"),
    Members("_internal._scratchpad:PregelScratchpad", "interrupt_counter"),
    Members("_internal._queue:SyncQueue", "_queue"),
    Members("_internal._runnable:RunnableCallable", "func afunc kwargs"),
    Members("pregel._read:PregelNode", "bound flat_writers node subgraphs triggers writers"),
    Members("pregel._write:ChannelWrite", "writes"),
    Members("types:PregelExecutableTask", "cache_key config input path proc retry_policy writes"),
    # In packages that have releases of their own
    Members("prebuilt.tool_node:ToolNode", "_wrap_tool_call", "1.0.2", "langgraph-prebuilt"),
    Members("checkpoint.sqlite:SqliteSaver", "conn is_setup", "2.0.0", _SQLITE),
    Members("checkpoint.sqlite:SqliteSaver", "_has_task_path", "3.2.0", _SQLITE),
    Members("checkpoint.postgres:PostgresSaver", "_cursor", "2.0.0", _POSTGRES),
    Members("store.postgres:PostgresStore", "_cursor _get_filter_condition", "2.0.2", _POSTGRES),
)


def check() -> None:
    """Raise `EngineError` unless each member is there. The other packages count once imported."""
    for path, names, since, package in MEMBERS:
        in_use = package == "langgraph" or f"langgraph.{path.partition(':')[0]}" in sys.modules
        if not in_use or _is_before(since, package):
            continue
        owner = _find(path)
        for name in names.split():
            if not has_member(owner, name):
                raise _unsupported(f"has no {owner.__name__}.{name}, which graphdbg needs")


def has_member(owner: Any, name: str) -> bool:
    """Whether a module or class defines the name, declares it, or uses it in `__init__`."""
    return hasattr(owner, name) or any(
        name in inspect.get_annotations(base)
        or (
            inspect.isfunction(init := vars(base).get("__init__"))
            and name in init.__code__.co_names
        )
        for base in getattr(owner, "__mro__", ())
    )


def save_deltas_whole(loop: Any, names: set[str]) -> None:
    """Make the loop's next checkpoint hold the values of these delta channels."""
    if _is_before("1.2.13"):
        due = {name: (loop.channels[name].snapshot_frequency, 0) for name in names}
        loop.checkpoint_metadata = {"counters_since_delta_snapshot": due}
    else:
        loop._delta_channels_forced_snapshot = names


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
