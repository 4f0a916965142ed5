import pytest

from debugger.graphs import ASKING, LINE, LOOP, NESTED
from driving import do, refusal, run
from graphdbg.cli.api import debug

BRITTLE = """
done = threading.Event()

def sibling(state):
    called("sibling")
    done.set()
    return {"log": ["sibling"]}

def divide(state):
    done.wait(20)
    called("divide")
    numerator = 12
    return {"log": [str(numerator // state["n"])]}

builder = StateGraph(State).add_node(sibling).add_node(divide).add_node("z", mark("z"))
builder.add_edge(START, "sibling").add_edge(START, "divide").add_edge(["sibling", "divide"], "z")
graph = builder.compile()
"""
AROUND = """
graph = StateGraph(State).add_node("sub", graph.builder.compile()).add_edge(START, "sub").compile()
"""


def test_a_bug_at_step_40_is_found_fixed_and_paid_for_once(project, engine):
    source = LOOP.replace("< 10", "< 45").replace(
        '+ 1, "log"', '+ (1 if state["n"] != 39 else 100), "log"'
    )
    debugger = project.debug(source, {"n": 0}, engine)
    do(debugger, "continue", "watch n if n > 100", "reverse-continue")
    assert "`count` in step 40" in do(debugger, "blame n").text
    do(debugger, "delete 1", "reverse-next")
    # The same size and perhaps the same second, which would fool cached bytecode.
    project.write(source.replace("else 100", "else   1"))
    assert debugger.session.changed_files() == [str(project.file)]
    do(debugger, "reload", "continue")
    assert debugger.state["n"] == 45
    assert project.calls.count("count") == 40 + 6
    assert "first differ in step 40, at n" in do(debugger, "diff 41 48").text
    assert do(debugger, "branch 0").step == 41
    assert debugger.state["n"] == 139


def test_the_old_branch_stays_and_looking_back_runs_nothing(project, engine):
    debugger = project.debug(LINE, {}, engine)
    do(debugger, "continue", "rewind 1", "set log = []", "continue")
    assert debugger.state["log"] == ["b", "c"]
    assert do(debugger, "rewind 3").status == "finished"
    assert debugger.state["log"] == ["a", "b", "c"]
    assert do(debugger, "rewind 5").next == ["c"]
    assert project.calls == ["a", "b", "c", "b", "c"]


def test_an_abandoned_branch_can_be_taken_up_again(project, engine):
    debugger = project.debug(LINE, {}, engine)
    do(debugger, "next", "next", "rewind 0", "set n = 1", "next", "branch 0", "continue")
    assert debugger.state == {"log": ["a", "b", "c"]}
    do(debugger, "branch 1", "continue")
    assert debugger.state == {"log": ["a", "b", "c"], "n": 1}
    assert project.calls == ["a", "b", "a", "c", "b", "c"]


@pytest.mark.parametrize("fork", ["rerun", "reload", "set n = 4"])
def test_a_fork_inside_a_subgraph_keeps_its_finished_nodes(project, engine, fork):
    debugger = project.debug(NESTED, {"n": 2}, engine)
    assert do(debugger, "continue", "rewind 3").path == ["sub"]
    assert do(debugger, fork, "step").phase == "task_start"
    assert do(debugger, "continue").status == "finished"
    assert debugger.state == {"log": ["a", "z"], "n": 5}
    assert project.calls == ["a", "double", "describe", "z", "describe", "z"]


@pytest.mark.parametrize("around", ["", AROUND], ids=["root", "subgraph"])
@pytest.mark.parametrize("fix", ["edit", "reload"])
def test_only_the_failed_task_runs_again(project, engine, around, fix):
    debugger = project.debug(BRITTLE + around, {"n": 0}, engine)
    failure = do(debugger, "continue")
    assert (failure.status, failure.next) == ("failed", ["divide"])
    assert 'numerator // state["n"]' in failure.text
    assert "langgraph" not in failure.text.replace(str(project.file), "")
    assert "numerator = 12" in do(debugger, "where").text
    if fix == "reload":
        project.write((BRITTLE + around).replace('state["n"]', "4").replace("done.wait(20)", ""))
    assert do(debugger, "set n = 4" if fix == "edit" else "reload").status == "paused"
    assert do(debugger, "continue").status == "finished"
    assert debugger.state["log"] == ["3", "sibling", "z"]
    assert project.calls == ["sibling", "divide", "divide", "z"]


@pytest.mark.slow
def test_a_reload_that_cannot_work_loses_nothing(project, engine):
    debugger = project.debug(LINE, {}, engine)
    do(debugger, "next")
    project.write(LINE + "def broken(:")
    assert "SyntaxError" in refusal(debugger, "reload")
    project.write(LINE.replace("abc", "axc"))
    assert "`b`, which the graph no longer has" in refusal(debugger, "reload")
    do(debugger, "continue")
    assert debugger.state["log"] == ["a", "b", "c"]


@pytest.mark.slow
def test_a_display_only_value_is_named_when_a_new_process_needs_it(project):
    source = """
    class Held(State):
        tools: list
    hold = lambda s: {"tools": [1, threading.Lock()]}
    builder = StateGraph(Held).add_sequence([("a", hold), ("b", mark("b"))])
    graph = builder.add_edge(START, "a").compile()
    """
    debugger = project.debug(source, {})
    assert do(debugger, "continue", "rewind 1", "rerun", "continue").status == "finished"
    do(debugger, "rewind 1")
    assert "`tools[1]` is <lock>" in refusal(debugger, "reload")
    do(debugger, "kill", "set tools = []", "continue")
    assert debugger.state == {"log": ["b"], "tools": []}


def test_a_change_in_place_is_in_the_next_checkpoint_and_not_the_last(project, engine):
    source = LINE.replace("mark(name)", 'lambda s: s["log"].append("!")')
    debugger = project.debug(source, {"log": []}, engine)
    do(debugger, "continue")
    assert [do(debugger, f"rewind {n}", "print len(log)").value for n in range(4)] == [0, 1, 2, 3]
    do(debugger, "rewind 1", "step", "step", "rerun", "continue")
    assert debugger.state["log"] == ["!"] * 3


@pytest.mark.parametrize("around", ["", AROUND], ids=["root", "subgraph"])
def test_an_answered_interrupt_takes_a_new_answer(project, engine, around):
    debugger = project.debug(ASKING + around, {}, engine)
    asked = do(debugger, "continue")
    assert asked.status == "interrupted"
    assert "seat?" in asked.text
    assert do(debugger, "continue").status == "interrupted"
    do(debugger, "resume 'window'")
    assert debugger.state["log"] == ["a", "window", "z"]
    for answer, commands in {
        "aisle": [],
        "middle": ["continue"],
        "wing": ["rerun", "continue"],
    }.items():
        do(debugger, f"rewind {asked.checkpoint}", *commands, f"resume {answer!r}")
        assert debugger.state["log"] == ["a", answer, "z"]
    assert project.calls.count("a") == 1


def test_several_interrupts_are_answered_one_by_one_and_edits_keep_answers(project, engine):
    source = """
    def twice(state):
        return {"log": [f"{interrupt('one')} {interrupt('two')} {state['n']}"]}
    builder = StateGraph(State).add_node(twice).add_node("done", mark("done"))
    builder.add_node("once", lambda s: called("once") or {"log": [str(interrupt("only"))]})
    for name in "twice", "once", "done":
        builder.add_edge(START, name)
    graph = builder.compile()
    """
    debugger = project.debug(source, {"n": 0}, engine)
    assert "only" in do(debugger, "continue").text
    do(debugger, "resume None")
    assert [each.value for each in debugger.session.position.questions] == ["one"]
    assert "two" in do(debugger, "resume {}").text
    assert do(debugger, "set n = 7").status == "interrupted"
    do(debugger, "resume 2")
    assert debugger.state["log"] == ["done", "None", "{} 2 7"]
    assert sorted(project.calls) == ["done", "once", "once"]


@pytest.mark.parametrize("gate", ["interrupt_before=['b']", "interrupt_after=['a']"])
def test_a_compiled_interrupt_is_a_gate_that_no_edit_or_fork_skips(project, engine, gate):
    debugger = project.debug(LINE.replace("compile()", f"compile({gate})"), {}, engine)
    assert "compiled in" in do(debugger, "breakpoints").text
    do(debugger, "step", "step", "step", "set n = 1")
    assert do(debugger, "continue").status == "interrupted"
    assert do(debugger, "set n = 2", "step", "next", "until c").status == "interrupted"
    assert project.calls == ["a"]
    assert do(debugger, "continue").status == "finished"
    assert do(debugger, "rewind 0", "rerun", "continue").status == "interrupted"


def test_a_fork_keeps_the_recursion_allowance(project, engine):
    debugger = project.debug(LOOP, {"n": 0}, engine, config={"recursion_limit": 6})
    assert "GraphRecursionError" in do(debugger, "continue").text
    assert do(debugger, "rewind 3", "set n = 3", "continue").status == "failed"
    assert debugger.state["n"] == 6
    assert do(debugger, "continue").status == "finished"


def test_a_subgraph_remembers_what_it_did_on_this_branch(project, engine):
    source = """
    class Inner(TypedDict):
        visits: int
        n: int
    visit = lambda s: dict.fromkeys(["visits", "n"], s.get("visits", 0) + 1)
    inner = StateGraph(Inner).add_node("visit", visit).add_edge(START, "visit")
    builder = StateGraph(State).add_node("sub", inner.compile(checkpointer=True))
    builder.add_node("a", mark("a")).add_edge(START, "sub").add_edge("sub", "a")
    builder.add_conditional_edges("a", lambda s: "sub" if len(s["log"]) < 3 else END)
    graph = builder.compile(checkpointer=InMemorySaver())
    """
    debugger = project.debug(source, {}, engine)
    do(debugger, "continue")
    assert debugger.state["n"] == 3
    for number in 4, 0:
        do(debugger, f"rewind {number}", "rerun", "continue")
        assert debugger.state["n"] == 3


@pytest.mark.slow
def test_a_chat_goes_on_from_any_branch(project, engine):
    source = """
    reply = lambda s: {"messages": [("ai", str(len(s["messages"])))]}
    graph = StateGraph(MessagesState).add_node("reply", reply).add_edge(START, "reply").compile()
    """
    debugger = project.debug(source, {"messages": "hi"}, engine)
    do(debugger, "continue", "say it's [/INST] me")
    texts = "print [m.content for m in messages]"
    assert do(debugger, texts).value == ["hi", "1", "it's [/INST] me", "3"]
    assert do(debugger, "rewind 1", "say other", texts).value == ["hi", "1", "other", "3"]
    assert "`reply` in step 1" in do(debugger, "blame messages[1]").text


@pytest.mark.slow
def test_the_functional_api_stops_at_tasks_and_reuses_finished_ones(project):
    source = """
    from langgraph.func import entrypoint, task
    @task
    def cut(length):
        called("cut")
        return length + 1
    @entrypoint(checkpointer=InMemorySaver())
    def frame(picture: dict):
        first = cut(picture["width"]).result()
        return {"total": first + interrupt("more?") + cut(0).result()}
    """
    debugger = project.debug(source, {"width": 3}, "langgraph")
    assert do(debugger, "break cut", "continue").phase == "task_start"
    assert do(debugger, "delete 1", "continue").status == "interrupted"
    do(debugger, "resume 10")
    assert debugger.state == {"total": 15}
    assert project.calls == ["cut", "cut"]
    assert debugger.nodes == ["frame"]


def test_pdb_opens_in_a_node(project, engine):
    typed = "p state['n'] * 111\ncontinue\n"
    source = LOOP.replace('    called("count")', '    if state["n"] == 4: breakpoint()')
    flags = ["--engine", engine, "--input", '{"n": 3}']
    outcome = run(project.write(source), "step", "pdb", "continue", flags=flags, stdin=typed * 2)
    assert "333" in outcome.err
    assert "444" in outcome.err
    assert outcome.summary["status"] == "finished"


def test_a_failure_caused_by_an_answer_takes_another(project, engine):
    debugger = project.debug(
        ASKING.replace('interrupt("seat?")', 'interrupt("seat?")["x"]'), {}, engine
    )
    assert do(debugger, "continue", "resume 'oops'").status == "failed"
    assert (
        "was started in step 2 (edge from a), but raised TypeError" in do(debugger, "why ask").text
    )
    assert "`ask` was started, but raised" in do(debugger, "why z").text
    do(debugger, "resume {'x': 'aisle'}")
    assert debugger.state["log"] == ["a", "aisle", "z"]
    assert "was answered with" in do(debugger, "rewind 1", "continue", "step").text


def test_a_handoff_is_edited_where_it_arrives_and_runs_once(project, engine):
    source = """
    def leave(state):
        called("leave")
        return Command(graph=Command.PARENT, goto="z", update={"log": ["left"]})
    inner = StateGraph(State).add_node(leave).add_edge(START, "leave").compile()
    builder = StateGraph(State).add_node("sub", inner, destinations=("z",))
    graph = builder.add_node("z", mark("z")).add_edge(START, "sub").compile()
    """
    debugger = project.debug(source, {}, engine)
    assert do(debugger, "until sub/leave", "step", "step").path == []
    do(debugger, "set n = 1", "write log = ['edited']", "rerun", "continue")
    assert debugger.state == {"log": ["edited", "z"], "n": 1}
    assert project.calls == ["leave", "z"]


@pytest.mark.slow
@pytest.mark.parametrize("client", ["None", "threading.Lock()"], ids=["plain", "live"])
def test_a_new_process_keeps_the_scripts_config_context_and_store(project, engine, client):
    source = f"""
    from langgraph.store.memory import InMemoryStore
    @dataclasses.dataclass
    class Caller:
        name: str
        client: object
    def put(state, runtime):
        runtime.store.put(("notes",), "k", {{"v": "stored"}})
    def read(state, config, runtime):
        stored = runtime.store.get(("notes",), "k").value["v"]
        return {{"log": [config["configurable"]["user"], runtime.context.name, stored]}}
    builder = StateGraph(State).add_sequence([put, read]).add_edge(START, "put")
    graph = builder.compile(store=InMemoryStore())
    if __name__ == "__main__":
        called("main")
        graph.invoke({{}}, {{"configurable": {{"user": "u"}}}}, context=Caller("c", {client}))
    """
    debugger = project.debug(source, engine=engine)
    do(debugger, "continue", "rewind 1", "reload", "continue", f"save {project.folder}/run")
    assert debugger.state["log"] == ["u", "c", "stored"]
    assert project.calls == ["main"] * (1 if client == "None" else 2)
    with debug(project.folder / "run.graphdbg", program=str(project.file), engine=engine) as saved:
        do(saved, "rewind 0", "rerun", "continue")
        assert saved.state["log"] == ["u", "c", "stored"]


def test_the_argument_of_a_failed_send_can_be_edited(project, engine):
    source = """
    split = lambda s: Command(goto=[Send("work", {"k": 0})])
    builder = StateGraph(State).add_node("split", split).add_edge(START, "split")
    graph = builder.add_node("work", lambda arg: {"n": 6 // arg["k"]}).compile()
    """
    debugger = project.debug(source, {}, engine)
    assert "work[0] arg.k = 2" in do(debugger, "continue", "set k = 2").text
    do(debugger, "set log = ['x']", "continue")
    assert debugger.state == {"log": ["x"], "n": 3}
