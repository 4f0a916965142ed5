"""The runs that the user starts with an input: the first, and those on new threads."""

from __future__ import annotations

import uuid
from typing import Any

from graphdbg.core.debuggee.host import Host, with_settings
from graphdbg.core.debuggee.seed import revive
from graphdbg.core.engines.interface import Graph
from graphdbg.core.errors import Refused
from graphdbg.core.protocol import Goal, RunSettings
from graphdbg.core.recording.position import call_state
from graphdbg.core.recording.reader import Cursor
from graphdbg.core.tap import Call


def start(host: Host, given: Any, goal: Goal, convert: bool, settings: RunSettings) -> None:
    """Make the recording's first run."""
    graph, call = _prepared(host, *host.registry.loaded[0], settings)
    host.call(graph, call._replace(input=_typed(graph, given) if convert else given), goal, 0)


def start_thread(host: Host, at: Cursor, given: Any, goal: Goal, settings: RunSettings) -> Cursor:
    """Run the cursor's graph on a new thread, after all that is on the cursor's branch.

    With None for `given`, it gets the input that began the cursor's thread.
    """
    recording = host.recording
    first = run = recording.moment(at.moment).run
    graph, call = host.registry.root(recording, run)
    own = (settings.config or {}).get("configurable", {})
    thread = str(own.get("thread_id") or uuid.uuid4())
    graph, call = _prepared(host, graph, call._replace(resume=None, thread=None), settings, thread)
    if given is not None:
        given = _typed(graph, given)
    else:
        while earlier := recording.frame(first).follows:
            first = earlier
        if (given := revive(recording.frame(first).input, "the input")) is None:
            raise Refused("This thread's first input is not known. Give one, as in `new {...}`.")
    tip = recording.tip(at.branch)
    assert tip
    end = Cursor(tip.id, at.branch)
    has_script = at.branch == host.script.branch and (
        host.script.calls or host.script_state.is_server
    )
    if has_script or call_state(recording, tip.run, end).progress.ended is None:
        end = end._replace(branch=host.log.recorder.fork(end, "new"))
    host.call(graph, call._replace(input=given), goal, end.branch, like=run)
    return end


def _prepared(
    host: Host, graph: Graph, call: Call, settings: RunSettings, thread: str | None = None
) -> tuple[Graph, Call]:
    if not isinstance((settings.config or {}).get("configurable", {}), dict):
        raise Refused('In the config, "configurable" must be an object, such as {"user": "a"}.')
    if settings.context == {} and call.context is not None:
        # It asks for the schema's defaults, which must not displace what the program gives.
        settings = settings._replace(context=None)
    call = with_settings(call, settings, thread)
    if thread:
        config = {key: value for key, value in (call.config or {}).items() if key != "run_id"}
        own = config["configurable"].items()
        config["configurable"] = {k: v for k, v in own if not k.startswith("checkpoint_")}
        call = call._replace(config=config)
    return host.registry.prepare(graph, call, settings != RunSettings())


def _typed(graph: Graph, given: Any) -> Any:
    if given == {}:
        return given
    from graphdbg.core.debuggee.editing.inputs import prepare_input

    return prepare_input(graph, given)
