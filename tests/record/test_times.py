"""How long a run took, without the time that it stood in the debugger."""

import time

import pytest

from driving import do
from graphdbg import debug


def test_no_stop_counts_on_any_branch(api, monkeypatch):
    def pass_hours(hours):
        monkeypatch.setattr(time, "time", lambda plain=time.time: plain() + hours * 3600)

    def hours():
        return pytest.approx(debugger.do("runs").value[0]["seconds"] / 3600, abs=0.1)

    def work(state):
        pass_hours(1)
        return {}

    def ask(state):
        return {"log": [api.interrupt("Ship?")]}

    graph = api.line(one=work, two=work, ask=ask, three=work).compile()
    with debug(graph, {}) as debugger:
        for command in "step", "next", "continue", 'resume "yes"', "continue":
            pass_hours(10)
            do(debugger, command)
        assert hours() == 3
        for command in "reverse-next", "set log = ['a']", "set log = ['b']", "continue":
            pass_hours(10)
            do(debugger, command)
        assert hours() == 3
        do(debugger, "branch 0")
        assert hours() == 3
