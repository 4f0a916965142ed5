"""The loading of a seed into a new loop, in place of what its checkpointer held."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from graphdbg.core.engines.langgraph import private_api
from graphdbg.core.engines.langgraph.channels import ChannelMap, ChannelPlan
from graphdbg.core.tap import Seed, Snapshot
from graphdbg.core.topology import START


def plant(loop: Any, seed: Seed) -> ChannelPlan:
    """Leave the loop as if its checkpointer had held the snapshot, and save that as its latest."""
    channel_map: ChannelMap = loop.channel_map
    snapshot = seed.snapshot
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
    if passed := loop.call.passed.get(snapshot.step):
        return tuple(passed.ran)
    if loop.checkpointer is None:
        return ()
    planned = {task.node for task in snapshot.tasks}
    return [edge.source for edge in loop.call.graph.topology.edges if edge.target in planned]
