"""A script makes its own calls, and goes on with their results."""

import dataclasses
import gc

import pytest

from debugger.graphs import ASKING, FAN, LINE
from driving import do, run
from graphdbg.cli.api import Debugger
from graphdbg.cli.opening import open_session
from graphdbg.core.protocol import Launch


def test_the_script_gets_its_arguments_and_the_edited_result(project, engine):
    app = project.write(LINE + "print('result', graph.invoke({'log': sys.argv[1:]})['log'])")
    commands = "next", "next", "rewind 1", "update log = ['edit']", "continue"
    outcome = run(app, *commands, flags=["--engine", engine, "--", "-x"])
    assert outcome.err == "result ['-x', 'a', 'edit', 'b', 'c']\n"


def test_each_call_is_a_run_even_from_threads_and_event_loops(project, engine):
    source = (
        LINE
        + """
threads = [threading.Thread(target=graph.invoke, args=({"n": n},)) for n in range(3)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
asyncio.run(graph.ainvoke({"n": 7}))
threading.Timer(0, graph.invoke, [{"n": 8}]).start()
"""
    )
    outcome = run(project.write(source), flags=["--engine", engine, "--events"])
    starts = [line["input"]["n"] for line in outcome.of("event") if line["event"] == "run_start"]
    assert sorted(starts) == [0, 1, 2, 7, 8]
    assert outcome.summary["state"] == {"log": ["a", "b", "c"], "n": 8}


def test_an_earlier_run_is_forked_while_the_script_waits_in_a_later_one(project, engine):
    source = LINE + "graph.invoke({'n': 1})\ncalled(graph.invoke({'n': 2})['n'])"
    debugger = project.debug(source, engine=engine)
    do(debugger, "next", "next", "next", "rewind 2", "set n = 5", "continue")
    assert debugger.state["n"] == 5
    do(debugger, "branch 0", "continue")
    assert project.calls == ["a", "b", "c", "c", "a", "b", "c", "2"]


def test_an_interrupt_goes_back_to_the_script_and_its_answer_survives_an_edit(project, engine):
    source = (
        ASKING
        + """
config = {"configurable": {"thread_id": "t"}}
called(graph.invoke({}, config)["__interrupt__"][0].value)
graph.invoke(Command(resume="window"), config)
called("/".join(graph.get_state(config).values["log"]))
"""
    )
    debugger = project.debug(source, engine=engine)
    assert do(debugger, "next", "next").next == ["ask"]
    assert do(debugger, "update log = ['edit']", "continue").status == "finished"
    assert project.calls == ["a", "ask", "seat?", "ask", "z", "a/edit/window/z"]
    assert debugger.nodes == ["ask", "z"]


@pytest.mark.slow
def test_a_failure_stops_first_and_then_goes_to_the_script(project, engine):
    source = (
        FAN
        + "try:\n    graph.invoke({'items': [0]})\nexcept ZeroDivisionError:\n    called('caught')"
    )
    debugger = project.debug(source, engine=engine)
    assert do(debugger, "continue").status == "failed"
    assert do(debugger, "continue").status == "finished"
    assert project.calls == ["work0", "caught"]
    assert run(project.file, flags=["--engine", engine]).status == 0


def test_a_script_that_fails_after_its_call_fails_the_run(project):
    outcome = run(project.write(LINE + "graph.invoke({})['lgo']"), flags=["--engine", "native"])
    assert (outcome.status, outcome.summary["error"]) == (1, "KeyError: 'lgo'")
    assert outcome.summary["state"] == {"log": ["a", "b", "c"]}


def test_output_of_every_kind_is_recorded_with_its_task(project, engine):
    source = """
    import logging, subprocess, warnings
    def noisy(state):
        print("printed")
        logging.warning("logged")
        warnings.warn("warned")
        os.write(1, b"raw\\n")
        subprocess.run(["echo", "spawned"])
    print("importing")
    graph = StateGraph(State).add_node(noisy).add_edge(START, "noisy").compile()
    """
    outcome = run(project.write(source), flags=["--engine", engine, "--events"])
    output = [line for line in outcome.of("event") if line["event"] == "output"]
    by_task = "".join(line["text"] for line in output if line["node"] == "noisy")
    for word in "printed", "logged", "warned", "raw", "spawned":
        assert word in by_task
        assert word in outcome.err
    assert output[0]["text"] == "importing\n"


def test_a_chat_loop_is_answered_from_the_console_and_sees_edits(project, engine, tmp_path):
    source = (
        LINE.replace("compile()", "compile(checkpointer=InMemorySaver())")
        + """
while line := input("> "):
    called(len(graph.invoke({"log": [line]}, {"configurable": {"thread_id": 1}})["log"]))
"""
    )
    launch = dataclasses.replace(Launch(str(project.write(source))), console=True, engine=engine)
    with Debugger(open_session(launch)) as debugger:
        session = debugger.session
        debugger.wait()
        assert (session.activity, session.early_output[0].text) == ("reading", "> ")
        session.send_line("hello")
        debugger.wait()
        do(debugger, "continue")
        assert session.activity == "reading"
        do(debugger, "set log = []")
        session.send_line("again")
        debugger.wait()
        session.send_line("")
        debugger.wait()
        assert debugger.status == "finished"
    assert [call for call in project.calls if call.isdigit()] == ["4", "4"]


def test_config_and_context_given_to_graphdbg_reach_the_scripts_call(project, engine):
    source = """
    def read(state, config, runtime):
        return {"log": [config["configurable"][key] for key in "ab"] + [runtime.context["c"]]}
    graph = StateGraph(State).add_node(read).add_edge(START, "read").compile()
    graph.invoke({}, {"configurable": {"a": "own", "b": "own"}})
    """
    settings = {"config": {"configurable": {"b": "given"}}, "context": {"c": "context"}}
    debugger = project.debug(source, engine=engine, **settings)
    do(debugger, "continue")
    assert debugger.state["log"] == ["own", "given", "context"]


@pytest.mark.slow
def test_a_model_streams_only_if_the_program_or_the_user_asks(project, engine):
    source = """
    from langchain_core.language_models import GenericFakeChatModel
    model = GenericFakeChatModel(messages=iter(["one two", "three four"]))
    def talk(state):
        return {"log": [model.invoke("?").content, *(c.content for c in model.stream("?"))]}
    graph = StateGraph(State).add_node(talk).add_edge(START, "talk").compile()
    """

    def tokens(*flags):
        outcome = run(project.write(source), flags=["--engine", engine, "--events", *flags])
        return [
            (line["node"], line["text"]) for line in outcome.of("event") if line["event"] == "token"
        ]

    streamed = [("talk", text) for text in ("three", " ", "four")]
    assert tokens() == [("talk", "one two"), *streamed]
    assert tokens("--stream-tokens") == [("talk", "one"), ("talk", " "), ("talk", "two"), *streamed]


@pytest.mark.slow
def test_blame_knows_what_the_script_changed_between_calls(project, engine):
    options = "checkpointer=InMemorySaver(), interrupt_before=['b']"
    source = (
        LINE.replace("compile()", f"compile({options})")
        + """
config = {"configurable": {"thread_id": "t"}}
graph.invoke({"n": 1}, config)
graph.update_state(config, {"n": 5}, as_node=sys.argv[1])
graph.invoke(None, config)
"""
    )
    for as_node in "ab":
        debugger = project.debug(source, engine=engine, arguments=[as_node])
        assert "between two calls (checkpoint 2)" in do(debugger, "continue", "blame n").text
        assert "`a` in step 1" in do(debugger, "blame log[0]").text
        assert do(debugger, "rewind 2", "set n = 6", "continue").status == "finished"


def test_a_breakpoint_can_wait_in_the_scripts_next_graph(project):
    source = (
        LINE
        + """
second = StateGraph(State).add_node("y", mark("y")).add_edge(START, "y").compile()
second.invoke(graph.invoke({}))
"""
    )
    assert do(project.debug(source), "break y", "continue").next == ["y"]


@pytest.mark.slow
def test_the_script_keeps_its_exit_handlers_and_spawned_workers(project):
    source = """
    import atexit, multiprocessing
    @dataclasses.dataclass
    class Box:
        n: int
    def work(state):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            return {"n": pool.apply(Box, [3]).n}
    if __name__ == "__main__":
        atexit.register(print, "goodbye")
        StateGraph(State).add_node(work).add_edge(START, "work").compile().invoke({})
    """
    outcome = run(project.write(source))
    assert (outcome.summary["state"]["n"], outcome.err) == (3, "goodbye\n")


def test_nodes_run_with_the_usual_garbage_collector(project, engine):
    source = """
    import gc
    builder = StateGraph(State).add_node("a", lambda state: {"n": gc.get_threshold()[0]})
    graph = builder.add_edge(START, "a").add_edge("a", END).compile()
    """
    debugger = project.debug(source, {"log": []}, engine)
    assert do(debugger, "continue", "print n").value == gc.get_threshold()[0]
