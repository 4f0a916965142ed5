"""The loading of a seed into a new loop, in place of what its checkpointer held."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from langgraph.channels import UntrackedValue

from graphdbg.core.engines.langgraph import private_api
from graphdbg.core.engines.langgraph.channels import ChannelMap, ChannelPlan
from graphdbg.core.tap import Seed, Snapshot
from graphdbg.core.topology import START
from graphdbg.core.values.capture import capture
from graphdbg.core.values.tree import same


def plant(loop: Any, seed: Seed) -> ChannelPlan:
    """Leave the loop as if its checkpointer had held the snapshot, and save that as its latest."""
    channel_map: ChannelMap = loop.channel_map
    snapshot = seed.snapshot
    if seed.was_paused or not seed.resumes:
        snapshot = _as_saved(loop, snapshot)
    steps = loop.call.ran.items()
    loop.call.ran = {step: ran for step, ran in steps if seed.resumes and step <= snapshot.step}
    position, filled = channel_map.load(snapshot, loop.channels)
    earlier = loop.checkpointer_get_next_version(
        max(loop.checkpoint["channel_versions"].values(), default=None), None
    )
    version = loop.checkpointer_get_next_version(earlier, None)
    # `update_state` acts as the node that saw the newest version.
    ran = {name: {private_api.BRANCH + name: earlier} for name in last_to_run(loop, snapshot)}
    previous = loop.channels.get(private_api.PREVIOUS)
    loop.checkpoint = {
        **loop.checkpoint,
        # Without a checkpointer, this is the one value that is ever read from here.
        "channel_values": {private_api.PREVIOUS: previous.get()}
        if private_api.PREVIOUS in filled
        else {},
        "channel_versions": dict.fromkeys([START, *filled], version),
        "versions_seen": ran,
    }
    loop.checkpoint_pending_writes = []
    loop.checkpoint_metadata = {}
    loop.updated_channels = None
    loop.step = snapshot.step - channel_map.step_offset
    _save(loop, filled)

    limit = loop.config["recursion_limit"]
    if not seed.resumes:
        loop.stop = loop.step + limit + 1
    elif snapshot.last_step is None:
        loop.stop = snapshot.step + limit
    else:
        loop.stop = snapshot.last_step - channel_map.step_offset
    return position


def _as_saved(loop: Any, snapshot: Snapshot) -> Snapshot:
    tasks = [task._replace(arg=read_back(loop, task.arg)) for task in snapshot.tasks]
    return snapshot._replace(values=dict(saved(loop, snapshot.values.items())), tasks=tasks)


def saved(loop: Any, fields: Iterable[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """Values or writes as a new call would get them from the checkpointer, if there is one."""
    specs = loop.channel_map.specs
    return [
        (name, read_back(loop, value))
        for name, value in fields
        if not (loop.checkpointer and isinstance(specs.get(name), UntrackedValue))
    ]


def read_back(loop: Any, value: Any) -> Any:
    if value is None or not loop.checkpointer:
        return value
    serde = loop.checkpointer.serde
    try:
        loaded = serde.loads_typed(serde.dumps_typed(value))
    except Exception:
        return value  # Saving it will fail in the checkpointer's own words.
    # The recorder watches the seed's own objects for changes in place.
    return value if same(capture(value).value, capture(loaded).value) else loaded


def _save(loop: Any, filled: set[str]) -> None:
    # A delta channel is rebuilt from its ancestors' writes, which did not lead to this value.
    deltas = {name for name in filled if isinstance(loop.channels[name], private_api.DeltaChannel)}
    private_api.save_deltas_whole(loop, deltas)
    durability, loop.durability = loop.durability, "sync"
    loop._put_checkpoint({"source": "update"})
    loop.durability = durability
    loop.checkpoint_id_saved = loop.checkpoint["id"]
    loop._initial_checkpoint_config = loop.checkpoint_config
    loop._has_persisted_parent = loop._loaded_latest = True
    # A checkpoint id in the call's config no longer says where it starts.
    loop.is_replaying = loop._addressed = loop._addressed_checkpoint_superseded = False


def last_to_run(loop: Any, snapshot: Snapshot) -> Sequence[str]:
    if snapshot.step in loop.call.ran:
        return tuple(loop.call.ran[snapshot.step])
    if loop.checkpointer is None:
        return ()
    planned = {task.node for task in snapshot.tasks}
    return [edge.source for edge in loop.call.graph.topology.edges if edge.target in planned]
