"""Seeded property tests: the history never changes, and the parsers never crash."""

import contextlib
import operator
import re
from typing import Annotated, TypedDict

import langgraph.graph
import langgraph.types
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from debugger.graphs import NESTED
from driving import do
from graphdbg.cli.api import debug
from graphdbg.core import dropin
from graphdbg.core.debug import commands
from graphdbg.core.errors import Refused
from graphdbg.core.events import Edited
from graphdbg.core.recording.reader import Recording
from graphdbg.core.values.paths import format_path, parse_path
from graphdbg.core.values.text import to_json

QUICK = settings(
    derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)


class State(TypedDict, total=False):
    log: Annotated[list[str], operator.add]
    n: int
    seen: list[int]


class Inner(TypedDict):
    n: int


def tangle(engine):
    """A loop around a subgraph, a fan-out, a join and a node that changes the state in place."""
    library = langgraph.graph if engine == "langgraph" else dropin
    send = (langgraph.types if engine == "langgraph" else dropin).Send
    steps = [(name, lambda s: {"n": s["n"] + 1}) for name in ("x", "y")]
    inner = library.StateGraph(Inner).add_sequence(steps).add_edge(library.START, "x").compile()
    builder = library.StateGraph(State).add_node("sub", inner)
    builder.add_node("split", lambda s: s["seen"].append(s["n"]))
    builder.add_node("work", lambda arg: {"log": [arg]})
    builder.add_node("meet", lambda s: {"log": ["meet"]})
    builder.add_edge(library.START, "split").add_edge("split", "sub").add_edge(
        ["sub", "work"], "meet"
    )
    builder.add_conditional_edges("split", lambda s: [send("work", f"{s['n']}{c}") for c in "ab"])
    builder.add_conditional_edges("meet", lambda s: "split" if s["n"] < 4 else library.END)
    return builder.compile()


@pytest.mark.slow
def test_random_travels_never_change_the_past(engine):
    class Travels(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.debugger = debug(tangle(engine), {"n": 0, "seen": []})
            self.known = {}

        def teardown(self):
            self.debugger.close()

        @rule(move=st.sampled_from("sssnrcSSNC"))
        def move(self, move):
            do(self.debugger, move)

        @rule(choice=st.integers(0, 1000))
        def rewind(self, choice):
            do(
                self.debugger,
                f"rewind {choice % self.debugger.session.recording.checkpoint_count()}",
            )

        @rule(
            edit=st.sampled_from(["set n = 1", "set n = 5", "update log = ['e']", "set log = []"])
        )
        def edit(self, edit):
            do(self.debugger, edit)

        @rule()
        def rerun_ends_as_the_original_does(self):
            session = self.debugger.session
            start = session.cursor
            if session.recording.first(Edited, after=start):
                return
            assert do(self.debugger, "continue").status == "finished"
            original = self.debugger.state
            session.move(start)
            assert do(self.debugger, "rerun", "continue").status == "finished"
            assert self.debugger.state == original

        @invariant()
        def checkpoints_stay(self):
            with contextlib.closing(Recording(self.debugger.session.recording.path)) as history:
                for number in range(history.checkpoint_count()):
                    checkpoint = history.checkpoint(number)
                    seen = to_json(checkpoint.values), [task.key for task in checkpoint.tasks]
                    assert self.known.setdefault(number, seen) == seen

    run_state_machine_as_test(
        Travels, settings=settings(QUICK, max_examples=20, stateful_step_count=20)
    )


keys = st.one_of(st.text(), st.integers(), st.booleans(), st.none())


@settings(QUICK)
@given(st.text(), st.lists(keys, max_size=4))
def test_a_path_reads_back_as_it_was_written(field, steps):
    assert parse_path(format_path((field, *steps))) == (field, *steps)


@settings(QUICK)
@given(st.text("ab.[]'\"\\ =-01\0"))
def test_any_text_is_a_path_or_is_refused(text):
    with contextlib.suppress(Refused):
        path = parse_path(text)
        assert parse_path(format_path(path)) == path


@pytest.fixture
def nested(project):
    return project.debug(NESTED, {"n": 1})


NAMES = sorted(commands.COMMANDS.keys() - {"save", "export", "reload", "kill", "pdb"})
WORDS = re.split(" ", "n log sub/double a after hit if = == 0 1 9 -1 [ ] [0] . ' ( ) END state ²")
WORDS += ['"', ",", " ", "\0", "\n", "\ud800"]


@pytest.mark.slow
@settings(QUICK, max_examples=400)
@given(
    st.sampled_from(NAMES), st.lists(st.sampled_from(WORDS), max_size=5), st.sampled_from(["", " "])
)
def test_any_command_line_is_carried_out_or_refused(nested, name, words, gap):
    line = f"{name} {gap.join(words)}"
    reply = nested.do(line)
    assert reply.text
    assert "Traceback" not in reply.text
    assert all(option.startswith(line) for option in commands.complete(nested.session, line))
