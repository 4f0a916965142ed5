import asyncio
import threading
from concurrent.futures import Future

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphRecursionError
from langgraph.func import entrypoint, task
from langgraph.graph import START
from langgraph.types import Command, interrupt

from graphdbg.core.engines.interface import EngineError
from graphdbg.core.tap import RETURN, Outcome, Restart, Seed, Snapshot, Target
from langgraph_engine import graphs
from langgraph_engine.graphs import asks, line, says, side_by_side, thread

pytestmark = pytest.mark.usefixtures("quiet")

savers = pytest.mark.parametrize("saver", [lambda: None, InMemorySaver], ids=["bare", "saved"])


def edited(snapshot, **values):
    return snapshot._replace(values={**snapshot.values, **values})


def back_to(index, **values):
    return lambda tap, *_: tap.restart(edited(tap.snapshots[index], **values))


def in_task(node):
    return lambda tap, task, *_: task is not None and tap.plan[task] == node


def is_root(tap, *_):
    return not tap.call.nested


def is_nested(tap, *_):
    return tap.call.nested


@savers
@pytest.mark.parametrize("shape", [graphs.counter, graphs.tangle, *graphs.SHAPES[3:]])
def test_a_restart_from_any_snapshot_ends_as_the_plain_run(watcher, invoke, shape, saver):
    with watcher.away():
        plain = shape().compile(saver())
        expected = invoke(plain, {"log": []}, thread())
    assert invoke(shape().compile(saver()), {"log": []}, thread()) == expected
    original = watcher.root.snapshots
    for index in range(len(original)):
        graph = shape().compile(saver())
        watcher.once("ended", back_to(index))
        assert invoke(graph, {"log": []}, thread()) == expected
        assert watcher.root.snapshots[len(original) :] == original[index:]
        if graph.checkpointer:
            assert graph.get_state(thread()).values["log"] == expected["log"]


@savers
def test_a_subgraph_restarts_alone_at_any_depth(watcher, invoke, saver):
    with watcher.away():
        expected = invoke(graphs.nested().compile(saver()), {"log": []}, thread())

    def restart_each_call_once(tap):
        index = 1 + len(watcher.taps) % 2
        if tap.call.nested:
            watcher.once("ended", back_to(index), lambda at, *_: at is tap)

    watcher.prepare = restart_each_call_once
    assert invoke(graphs.nested().compile(saver()), {"log": []}, thread()) == expected
    assert not watcher.rules
    assert watcher.root.names.count("task_started") == 3


REPORTS = ["began", "planned", "task_started", "routing", "routed", "task_finished", "merged"]


@pytest.mark.parametrize("report", [*REPORTS, "committed", "ended"])
@pytest.mark.parametrize("whose", ["own", "root"])
def test_a_restart_unwinds_from_every_report(watcher, invoke, report, whose):
    graph = side_by_side(inner=graphs.tangle().compile(), beside=says("beside"))
    graph = graph.compile(InMemorySaver())
    with watcher.away():
        expected = invoke(graph, {"log": []}, thread("plain"))
    watcher.once(report, lambda t, *_: back_to(0)(t if whose == "own" else watcher.root), is_nested)
    assert invoke(graph, {"log": []}, thread()) == expected
    assert not watcher.rules
    assert watcher.root.all("ended") == [("finished", None)]


def test_a_restart_without_a_tap_leaves_every_call(watcher, invoke):
    def quit_(*_):
        raise Restart(None)

    watcher.once("task_started", quit_, in_task("work"))
    with pytest.raises(Restart):
        invoke(graphs.nested().compile(), {"log": []})
    assert not any("ended" in tap.names for tap in watcher.taps)


def test_a_node_cannot_swallow_a_restart(watcher, invoke):
    inner = line(a=says("a")).compile()

    def guarded(state):
        try:
            return inner.invoke({})
        except BaseException:
            return {"log": ["caught"]}

    watcher.once("planned", lambda *_: back_to(0, n=1)(watcher.root), is_nested)
    assert invoke(line(guarded=guarded).compile(), {"log": []}) == {"log": ["a"], "n": 1}


def test_a_restart_is_no_error_for_a_handler(watcher, invoke):
    graphs.newer("errors", "NodeError")
    handled = []
    builder = side_by_side(b=says("b"))
    builder.add_node("a", says("a"), error_handler=handled.append).add_edge(START, "a")
    watcher.once("task_finished", back_to(0), in_task("a"))
    assert invoke(builder.compile(), {"log": []}) == {"log": ["a", "b"]}
    assert handled == []


def test_a_restart_frees_a_task_that_waits_for_its_turn(watcher, invoke):
    never = Future()

    def restart(tap, *_):
        tap.turns.clear()
        back_to(0)(tap)

    watcher.prepare = lambda tap: tap.turns.update(a=never)
    watcher.once("task_finished", restart)
    assert invoke(side_by_side(a=says("a"), b=says("b")).compile(), {}) == {"log": ["a", "b"]}
    assert not never.cancelled()


def test_a_restart_without_a_seed_starts_from_what_the_thread_held(watcher, invoke):
    graph = line(a=says("a")).compile(InMemorySaver())
    watcher.once("ended", lambda tap, *_: tap.restart())
    assert invoke(graph, {"log": [1]}, thread()) == {"log": [1, "a"]}
    watcher.once("ended", lambda tap, *_: tap.restart())
    assert invoke(graph, {"log": [2]}, thread()) == {"log": [1, "a", 2, "a"]}


def test_an_edit_replaces_a_reduced_value_and_the_next_turn_sees_it(watcher, invoke):
    graph = line(a=says("a"), b=says("b")).compile(InMemorySaver())
    watcher.once("committed", back_to(-1, log=["edited"]))
    assert invoke(graph, {"log": []}, thread()) == {"log": ["edited", "b"]}
    assert invoke(graph, {"log": [2]}, thread()) == {"log": ["edited", "b", 2, "a", "b"]}


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_an_edited_delta_channel_is_read_back(watcher, invoke, durability):
    graph = line(graphs.delta_state(), a=says("a"), b=says("b")).compile(InMemorySaver())
    watcher.once("committed", back_to(-1, log=["edited"]))
    invoke(graph, {"log": [1]}, thread(), durability=durability)
    assert graph.get_state(thread()).values == {"log": ["edited", "b"]}


def test_an_empty_plan_returns_the_seeded_values(watcher, invoke):
    seed = Seed(Snapshot(4, {"log": ["old"], "n": True}, [], {}, [], None))
    watcher.prepare = lambda tap: setattr(tap, "next_seed", seed)
    assert invoke(graphs.counter().compile(), {"n": 0}) == {"log": ["old"], "n": True}
    assert watcher.root.names == ["ended"]


def test_an_edit_to_an_equal_value_of_another_type_is_returned(watcher, invoke):
    watcher.once("ended", back_to(-1, n=True))
    assert invoke(line(a=lambda s: {"n": 1}, b=lambda s: None).compile(), {})["n"] is True


def test_a_plan_with_an_unknown_node_is_refused(watcher):
    watcher.once("began", lambda tap, s, _: tap.restart(s._replace(tasks=[Target("gone")])))
    with pytest.raises(EngineError, match="`gone`"):
        graphs.counter().compile().invoke({})


@pytest.mark.parametrize("report", ["planned", "task_started", "committed", "ended"])
def test_a_streaming_caller_sees_a_restart_in_place_as_a_plain_run(watcher, report):
    graph = graphs.counter().compile()
    modes = ["values", "updates"]

    async def chunks():
        return [chunk async for chunk in graph.astream({"n": 0}, stream_mode=modes)]

    with watcher.away():
        expected = list(graph.stream({"n": 0}, stream_mode=modes))
    for read in (
        lambda: list(graph.stream({"n": 0}, stream_mode=modes)),
        lambda: asyncio.run(chunks()),
    ):
        watcher.once(report, back_to(-1), lambda tap, *_: len(tap.snapshots) > 1)
        assert read() == expected
        assert not watcher.rules


def test_the_recursion_allowance_is_kept_or_renewed(watcher, invoke):
    graph, config = graphs.counter().compile(), {"recursion_limit": 3}
    watcher.once("committed", back_to(-1))
    with pytest.raises(GraphRecursionError):
        invoke(graph, {"n": -1}, config)
    assert watcher.root.snapshots[-1].step == 3
    watcher.once("ended", lambda tap, *_: tap.restart(tap.snapshots[-1]._replace(last_step=None)))
    assert invoke(graph, {"n": -1}, config)["n"] == 3


@savers
def test_an_interrupt_is_answered_and_its_finished_sibling_is_recalled(watcher, invoke, saver):
    ran = []
    builder = side_by_side(ask=asks("name?"), other=lambda state: ran.append(1))
    builder.add_node("next", says("next")).add_node("fixed", says("fixed"))
    builder.add_node("sent", lambda arg: {"log": [arg]}).add_node("joined", says("joined"))
    builder.add_edge("other", "fixed").add_edge(["other", "ask"], "joined")

    def answer(tap, *_):
        tap.given["ask"] = ["Ada"]
        targets = [Target("next"), Target("sent", True, "arg"), Target("__end__"), Target("typo")]
        tap.outcomes["other"] = Outcome([("n", 5)], targets)
        back_to(-1)(tap)

    watcher.once("ended", answer)
    result = invoke(builder.compile(saver()), {"log": []}, thread())
    assert result == {"log": ["Ada", "fixed", "joined", "next", "arg"], "n": 5}
    assert ran == [1]


def test_the_script_answers_a_question_after_one_that_the_debugger_answered(watcher, invoke):
    graph = line(ask=lambda s: {"log": [interrupt(1), interrupt(2)]}).compile(InMemorySaver())

    def answer(tap, *_):
        tap.given["ask"] = ["first"]
        back_to(-1)(tap)

    watcher.once("ended", answer)
    (question,) = invoke(graph, {"log": []}, thread())["__interrupt__"]
    assert question.value == 2
    assert watcher.root.all("task_interrupted")[-1] == (0, [(question.id, 2)], ["first"])
    assert invoke(graph, Command(resume="second"), thread()) == {"log": ["first", "second"]}


def test_a_restarted_subgraph_keeps_its_namespace_for_the_scripts_resume(watcher, invoke):
    inner = line(a=says("a"), ask=asks("?")).compile()
    graph = line(call=lambda state: inner.invoke({"log": []})).compile(InMemorySaver())
    watcher.once("committed", back_to(-1, log=["edited"]), is_nested)
    invoke(graph, {"log": []}, thread())
    assert invoke(graph, Command(resume="yes"), thread()) == {"log": ["edited", "yes"]}


def test_a_remembering_subgraph_starts_from_the_memory_in_its_seed(watcher, invoke):
    inner = line(a=says("a")).compile(checkpointer=True)

    def call(state):
        return {"n": len(inner.invoke({"log": []})["log"])}

    graph = line(call=call).compile(InMemorySaver())
    assert invoke(graph, {"n": 0}, thread())["n"] == 1
    assert invoke(graph, {"n": 0}, thread())["n"] == 2
    memory = Seed(Snapshot(1, {"log": [*"xyz"]}, [], {}, [], None), resumes=False)
    watcher.prepare = lambda tap: setattr(tap, "next_seed", memory if tap.call.remembers else None)
    assert invoke(graph, {"n": 0}, thread())["n"] == 4


@savers
def test_a_seed_can_be_the_thread_so_far(watcher, invoke, saver):
    so_far = Snapshot(5, {"log": ["old"]}, [Target("b")], {}, [], 5)
    watcher.prepare = lambda tap: setattr(tap, "next_seed", Seed(so_far, resumes=False))
    graph = line(a=says("a"), b=says("b")).compile(saver())
    assert invoke(graph, {"log": ["new"]}, thread()) == {"log": ["old", "new", "a", "b"]}
    assert [(s.step, resumed) for s, resumed in watcher.root.all("began")] == [(7, False)]


def test_static_interrupts_are_held_or_passed_as_the_seed_says(watcher, invoke):
    builder = line(a=says("a"), b=says("b"), c=says("c"))
    before = builder.compile(InMemorySaver(), interrupt_before=["c"])
    watcher.once("ended", back_to(-1, n=1))
    assert invoke(before, {"log": []}, thread()) == {"log": ["a", "b"], "n": 1}
    before.update_state(thread(), {"log": ["updated"]})
    assert invoke(before, None, thread())["log"] == ["a", "b", "updated", "c"]
    watcher.once("ended", lambda tap, *_: tap.restart(tap.snapshots[-1], approved=True))
    assert invoke(before, {"log": []}, thread("other")) == {"log": ["a", "b", "c"]}

    after = builder.compile(InMemorySaver(), interrupt_after=["a"])
    watcher.once("committed", lambda tap, s, holds: tap.restart(edited(s, n=2), hold=holds))
    assert invoke(after, {"log": []}, thread()) == {"log": ["a"], "n": 2}
    assert watcher.root.all("ended") == [("interrupted", None)]
    assert invoke(after, None, thread()) == {"log": ["a", "b", "c"], "n": 2}


def test_a_seed_wins_over_a_checkpoint_id_in_the_config(watcher, invoke):
    graph = graphs.nested().compile(InMemorySaver())
    expected = invoke(graph, {"log": []}, thread())
    earlier = next(s for s in graph.get_state_history(thread()) if s.next == ("inner",))
    watcher.once("began", back_to(0, n=0), is_root)
    assert invoke(graph, None, earlier.config) == expected
    assert graph.get_state(thread()).values == expected


@savers
def test_an_entrypoint_recalls_its_tasks_and_takes_previous_from_a_seed(watcher, saver):
    ran = []

    @task
    def double(n):
        ran.append(n)
        return 2 * n

    @entrypoint(checkpointer=saver())
    def flow(n, *, previous=None):
        return [double(n).result(), double(n + 1).result(), previous]

    def restart(tap, *_):
        tap.outcomes[tap.spawns[1]] = Outcome([(RETURN, "recalled")], [])
        back_to(0, previous="seeded")(tap)

    watcher.once("task_started", restart, lambda tap, task, _: task == 2)
    assert flow.invoke(1, thread()) == ["recalled", 4, "seeded"]
    assert ran == [1, 2]
    finished = watcher.root.snapshots[-1]
    watcher.prepare = lambda tap: setattr(tap, "next_seed", Seed(finished))
    assert flow.invoke(9, thread()) == ["recalled", 4, "seeded"]
    watcher.prepare = lambda tap: setattr(tap, "next_seed", Seed(finished, resumes=False))
    assert flow.invoke(5, thread("other")) == [10, 12, ["recalled", 4, "seeded"]]


@pytest.mark.parametrize("report", ["spawned", "task_started", "task_finished"])
def test_a_restart_unwinds_async_task_calls(watcher, report):
    @task
    async def double(n):
        await asyncio.sleep(0)
        return 2 * n

    @entrypoint()
    async def flow(n):
        return [await future for future in [double(n + k) for k in range(4)]]

    watcher.once(report, back_to(0, input=10), lambda tap, *_: len(tap.plan) > 2)
    assert asyncio.run(flow.ainvoke(1)) == [20, 22, 24, 26]


def test_a_restart_cancels_an_async_sibling_that_would_wait_for_ever(watcher):
    waiting = threading.Event()

    async def stuck(state):
        if "n" not in state:
            waiting.set()
            await asyncio.Event().wait()

    graph = side_by_side(stuck=stuck, quick=lambda state: {"log": [waiting.wait(5)]}).compile()
    watcher.once("task_finished", back_to(0, n=1))
    assert asyncio.run(graph.ainvoke({"log": []})) == {"log": [True], "n": 1}


def test_a_restarted_subgraph_repeats_no_values_in_its_parents_stream(watcher):
    graph = line(inner=graphs.counter().compile()).compile()

    def values():
        return [chunk for _, chunk in graph.stream({}, stream_mode="values", subgraphs=True)]

    expected = values()
    watcher.once("committed", back_to(-1), is_nested)
    assert values() == expected
