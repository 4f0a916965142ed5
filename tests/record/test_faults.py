"""A fault is put in each function of the hooks in turn, and the program must not notice."""

import asyncio
import contextlib
import sys
import traceback
from pathlib import Path

import httpx
import pytest
from langchain_core.language_models.fake_chat_models import FakeListChatModel
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import RetryPolicy

from graphdbg import debug, record
from graphdbg.core import dropin, faults
from graphdbg.core.engines.langgraph.channels import ChannelMap
from graphdbg.core.runtime.execution.task import Task

CORE = Path(faults.__file__).parent
HOOKS = tuple(
    str(CORE / part)
    for part in ("engines", "calls", "stores", "runtime", "debuggee/store_", "debuggee/task_calls")
)
CATCHERS = {"guard", "guarded", "watch", "_request"}
PASS_THROUGH = {
    "calls/http.py": "__init__ handle_request handle_async_request",
    "calls/scope.py": "current_caller",
    "calls/threads.py": "_carried thread_number _waiting_task",
    "calls/tools.py": "_invoking",
    "calls/wrappers.py": "start astart _request _open __enter__ make __exit__ end",
    "debuggee/store_recorder.py": "__init__ answer",
    "debuggee/task_calls.py": "is_early next_thread",
    "engines/isolation.py": "note_fork",
    "engines/langgraph/graph_calls.py": "begin claim _amend starts_again _first_of_owned",
    "engines/langgraph/loop.py": "__init__ __enter__ __exit__ __aexit__ unwinding check _first tick"
    " after_tick put_writes output_writes match_cached_writes amatch_cached_writes _report_cached",
    "engines/langgraph/merges.py": "update _fold",
    "engines/langgraph/node_wrappers.py": "invoke ainvoke _before _after _note_return",
    "engines/langgraph/private_api.py": "loop_of",
    "engines/langgraph/stores/hooks.py": "_batch _driver _passing_on",
    "engines/langgraph/stores/operations.py": "to_library",
    "engines/langgraph/stores/plain.py": "run",
    "engines/langgraph/stream_buffer.py": "restart release",
    "engines/langgraph/task_effects.py": "invoke ainvoke _attempt _report",
    "engines/langgraph/tasks.py": "__init__ _run _arun recall turn value",
    "engines/native/engine.py": "tap enter_task is_debugging",
    "engines/native/stores.py": "__init__ run",
    "runtime/execution/task_reports.py": "planned",
    "stores/access.py": "__init__ current_client serve serving drive drive_async unchanged at_once"
    " is_inner_call writes",
}
"""These lead to the program's own call, or make it, and so cannot be left out after a fault.

So do the closures that replace a library's functions. None may look into the program's values.
"""


def passes_through(code):
    names = PASS_THROUGH.get(Path(code.co_filename).relative_to(CORE).as_posix(), "")
    return "<locals>" in code.co_qualname or code.co_name in names.split()


@tool
def double(number: int):
    """Doubles a number."""
    return 2 * number


def program(api, is_async):
    """Returns all that it did and saw, in which a part that ran twice would show."""
    seen, store = [], api.InMemoryStore()
    model = FakeListChatModel(responses=["a", "b", "c"])
    transport = httpx.MockTransport(lambda request: seen.append("sent") or httpx.Response(200))
    chat = {"url": "http://127.0.0.1/v1/chat/completions", "json": {"model": "m", "messages": []}}

    def work(state):
        store.put(("notes",), "key", {"n": len(seen)})
        seen.append(store.get(("notes",), "key").value)
        seen.extend([model.invoke("hi").content, *(each.content for each in model.stream("hi"))])
        seen.append(double.invoke({"number": 2}))
        with pytest.raises(ValueError, match="number"):
            double.invoke({})
        with httpx.Client(transport=transport) as client:
            seen.extend([client.get("http://127.0.0.1/").text, client.post(**chat).text])
        return [api.Command(update={"log": [word]}) for word in ("two", "writes")]

    async def awork(state):
        await store.aput(("notes",), "key", {"n": len(seen)})
        seen.append((await store.aget(("notes",), "key")).value)
        seen.append((await model.ainvoke("hi")).content)
        seen.extend([each.content async for each in model.astream("hi")])
        seen.append(await double.ainvoke({"number": 2}))
        async with httpx.AsyncClient(transport=transport) as client:
            seen.append((await client.post(**chat)).text)
        return {"log": ["work"]}

    def ask(state):
        seen.append("asked")
        return {"log": [api.interrupt("Go on?")]}

    def route(state):
        seen.append(state["log"])
        return "fail"

    def fail(state):
        seen.append("failed")
        raise KeyError("its own")

    policy = (dropin.RetryPolicy if api.is_native else RetryPolicy)(
        initial_interval=0, jitter=False, max_attempts=2, retry_on=KeyError
    )
    builder = api.line(work=awork if is_async else work, inner=api.line(ask=ask).compile())
    builder.add_node(fail, retry_policy=policy).add_conditional_edges("inner", route)
    graph = builder.compile((dropin.InMemorySaver if api.is_native else InMemorySaver)())
    config = {"configurable": {"thread_id": "1"}}

    def run(given):
        return (
            asyncio.run(graph.ainvoke(given, config)) if is_async else graph.invoke(given, config)
        )

    try:
        seen.append(run({"log": []})["log"])
        run(api.Command(resume="yes"))
    except KeyError as error:
        seen.append(repr(error))
    return seen, graph.get_state(config).values


@contextlib.contextmanager
def entering_hooks(enter):
    """Calls `enter` with the frame of each function of the hooks that this thread enters."""

    def trace(frame, event, argument):
        if frame.f_code.co_filename.startswith(HOOKS) and frame.f_code.co_name[0] != "<":
            enter(frame)

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(before)


def is_deep_in_a_catcher(frame):
    """A fault there would take the same way out as one in the function that the catcher calls."""
    codes = (each.f_code for each, _ in traceback.walk_stack(frame.f_back.f_back))
    return any(each.co_name in CATCHERS and str(CORE) in each.co_filename for each in codes)


@pytest.mark.slow
@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
def test_a_fault_in_any_hook_costs_one_warning(api, folder, capfd, is_async):
    expected, alone, places = program(api, is_async), set(), set()
    assert expected[0][-3:] == ["failed", "failed", "KeyError('its own')"]

    def note(frame):
        code = frame.f_code
        is_runtime = code in alone and code.co_filename.startswith(str(CORE / "runtime"))
        if not (is_runtime or passes_through(code) or is_deep_in_a_catcher(frame)):
            places.add((code, frame.f_back.f_code))

    def outcome_with_fault_at(place):
        def fail(frame):
            if frame.f_code is place[0] and frame.f_back.f_code is place[1]:
                raise ZeroDivisionError

        with contextlib.suppress(ZeroDivisionError), entering_hooks(fail):
            return program(api, is_async)

    with entering_hooks(lambda frame: alone.add(frame.f_code)):
        program(api, is_async)
    with record(folder):
        with entering_hooks(note):
            assert program(api, is_async) == expected
        noticed = [at[0].co_qualname for at in places if outcome_with_fault_at(at) != expected]
    assert noticed == []
    assert len(places) > 15
    assert capfd.readouterr().err.count("graphdbg:") == 1


def test_a_run_that_could_not_be_read_is_listed_as_unfinished(api, folder, listed, monkeypatch):
    graph = api.line(one=lambda state: {"log": ["a"]}).compile()
    reader = (Task, "result") if api.is_native else (ChannelMap, "field_writes")
    with record(folder):
        with monkeypatch.context() as patch:
            patch.setattr(*reader, lambda *_: 1 / 0)
            assert graph.invoke({}) == {"log": ["a"]}
        graph.invoke({})
    assert [run["status"] for run in listed()] == ["unfinished", "finished"]


def test_a_fault_costs_no_run_that_streams_events(folder, monkeypatch):
    graph = dropin.StateGraph(dict).add_node("a", lambda _: {"n": 1}).set_entry_point("a").compile()
    with record(folder):
        monkeypatch.setattr(Task, "result", lambda *_: 1 / 0)
        assert [chunk for _, chunk in graph.stream({}, stream_mode=["events", "values"])].count(
            {"n": 1}
        )


def test_the_debugger_shows_such_a_fault(api, monkeypatch):
    reader = (Task, "result") if api.is_native else (ChannelMap, "field_writes")
    monkeypatch.setattr(*reader, lambda *_: 1 / 0)
    with debug(api.line(one=lambda state: {"log": ["a"]}).compile(), {}) as debugger:
        assert "ZeroDivisionError" in debugger.do("continue").text
