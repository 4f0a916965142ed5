"""While `debug(graph)` is stopped, the rest of the process goes on as if there were no debugger."""

import asyncio
import threading

import pytest

from graphdbg.cli.api import debug

THREAD = {"configurable": {"thread_id": "t"}}
TIMEOUTS = ("NodeTimeoutError", "TimeoutError")


def says(word):
    return lambda state: {"log": [word]}


async def stuck(state):
    await asyncio.Event().wait()


@pytest.mark.parametrize("shared", ["nothing", "the saver", "the graph"])
def test_another_call_keeps_its_thread(api, tmp_path, shared):
    path, mine = str(tmp_path / "threads.sqlite"), {"configurable": {"thread_id": "debugged"}}
    with api.SqliteSaver.from_conn_string(path) as saver:
        other = api.line(a=says("a")).compile(saver)
        debugged = api.line(b=says("b")).compile(None if shared == "nothing" else saver)
        other.invoke({}, THREAD)
        with debug(other if shared == "the graph" else debugged, {}, config=mine) as debugger:
            other.update_state(THREAD, {"log": ["edited"]})
            asked = other.invoke({"log": ["again"]}, THREAD)
            assert other.get_state(THREAD).values == asked == {"log": ["a", "edited", "again", "a"]}
            history = [state.values for state in other.get_state_history(THREAD)]
            debugger.do("continue")
        assert [state.values for state in other.get_state_history(THREAD)] == history
        assert other.get_state(mine).values == {}


def test_a_debugged_node_still_writes_no_database(api, tmp_path):
    with api.SqliteSaver.from_conn_string(str(tmp_path / "threads.sqlite")) as saver:
        other, seen = api.line(a=says("a")).compile(saver), []
        other.invoke({}, THREAD)

        def edits(state):
            other.update_state(THREAD, {"log": ["edited"]})
            seen.append(other.get_state(THREAD).values)

        with debug(api.line(edits=edits).compile(), {}) as debugger:
            debugger.do("continue")
            assert other.get_state(THREAD).values == {"log": ["a"]}
        assert seen == [{"log": ["a", "edited"]}]


@pytest.mark.filterwarnings("ignore:Using `step_timeout`")
def test_another_graphs_timeouts_and_timers_fire(api):
    limited = api.line(stuck=(stuck, {"timeout": 0.02})).compile()

    async def main():
        await asyncio.sleep(0.01)
        with pytest.raises(Exception, match="stuck") as raised:
            await limited.ainvoke({})
        assert type(raised.value).__name__ in TIMEOUTS

    release = threading.Event()
    slow = api.line(slow=lambda state: release.wait(1.5) and None)
    slow = slow.compile(timeout=0.02) if api.is_native else slow.compile()
    if not api.is_native:
        slow.step_timeout = 0.02
    with debug(api.line(a=says("a")).compile(), {}):
        asyncio.run(main())
        with pytest.raises(TimeoutError):
            slow.invoke({})
    release.set()


@pytest.mark.slow
def test_two_sessions_keep_their_own_time(api):
    inner = api.line(a=says("a")).compile()

    async def outer(state):
        return await inner.ainvoke({})

    with debug(api.line(outer=(outer, {"timeout": 3})).compile(), {}) as stopped:
        stopped.do("break outer/a")
        stopped.do("continue")
        with debug(api.line(stuck=(stuck, {"timeout": 3.3})).compile(), {}) as running:
            assert running.do("continue").status == "failed"
        assert stopped.do("continue").status == "finished"
