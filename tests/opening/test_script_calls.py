"""graphdbg borrows the script's own call, and makes none that the script would not."""

import asyncio
import signal
import subprocess
import sys
from typing import TypedDict

import pytest

from driving import GRAPHDBG, do, eventually, graphdbg, refusal, run
from graphdbg.cli.api import debug
from graphdbg.core import END, START, StateGraph

ONE_NODE = """
    builder = StateGraph(State).add_node("a", mark("a")).add_edge(START, "a")
"""
TWO_NODES = """
    builder = StateGraph(State).add_sequence([("a", mark("a")), ("b", mark("b"))])
    graph = builder.add_edge(START, "a").compile()
"""


def edit(project, old, new):
    project.file.write_text(project.file.read_text().replace(old, new))


@pytest.mark.slow
def test_input_gets_the_scripts_options_variables_and_thread(project, engine):
    source = """
    import contextvars, sqlite3
    called("top")
    tenant = contextvars.ContextVar("tenant", default="public")
    def look(state):
        return {"log": [tenant.get(), *own.execute("select 'same thread'").fetchone()]}
    builder = StateGraph(State).add_sequence([look, ("pay", mark("pay"))]).add_edge(START, "look")
    if __name__ == "__main__":
        own = sqlite3.connect(":memory:")
        tenant.set("acme")
        graph = builder.compile(InMemorySaver(), interrupt_before=["pay"])
        graph.invoke({"n": 1}, {"configurable": {"thread_id": "1"}})
        called("after")
    """
    debugger = project.debug(source, {"n": 2}, engine)
    for commands in [], ["rewind 0", "rerun"], ["rewind 0", "reload"], ["new"]:
        assert do(debugger, *commands, "continue").status == "interrupted"
        assert debugger.state == {"n": 2, "log": ["acme", "same thread"]}
    assert project.calls == ["top", "top"]


def test_a_fork_runs_in_the_thread_of_a_script_that_is_stopped_in_a_later_call(project):
    source = """
    import sqlite3
    own = sqlite3.connect(":memory:")
    def look(state):
        return {"log": list(own.execute("select 'ok'").fetchone())}
    graph = StateGraph(State).add_node(look).add_edge(START, "look").compile()
    called(graph.invoke({"n": 1})["n"])
    called(graph.invoke({"n": 2})["n"])
    """
    debugger = project.debug(source)
    do(debugger, "break look", "continue", "continue")
    assert debugger.state["n"] == 2
    do(debugger, "rewind 0", "set n = 5", "delete 1", "continue")
    assert debugger.state == {"n": 5, "log": ["ok"]}
    do(debugger, "branch 0", "continue")
    assert project.calls == ["1", "2"]


@pytest.mark.parametrize("given", [None, {"n": 2}], ids=["after-it-closed", "while-it-is-halted"])
def test_calls_are_made_on_the_scripts_event_loop(project, engine, given):
    source = """
    async def main():
        home = asyncio.get_running_loop()
        async def look(state):
            await asyncio.sleep(0)
            return {"log": [str(asyncio.get_running_loop() is home)]}
        await StateGraph(State).add_node(look).add_edge(START, "look").compile().ainvoke({"n": 1})
    if __name__ == "__main__":
        asyncio.run(main())
    """
    debugger = project.debug(source, given, engine)
    do(debugger, "continue", "rewind 0", "rerun", "continue")
    assert debugger.state["log"] == ["True"]


def test_the_calls_of_a_graph_object_share_one_loop_until_it_is_closed():
    class State(TypedDict):
        n: int

    loops = []

    async def look(state):
        loops.append(asyncio.get_running_loop())

    builder = StateGraph(State).add_node(look).add_edge(START, "look").add_edge("look", END)
    with debug(builder, {"n": 1}) as debugger:
        do(debugger, "continue", "rewind 0", "rerun", "continue", "new")
    assert loops == [loops[0]] * 2
    eventually(loops[0].is_closed)


@pytest.mark.parametrize(
    ("rest", "arguments"),
    [
        (
            "if __name__ == '__main__' and '--dry-run' not in sys.argv: graph.invoke({})",
            ["--dry-run"],
        ),
        ("if os.environ.get('REALLY'): graph.invoke({})", []),
        ("def work(): globals()['graph'].invoke({})", ["--help"]),
        ("sys.exit(0)", []),
    ],
)
def test_a_script_that_chose_not_to_call_its_graph_gets_no_call(project, rest, arguments):
    file = project.write(f"{TWO_NODES}    {rest}")
    outcome = graphdbg("run", file, "--engine", "native", "--", *arguments)
    assert (outcome.status, project.calls) == (2, [])
    assert "without calling a graph" in outcome.err


@pytest.mark.slow
def test_a_workers_calls_are_not_repeated_and_check_runs_none(project):
    source = """
    import multiprocessing
    def work():
        builder.compile().invoke({})
    worker = multiprocessing.get_context("fork").Process(target=work)
    worker.start()
    worker.join()
    """
    file = project.write(ONE_NODE + source)
    assert graphdbg("check", file, "--engine", "native").status == 0
    assert project.calls == []
    assert graphdbg("run", file, "--engine", "native").status == 2
    assert project.calls == ["a"]


UNWINDS = """
    try:
        with open(os.path.join(os.path.dirname(__file__), "out.txt"), "w") as out:
            out.write("buffered")
            CALL
    except KeyboardInterrupt:
        called("interrupted")
    finally:
        called("finally")
"""


@pytest.mark.parametrize("call", ["graph.invoke({})", "asyncio.run(graph.ainvoke({}))"])
def test_quitting_unwinds_the_script(project, engine, call):
    debugger = project.debug(TWO_NODES + UNWINDS.replace("CALL", call), engine=engine)
    do(debugger, "next")
    debugger.close()
    assert project.calls == ["a", "interrupted", "finally"]
    assert (project.folder / "out.txt").read_text() == "buffered"


@pytest.mark.slow
def test_quitting_inside_an_async_task_prints_no_traceback(project):
    project.write(TWO_NODES + "\n    asyncio.run(graph.ainvoke({}))")
    outcome = run(project.file, "step")
    assert (outcome.status, outcome.err) == (0, "")


@pytest.mark.slow
def test_ctrl_c_unwinds_a_busy_node(project):
    source = """
    def slow(state):
        called("slow")
        time.sleep(100)
    graph = StateGraph(State).add_node(slow).add_edge(START, "slow").compile()
    """
    file = project.write(source + UNWINDS.replace("CALL", "graph.invoke({})"))
    with subprocess.Popen([*GRAPHDBG, "run", file, "--engine", "native"]) as process:
        eventually(lambda: project.calls)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    assert project.calls == ["slow", "interrupted", "finally"]


@pytest.mark.slow
def test_after_a_reload_the_script_goes_on_only_from_its_first_call(project, engine):
    source = """
    def fail(state):
        raise ValueError
    builder = StateGraph(State).add_sequence([("a", mark("a")), ("b", fail)])
    graph = builder.add_edge(START, "a").compile(InMemorySaver())
    if __name__ == "__main__":
        config = {"configurable": {"thread_id": "1"}}
        called("+".join(graph.invoke({}, config)["log"]))
        called("+".join(graph.get_state(config).values["log"]))
    """
    debugger = project.debug(source, engine=engine)
    assert do(debugger, "continue").status == "failed"
    edit(project, '("b", fail)', '("b", mark("b"))')
    assert do(debugger, "reload").value["script"] == "waits"
    assert do(debugger, "continue").status == "finished"
    assert project.calls == ["a", "b", "a+b", "a+b"]
    assert "The script has ended" in do(debugger, "rewind 1", "reload").text
    do(debugger, "continue")
    assert project.calls[4:] == ["b"]


def test_a_fork_can_be_stepped_once_a_reloaded_script_has_gone_on(project, engine):
    debugger = project.debug(TWO_NODES + "    graph.invoke({})", engine=engine)
    do(debugger, "reload", "continue", "rewind 0", "rerun", "step", "step", "continue")
    assert (debugger.status, project.calls) == ("finished", ["a", "b"] * 2)


@pytest.mark.slow
def test_a_reloaded_script_gets_the_lines_that_it_had_read(project):
    file = project.write(TWO_NODES + "    called(graph.invoke({'log': [input()]})['log'][0])")
    outcome = run(file, "next", "reload", "continue", flags=["--engine", "native"], stdin="typed\n")
    assert outcome.summary["status"] == "finished"
    assert project.calls == ["a", "b", "typed"]


BUILDS = """
    def build(step):
        add = lambda state: {"n": state["n"] + step}
        return StateGraph(State).add_node("add", add).add_edge(START, "add").compile()
"""


@pytest.mark.parametrize(
    "calls",
    [
        "g = build(1); g.invoke({'n': 1})\n    g = build(100)\n    g.invoke({'n': 1})",
        "for step in 1, 100:\n        build(step).invoke({'n': 1})",
        "small, large = build(1), build(100)\n    small.invoke({'n': 1}); large.invoke({'n': 1})",
        """class Bot:
        def __init__(self, step):
            add = lambda state: {"n": state["n"] + step}
            self.graph = StateGraph(State).add_node("add", add).add_edge(START, "add").compile()
        def ask(self):
            return self.graph.invoke({"n": 1})
    Bot(1).ask(), Bot(100).ask()""",
    ],
    ids=["redefined", "in-a-loop", "side-by-side", "in-a-constructor"],
)
def test_a_reload_finds_the_graph_by_its_identity(project, calls):
    debugger = project.debug(f"{BUILDS}    {calls}")
    do(debugger, "continue", "rewind 2", "reload", "continue")
    assert debugger.state["n"] == 101


INLINE = """
    def one():
        small = StateGraph(State).add_node("add", lambda state: {"n": 2}).add_edge(START, "add")
        small.compile().invoke({})
    def two():
        large = StateGraph(State).add_node("add", lambda state: {"n": 101}).add_edge(START, "add")
        large.compile().invoke({})
    """


@pytest.mark.parametrize(
    "source",
    [INLINE + "one(), two()", INLINE.replace("    def two():\n", "") + "one()"],
    ids=["a-later-function", "after-a-call-in-one-function"],
)
def test_a_graph_that_a_function_builds_and_calls_is_reloaded(project, source):
    debugger = project.debug(source)
    do(debugger, "continue", "rewind 2")
    edit(project, "101", "102")
    do(debugger, "reload", "continue")
    assert debugger.state["n"] == 102


@pytest.mark.slow
def test_a_later_tests_graph_is_reloaded_with_its_fixtures(project):
    source = """
    import pytest
    @pytest.mark.parametrize("amount", [1, 100])
    def test_adds(amount, tmp_path):
        def add(state):
            called(str(amount))
            return {"n": state["n"] + amount}
        graph = StateGraph(State).add_node(add).add_edge(START, "add").compile()
        graph.invoke({"n": 1})
    """
    words = [str(project.write(source)), "-p", "no:cacheprovider"]
    with debug("pytest", arguments=words, engine="native") as debugger:
        do(debugger, "continue", "rewind 2")
        edit(project, "+ amount", "+ 2 * amount")
        do(debugger, "reload", "continue")
        assert (debugger.state["n"], project.calls) == (201, ["1", "100", "100"])
        do(debugger, "branch 0", "rewind 0")
        assert "another test" in refusal(debugger, "set n = 5")
        do(debugger, "reload", "continue")
        assert debugger.state["n"] == 3


def test_a_graph_that_is_out_of_reach_is_not_replaced_by_its_look_alike(project):
    source = INLINE.replace("    def two():\n", "").replace("small.compile", "got = small.compile")
    debugger = project.debug(source.replace("101", "got['n']") + "one()")
    do(debugger, "continue", "rewind 2")
    assert "would repeat the script's work" in refusal(debugger, "reload")


def test_a_renamed_graph_is_still_found(project):
    debugger = project.debug(BUILDS + "    graph = build(1)\n    graph.invoke({'n': 1})")
    do(debugger, "continue", "rewind 0")
    edit(project, "graph = build(1)\ngraph.", "app = build(5)\napp.")
    do(debugger, "reload", "continue")
    assert debugger.state["n"] == 6


@pytest.mark.slow
def test_a_saved_run_finds_its_graph_among_look_alikes(project):
    calls = "    small = build(1)\n    large = build(100)\n    large.invoke({'n': 1})"
    do(project.debug(BUILDS + calls), "continue", f"save {project.folder}/run")
    with debug(
        project.folder / "run.graphdbg", program=str(project.file), engine="native"
    ) as saved:
        do(saved, "rewind 0", "rerun", "continue")
        assert saved.state["n"] == 101


def test_a_copy_of_a_graph_shares_its_threads(project, engine):
    source = """
    def ask(state):
        return {"log": [f"{interrupt('?')} {state['n']}"]}
    graph = StateGraph(State).add_node(ask).add_edge(START, "ask").compile(InMemorySaver())
    config = {"configurable": {"thread_id": "1"}}
    graph.invoke({"n": 1}, config)
    graph.with_config(tags=["second"]).invoke(Command(resume="yes"), config)
    """
    debugger = project.debug(source, engine=engine)
    do(debugger, "break ask", "continue", "delete 1", "set n = 2", "continue")
    assert debugger.state["log"] == ["yes 2"]


def test_a_graph_called_after_its_node_has_ended_is_a_run_of_its_own(project, engine):
    source = """
    later, go = [], asyncio.Event()
    async def background():
        await go.wait()
        return await builder.compile().ainvoke({})
    async def spawn(state):
        later.append(asyncio.create_task(background()))
    async def main():
        await StateGraph(State).add_node(spawn).add_edge(START, "spawn").compile().ainvoke({})
        go.set()
        called((await later[0])["log"][0].upper())
    asyncio.run(main())
    """
    assert do(project.debug(ONE_NODE + source, engine=engine), "continue").status == "finished"
    assert project.calls == ["a", "A"]


def test_a_new_thread_starts_empty_and_shares_the_store(project, engine):
    source = """
    from langgraph.store.memory import InMemoryStore
    def visit(state, config, runtime):
        thread = config["configurable"]["thread_id"]
        runtime.store.put(("visits",), thread, {})
        return {"log": [str(len(runtime.store.search(("visits",))))]}
    builder = StateGraph(State).add_node(visit).add_edge(START, "visit")
    graph = builder.compile(InMemorySaver(), store=InMemoryStore())
    graph.invoke({"n": 1}, {"configurable": {"thread_id": "1"}})
    """
    debugger = project.debug(source, engine=engine)
    do(debugger, "continue", "turn {'n': 2}")
    assert debugger.state == {"n": 2, "log": ["1", "1"]}
    assert do(debugger, "new").next == ["visit"]
    assert do(debugger, "continue").status == "finished"
    assert debugger.state == {"n": 1, "log": ["2"]}
    do(debugger, "new {'n': n + 6}", "continue")
    assert debugger.state == {"n": 7, "log": ["3"]}
    assert "`m`" in refusal(debugger, "new {'m': 1}")


def test_a_new_thread_with_a_config_asks_its_own_graphs_factory_again(project):
    source = """
    def other_graph(config):
        return StateGraph(State).add_node("x", mark("x")).add_edge(START, "x").compile()
    def make_graph(config):
        node = mark(config["configurable"].get("name", "default"))
        return StateGraph(State).add_node("a", node).add_edge(START, "a").compile()
    """
    with debug(f"{project.write(source)}:make_graph", {}, engine="native") as debugger:
        do(debugger, "continue", f"reload {project.file}")
        debugger.session.new_thread(config={"configurable": {"name": "given"}})
        debugger.wait()
        do(debugger, "continue")
    assert project.calls == ["default", "given"]


def test_a_new_thread_leaves_a_stopped_script_where_it_is(project):
    debugger = project.debug(TWO_NODES + "    called(graph.invoke({'n': 1})['n'])")
    assert do(debugger, "next", "new {'n': 2}").value == {"branch": 1}
    do(debugger, "continue", "branch 0", "continue")
    assert project.calls == ["a", "a", "b", "b", "1"]


LAZY = """
    class Lazy:
        "As Django's settings are: any look at it makes the real thing."
        def __getattr__(self, name):
            called("woken by " + name)
            raise RuntimeError("not configured")
        __dict__ = property(lambda self: self.wrapped)
        __class__ = property(lambda self: self.wrapped)

    settings = Lazy()
    holder = {"settings": Lazy()}
"""


@pytest.mark.slow
@pytest.mark.parametrize("way", ["script", "input", "record"])
def test_a_lazy_global_is_left_asleep(project, way):
    call = "" if way == "input" else "    graph.invoke({'n': 1})"
    app = project.write(LAZY + TWO_NODES + call)
    if way == "record":
        outcome = graphdbg("record", "--to", project.folder / "runs", "--", sys.executable, app)
    else:
        outcome = run(app, "next", "set n = 2", "continue", flags=["--input", "{}"] * (not call))
    assert (outcome.status, outcome.err, project.calls) == (0, "", ["a", "b"])
