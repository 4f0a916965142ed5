"""The native engine: what a tap is told, and what it can change."""

import asyncio
import contextvars
import functools
import threading
from concurrent.futures import Future

import pytest
from langchain_core.language_models import GenericFakeChatModel

from graphdbg.core import END, Command, SqliteSaver
from graphdbg.core import dropin as api
from graphdbg.core.clock import Clock
from graphdbg.core.engines.interface import EngineError
from graphdbg.core.engines.native.engine import NativeEngine
from graphdbg.core.tap import (
    UNSET,
    Call,
    Controller,
    Listener,
    Outcome,
    Restart,
    Seed,
    Snapshot,
    Tap,
    Target,
)
from graphdbg.core.topology import Edge
from runtime.programs import stored
from runtime.programs.observe import Calls, ask, bump, node, saved, thread, wire

both_ways = pytest.mark.parametrize(
    "call",
    [lambda g, *a: g.invoke(*a), lambda g, *a: asyncio.run(g.ainvoke(*a))],
    ids=["sync", "async"],
)


class Log(Controller):
    """Notes every report and question. Keyword arguments answer for the methods of those names."""

    streams = True

    def __init__(self, skips_cache=False, **behaviour):
        self.skips_cache, self.behaviour, self.heard = skips_cache, behaviour, []
        self.clock, self.joined = Clock(), Tap([self], self)
        reports = [name for name in vars(Listener) if not name.startswith("_")]
        for name in *reports, "seed", "recall", "turn", "answers", "amend_writes":
            setattr(self, name, functools.partial(self._hear, name))

    def _hear(self, name, *arguments):
        self.heard.append((name, *arguments))
        return self.behaviour.get(name, lambda *_: None)(*arguments)

    def all(self, name):
        return [entry[1:] for entry in self.heard if entry[0] == name]


@pytest.fixture
def engine():
    engine = NativeEngine()
    yield engine
    engine.detach()


def watch(engine, **behaviour):
    """Tap the root calls."""
    tap = Log(**behaviour)
    engine.attach(lambda graph, call: None if call.nested else tap.joined)
    return tap


def at(step, values, *tasks):
    return Snapshot(step, values, [Target(name) for name in tasks], {}, (), None)


@both_ways
def test_reports_come_in_order(engine, call):
    tap = watch(engine)
    builder = wire(api, "a", a=lambda s: {"n": 1, "stray": 2}).set_conditional_entry_point(
        lambda s: "a"
    )
    call(builder.add_conditional_edges("a", lambda s: END).compile(), {})
    assert " ".join(entry[0] for entry in tap.heard) == (
        "seed routing routed began planned recall turn answers task_started routing routed "
        "task_finished amend_writes merged committed ended"
    )
    assert tap.all("routed") == [
        (None, "condition", "a", [Target("a")]),
        (0, "condition", END, [Target(END)]),
    ]
    assert tap.all("task_finished")[0][1].dropped == ["stray"]
    assert tap.all("merged") == [((0,), "n", UNSET, 1, 1)]


def test_merges_are_grouped_by_field(engine):
    tap = watch(engine)
    nodes = {"a": lambda s: {"log": ["a"], "n": 1}}
    wire(api, "START>a START>b START>c", **nodes).compile().invoke({})
    assert [(tasks, field, new) for tasks, field, _, _, new in tap.all("merged")] == [
        ((0,), "log", ["a"]),
        ((1,), "log", ["a", "b"]),
        ((2,), "log", ["a", "b", "c"]),
        ((0,), "n", 1),
    ]


@both_ways
def test_a_restart_from_a_task_keeps_its_sibling_and_moves_the_thread(engine, call):
    calls, seeds, kept, sibling_done = Calls(), [None], {}, Future()

    def task_started(task, input):
        if task == 1 and len(seeds) == 1:
            seeds.append(Seed(at(0, {"n": 10}, "a", "b")))
            raise Restart(tap)

    def task_finished(task, result):
        if not kept:
            kept[task] = Outcome(result.writes, [])
            sibling_done.set_result(None)

    tap = watch(
        engine,
        seed=lambda: seeds[-1],
        turn=lambda task: sibling_done if task == 1 else None,
        recall=kept.get,
        task_started=task_started,
        task_finished=task_finished,
    )
    graph = saved(api, wire(api, "START>a START>b", a=calls.node("a"), b=bump))
    assert call(graph, {"n": 0}, thread()) == {"log": ["a"], "n": 11}
    assert graph.get_state(thread()).values == {"log": ["a"], "n": 11}
    assert (calls.counts(), tap.all("ended")) == ({"a": 1}, [("finished", None)])


@both_ways
def test_a_restart_unwinds_through_a_subgraph(engine, call):
    seeds = [None]

    def planned():
        seeds.append(Seed(at(1, {"n": 5})))
        raise Restart(outer)

    outer, inner = Log(seed=lambda: seeds[-1]), Log(planned=planned)
    engine.attach(lambda graph, call: (inner if call.nested else outer).joined)
    child = wire(api, "START>x").compile()
    assert call(wire(api, "START>child", child=child).compile(), {}) == {"log": [], "n": 5}
    assert (inner.all("ended"), outer.all("task_failed")) == ([], [])


def test_a_nested_call_can_be_seeded_and_inherits_the_tasks_context(engine):
    variable, seen = contextvars.ContextVar("task", default=None), []
    outer = Log(task_started=lambda task, input: variable.set("child"))
    inner = Log(seed=lambda: seen.append(variable.get()) or Seed(at(1, {"n": 7}, "y")))
    engine.attach(lambda graph, call: (inner if call.nested else outer).joined)
    child = wire(api, "START>x>y", y=bump).compile()
    assert wire(api, "START>child", child=child).compile().invoke({}) == {"log": [], "n": 8}
    assert (seen, variable.get()) == (["child"], None)


def test_answers_need_no_checkpointer(engine):
    watch(engine, seed=lambda: Seed(at(0, {}, "a")), answers=lambda task: ["yes"])
    assert wire(api, "START>a", a=ask(api, "q")).compile().invoke({}) == {"log": ["q=yes"]}


def test_a_seed_holds_or_passes_a_static_interrupt(engine):
    graph = wire(api, "START>a>b").compile(interrupt_before=["b"])
    endings = []
    for options in {}, {"approved": True}, {"approved": True, "hold": True}:
        tap = watch(engine, seed=lambda options=options: Seed(at(1, {}, "b"), **options))
        graph.invoke({})
        endings += tap.all("ended")
    assert endings == [("interrupted", None), ("finished", None), ("interrupted", None)]


def test_a_seed_that_does_not_resume_takes_the_input(engine):
    watch(engine, seed=lambda: Seed(at(3, {"log": ["old"]}), resumes=False))
    assert wire(api, "START>a").compile().invoke({"log": ["in"]}) == {"log": ["old", "in", "a"]}


def test_running_siblings_are_reported_before_the_end(engine):
    started, failed = threading.Event(), threading.Event()
    tap = watch(engine, task_failed=lambda *_: failed.set())
    graph = wire(
        api,
        "START>a START>b",
        a=lambda s: started.wait(20) / 0,
        b=lambda s: started.set() or {"n": failed.wait(20)},
    )
    with pytest.raises(ZeroDivisionError):
        graph.compile().invoke({})
    assert [entry[0] for entry in tap.heard[-4:]] == [
        "task_failed",
        "task_finished",
        "amend_writes",
        "ended",
    ]


def test_what_findings_need_is_reported(engine):
    def careless(state):
        try:
            api.interrupt("swallowed?")
        except Exception:
            return {"log": [threading.Lock()] if state.get("n") else []}

    tap = watch(engine)
    graph = saved(api, wire(api, "START>a>b", a=careless))
    assert graph.invoke({}, thread()) == {"log": ["b"]}
    assert tap.all("task_finished")[0][1].swallowed == ["swallowed?"]
    with pytest.raises(TypeError, match=r"`a` wrote <lock> at `log\[0\]`"):
        graph.invoke({"n": 1}, thread())


def test_writes_can_be_replaced_and_a_closed_stream_is_abandoned(engine):
    tap = watch(engine, amend_writes=lambda task, writes: [("n", 9)])
    stream = wire(api, "START>a>b").compile().stream({})
    assert next(stream) == {"a": {"n": 9}}
    stream.close()
    assert tap.all("ended") == [("abandoned", None)]


def test_tokens_reach_the_tap_and_events_are_still_streamed(engine):
    model, tap = GenericFakeChatModel(messages=iter(["one two"])), watch(engine)
    graph = wire(api, "START>a", a=lambda s: {"note": model.invoke("hi").content}).compile()
    events = [type(event).__name__ for event in graph.stream({}, stream_mode="events")]
    assert [text for text, _ in tap.all("token")] == ["one", " ", "two"]
    assert events.count("Streamed") == 3


def test_the_programs_database_is_read_and_never_written(engine, tmp_path):
    path = tmp_path / "threads.sqlite"
    with SqliteSaver.from_conn_string(path) as saver:
        stored.pause(stored.build(saver))
    before, tap = path.read_bytes(), watch(engine)
    with SqliteSaver.from_conn_string(path) as saver:
        graph = stored.build(saver)
        assert graph.invoke(Command(resume="large"), stored.THREAD)["verdict"] == "red large"
        graph.update_state(stored.THREAD, {"verdict": "edited"})
        assert graph.get_state(stored.THREAD).values["verdict"] == "edited"
        saver.delete_thread("order-1")
    assert path.read_bytes() == before
    assert tap.all("began")[0][1] is True
    assert [result.reused for _, result in tap.all("task_finished")[:2]] == [True, False]


@pytest.mark.slow
@both_ways
def test_a_timeout_does_not_count_a_stop(engine, call):
    def stopped_in(state):
        tap.clock.stop()
        threading.Event().wait(2.2)
        tap.clock.start()
        return {"n": 1}

    tap = watch(engine)
    assert call(wire(api, "START>a", a=node(stopped_in, timeout=2)).compile(), {})["n"] == 1


def test_a_call_without_a_tap_saves_as_usual(engine):
    engine.attach(lambda graph, call: None)
    graph = saved(api, wire(api, "START>a"))
    graph.invoke({}, thread())
    engine.detach()
    assert graph.get_state(thread()).values == {"log": ["a"]}


def test_a_controller_can_have_the_cache_skipped(engine):
    counter = iter(range(9))
    counts = node(lambda state: {"n": next(counter)}, cache_policy=api.CachePolicy())
    graph = wire(api, "START>a", a=counts).compile(cache=api.InMemoryCache())
    assert [graph.invoke({})["n"] for _ in range(2)] == [0, 0]
    watch(engine, skips_cache=True)
    assert [graph.invoke({})["n"] for _ in range(2)] == [1, 2]


def test_stored_threads(engine, tmp_path):
    path = tmp_path / "threads.sqlite"
    with SqliteSaver.from_conn_string(path) as saver:
        stored.pause(stored.build(saver))
    graph = engine.adopt(stored.build(None))
    assert graph.stored_threads(str(path)) == ["order-1"]
    first, second = graph.stored_history(str(path), "order-1")
    assert (first.source, first.parent, second.source, second.parent) == (
        "input",
        None,
        "step",
        first.id,
    )
    assert second.snapshot[2:5] == (
        [Target("check"), Target("label")],
        {"pick+check:pack": ["pick"]},
        ["ship"],
    )
    check, label = second.tasks
    assert label.outcome == Outcome([("log", ["label"])], [])
    [(inner, [paused])] = check.calls
    assert (inner, paused.tasks[0].answers) == (graph.subgraph("check"), ["red"])
    assert list(tmp_path.iterdir()) == [path]
    with pytest.raises(EngineError, match="no file"):
        graph.stored_threads(str(tmp_path / "absent"))


def test_a_graph_is_described_reduced_and_routed_outside_a_run(engine):
    async def choose(state, config):
        return state["n"] > config["configurable"]["bar"]

    child = wire(api, "START>x").compile()
    builder = wire(api, "START>a b", a=lambda s: child.invoke(s))
    builder.add_conditional_edges("a", choose, {True: "b", False: END, "a": "a"})
    graph = engine.adopt(builder)
    assert graph is engine.adopt(builder) is engine.adopt(graph.compiled)
    assert graph.topology.edges[1:] == (
        Edge("a", "b", "route", "True"),
        Edge("a", END, "route", "False"),
        Edge("a", "a", "route"),
    )
    assert (graph.subgraph("a").compiled, graph.is_async) == (child, True)
    assert graph.reduce("log", UNSET, [1]) == [1]
    call = Call(config={"configurable": {"bar": 1}})
    assert graph.route("a", "choose", {"n": 2}, 1, call) == (True, [Target("b")])


def test_a_thread_and_a_store_are_supplied(engine):
    builder = wire(api, "START>a", a=lambda s, store: store.put(("a",), "k", {}) or bump(s))
    graph = engine.adopt(saved(api, builder))
    assert [graph.invoke(Call({}))["n"], asyncio.run(graph.ainvoke(Call({})))["n"]] == [1, 2]
