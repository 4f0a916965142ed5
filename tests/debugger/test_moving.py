import pytest

from debugger.graphs import FAN, JOIN, LINE, LOOP, NESTED, ROUTED
from driving import do, refusal, run


def place(reply):
    return reply.phase, reply.step, reply.path, reply.next


def test_step_visits_every_phase_and_then_goes_back_over_them(project, engine):
    debugger = project.debug(LINE, {}, engine)
    assert project.calls == []
    forwards = [place(debugger.do("step")) for _ in range(4)]
    assert forwards == [
        ("task_start", 1, [], ["a"]),
        ("task_end", 1, [], []),
        ("commit", 1, [], ["b"]),
        ("plan", 2, [], ["b"]),
    ]
    assert [place(debugger.do("reverse-step")) for _ in range(3)] == forwards[2::-1]
    end = do(debugger, "continue")
    assert (end.status, end.step, end.checkpoint) == ("finished", 3, 3)
    assert do(debugger, "reverse-continue").step == 1
    assert debugger.state == {"log": []}
    assert do(debugger, "next", "next", "next", "next").status == "finished"
    assert project.calls == ["a", "b", "c"]


def test_stepping_takes_parallel_tasks_one_at_a_time(project, engine):
    debugger = project.debug(FAN, {"items": list(range(1, 13))}, engine)
    for started in range(12):
        assert do(debugger, "step").phase == "task_start"
        assert len(project.calls) == started
        assert do(debugger, "step").phase == "task_end"
    assert do(debugger, "step").phase == "commit"


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_next_runs_tasks_side_by_side(project, engine, kind):
    meet = {
        "sync": "barrier = threading.Barrier(2)\ndef meet(state): barrier.wait(20)",
        "async": "barrier = asyncio.Barrier(2)\nasync def meet(state): await barrier.wait()",
    }[kind]
    source = f"""{meet}
builder = StateGraph(State).add_node("a", meet).add_node("b", meet)
graph = builder.add_edge(START, "a").add_edge(START, "b").compile()
"""
    assert do(project.debug(source, {}, engine), "step", "next").status == "finished"


def test_subgraphs_are_entered_stepped_over_and_left(project, engine):
    debugger = project.debug(NESTED, {"n": 2}, engine)
    assert place(do(debugger, "next", "step", "step")) == ("commit", 0, ["sub"], ["double"])
    assert place(do(debugger, "next", "next")) == ("plan", 2, ["sub"], ["describe"])
    assert debugger.state == {"n": 4}
    assert do(debugger, "print log").value == ["a"]
    assert place(do(debugger, "out")) == ("task_end", 2, [], [])
    assert place(do(debugger, "reverse-next")) == ("plan", 2, [], ["sub"])
    assert place(do(debugger, "next")) == ("plan", 3, [], ["z"])
    assert place(do(debugger, "break describe", "reverse-continue"))[2:] == (["sub"], ["describe"])
    assert do(debugger, "until z").next == ["z"]
    assert project.calls == ["a", "double", "describe"]


def test_breakpoints_work_in_both_directions(project, engine):
    debugger = project.debug(LOOP, {"n": 0}, engine)
    assert do(debugger, "break count if n % 4 == 3", "continue").step == 4
    assert do(debugger, "continue").step == 8
    assert do(debugger, "reverse-continue").step == 4
    after = do(debugger, "disable 1", "break after count hit 9", "continue")
    assert (after.phase, after.step) == ("commit", 9)
    assert do(debugger, "continue").step == 10
    assert do(debugger, "reverse-continue").step == 9
    watched = do(debugger, "delete 2", "watch log[2]", "reverse-continue")
    assert (watched.phase, watched.step) == ("commit", 3)
    assert do(debugger, "enable 1", "continue").step == 4
    assert "1  break count if n % 4 == 3" in do(debugger, "breakpoints").text


def test_a_condition_that_raises_stops_and_says_so(project):
    debugger = project.debug(LOOP, {"n": 0})
    reply = do(debugger, "break count if 1 / (n - 2) > 5", "continue")
    assert reply.step == 3
    assert "ZeroDivisionError" in reply.text


def test_a_condition_reads_the_argument_of_a_send(project):
    debugger = project.debug(JOIN, {})
    assert do(debugger, "break sent if arg == 'y'", "continue").step == 2


def test_bad_commands_name_their_cause(project):
    debugger = project.debug(ROUTED, {"n": 1})
    for command, cause in {
        "brake a": "Did you mean `break`?",
        "break hihg": "Did you mean `high`?",
        "break a if n >": "not a Python expression",
        "watch logs": "Did you mean `log`?",
        "delete 4": "no breakpoint 4",
        "rewind 7": "The last is 0",
        "rewind x": "not `x`",
        "print m": "`m` is not set",
        "print 1 / 0": "ZeroDivisionError",
        "print exit()": "SystemExit",
        "step 2": "takes nothing",
        "resume 1": "No interrupt",
        "write n = 1": "task's end",
        "goto nowhere": "no node `nowhere`",
        "blame log[3]": "has no 3",
    }.items():
        assert cause in refusal(debugger, command)


def test_printing_never_alters_the_run(project, engine):
    debugger = project.debug(LINE, {"log": ["in"]}, engine)
    assert do(debugger, "print log.append(1) or [x for x in state['log']]").value == ["in"]
    assert do(debugger, "print state.log").value == ["in"]
    do(debugger, "continue")
    assert debugger.state == {"log": ["in", "a", "b", "c"]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "given"),
    [(ROUTED, '{"n": 9}'), (NESTED, '{"n": 2}'), (JOIN, "{}"), (FAN, '{"items": [0]}')],
    ids=["routed", "nested", "join", "failing"],
)
def test_both_engines_give_the_same_events(project, source, given):
    def events(engine):
        flags = ["--events", "--engine", engine, "--input", given]
        lines = run(project.write(source), flags=flags).of("event")
        in_order = [line for line in lines if line["event"] in ("plan", "merge", "commit")]
        return (in_order, sorted(map(str, lines))) if source in (JOIN, ROUTED) else lines

    assert events("native") == events("langgraph")


def test_the_events_of_a_step_come_in_a_fixed_order(project):
    outcome = run(project.write(LINE), "next", flags=["--events", "--engine", "native"])
    kinds = [line.get("event", line["type"]) for line in outcome.lines]
    assert (
        " ".join(kinds)
        == "run_start commit plan task_start task_end merge commit plan reply summary"
    )
    merge = {
        "step": 1,
        "path": [],
        "node": "a",
        "field": "log",
        "old": [],
        "update": ["a"],
        "new": ["a"],
    }
    assert merge.items() <= outcome.lines[5].items()
    reply = {
        "ok": True,
        "status": "paused",
        "phase": "plan",
        "step": 2,
        "checkpoint": 1,
        "next": ["b"],
    }
    assert reply.items() <= outcome.lines[-2].items()


@pytest.mark.slow
def test_run_exits_by_how_it_went(project):
    app, flags = project.write(FAN), ["--engine", "native", "--input"]
    failed = run(app, flags=[*flags, '{"items": [0]}'])
    assert (failed.status, failed.summary["status"]) == (1, "failed")
    assert "ZeroDivisionError" in failed.summary["error"]
    refused = run(app, "nonsense", "continue", flags=[*flags, '{"items": [1]}'])
    assert (refused.status, len(refused.of("reply")), refused.summary["nodes"]) == (2, 1, [])
    stopped = run(app, flags=[*flags, '{"items": [1]}', "-b", "gather"])
    assert (stopped.status, stopped.summary["status"]) == (0, "paused")
    assert stopped.summary["nodes"] == ["work"]


@pytest.mark.slow
def test_a_timer_does_not_fire_because_of_a_stop(project, engine):
    source = """
    async def wait(state):
        await asyncio.sleep(0)
    inner = StateGraph(State).add_node(wait).add_edge(START, "wait").compile()
    async def outer(state):
        await asyncio.wait_for(inner.ainvoke({}), 3)
    graph = StateGraph(State).add_node(outer, timeout=3).add_edge(START, "outer").compile()
    """
    debugger = project.debug(source, {}, engine)
    do(debugger, "break outer/wait", "continue", "print __import__('time').sleep(3.3)")
    assert do(debugger, "continue").status == "finished"


def test_step_stays_in_the_subgraph_call_where_it_stopped(project, engine):
    source = (
        NESTED
        + """
def w(n):
    note = inner.invoke({"n": n})["note"]
    time.sleep(0.1)  # Slow work, during which the other calls get ahead.
    return {"log": [note]}

builder = StateGraph(State).add_node(w)
builder.add_conditional_edges(START, lambda s: [Send("w", n) for n in range(4)])
graph = builder.compile()
"""
    )
    debugger = project.debug(source, {}, engine)
    do(debugger, "until w/describe")
    frame = debugger.session.position.here.frame
    for phase in "task_start", "task_end", "commit":
        assert (do(debugger, "step").phase, debugger.session.position.here.frame) == (phase, frame)
    assert do(debugger, "step").path == []
