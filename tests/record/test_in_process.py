"""`with record(...)`: what is recorded, and that the program never pays for a failure of ours."""

import asyncio
import gc
import os
import shutil
import sys
import threading
import weakref
from typing import TypedDict

import pytest
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer

import provider as loopback
from driving import eventually
from graphdbg import debug, record
from graphdbg.cli.runs import select_runs
from graphdbg.core import END, START, StateGraph
from graphdbg.core.debuggee.record import recorder as recorder_module
from graphdbg.core.debuggee.record.process import this_process
from graphdbg.core.events import Answered
from graphdbg.core.recording import journal
from graphdbg.core.recording.event_builder import EventBuilder
from graphdbg.core.recording.file import RecordingError
from graphdbg.core.recording.reader import end_of
from graphdbg.core.values import scrubbing


def thread(name):
    return {"configurable": {"thread_id": name}}


def say(word):
    return lambda state: {"log": [word]}


def everything_in(folder):
    return repr(
        [
            list(journal.JournalReader(path, stream).new_documents())
            for path in folder.glob("*.graphdbg")
            for stream in (journal.ROWS, journal.SUMMARIES)
        ]
    )


def hold_writer():
    """Keep the writing thread busy until the event that this returns is set."""
    go, writing = threading.Event(), this_process().recorders[-1].writing
    writing.jobs.append((None, go.wait, (60,)))
    writing.wake()
    return go


def test_a_threads_turns_and_its_resumed_run_are_linked(api, folder, listed, opened, tmp_path):
    inner = api.line(ask=lambda state: {"log": [api.interrupt("Ship?")]}).compile()
    builder = api.line(pay=say("paid"), inner=lambda state: inner.invoke({}))
    with record(folder), api.SqliteSaver.from_conn_string(str(tmp_path / "t.db")) as saver:
        graph = builder.compile(saver)
        graph.invoke({}, thread("a"))
        graph.invoke({}, thread("b"))
        assert graph.invoke(api.Command(resume="yes"), thread("a")) == {"log": ["paid", "yes"]}
        builder.compile(saver).invoke({"log": ["again"]}, thread("a"))

    runs = listed()
    assert [(run["run"], run["thread"], run["status"]) for run in runs] == [
        (1, "a", "finished"),
        (2, "b", "interrupted"),
        (3, "a", "interrupted"),
    ]
    debugger = opened(runs[2])
    assert debugger.state == {"log": ["paid", "yes", "again"]}
    assert "inner" in debugger.do("blame log[1]").text
    assert debugger.do("runs").value == runs
    assert "Ship?" in opened(runs[1]).do("continue").text
    assert "The last is 3" in debugger.do("run 4").text


def test_a_run_that_another_worker_resumes_is_linked_with_it(api, folder, listed, opened, tmp_path):
    def ask(state):
        return {"log": [api.interrupt("Ship?")]}

    def elsewhere(given, name):
        with record(folder):
            graph.invoke(given, thread(name))

    with record(folder), api.SqliteSaver.from_conn_string(str(tmp_path / "t.db")) as saver:
        graph = api.line(pay=say("paid"), ask=ask).compile(saver)
        graph.invoke({"log": ["tea"]}, thread("a"))
        graph.invoke({"log": ["pot"]}, thread("b"))
        elsewhere(api.Command(resume="yes"), "a")
        graph.invoke({"log": ["cup"]}, thread("a"))

    runs = {run["message"]: run for run in listed()}
    first, other, rest, later = map(
        runs.get, ['{"log": ["tea"]}', '{"log": ["pot"]}', 'resume "yes"', '{"log": ["cup"]}']
    )
    statuses = [run["status"] for run in (first, other, rest, later)]
    assert statuses == ["resumed", "interrupted", "finished", "interrupted"]
    assert first["resumed_by"] == {"recording": rest["recording"], "run": 1}
    assert rest["resumes"] == {"recording": first["recording"], "run": 1}
    assert len(select_runs(folder, None, "tea").runs) == 2
    assert later["rules"] == [], "the question was answered, though not in this file"
    debugger = opened(later)
    assert "written by `pay`" in debugger.do("blame log[1]").text
    assert "not in this recording" in debugger.do("blame log[2]").text
    assert "came with the input" in debugger.do("blame log[3]").text


def test_an_answer_is_not_given_to_a_question_of_an_earlier_lap(
    api, folder, listed, opened, tmp_path
):
    def ask(state):
        return {"log": [api.interrupt(f"Lap {len(state['log'])}?")]}

    builder = api.line(ask=ask, act=lambda state: {})
    builder.add_conditional_edges("act", lambda state: "ask" if len(state["log"]) < 2 else END)
    with record(folder), api.SqliteSaver.from_conn_string(str(tmp_path / "t.db")) as saver:
        graph = builder.compile(saver)
        graph.invoke({"log": []}, thread("a"))
        with record(folder):
            graph.invoke(api.Command(resume="first"), thread("a"))
        graph.invoke(api.Command(resume="second"), thread("a"))

    outer, inner = listed()
    assert (outer["status"], inner["status"]) == ("finished", "resumed")
    assert inner["resumes"] == inner["resumed_by"] == {"recording": outer["recording"], "run": 1}
    assert opened(outer).session.recording.last(Answered, at=end_of(0)) is None


def test_concurrent_runs_each_step_by_themselves(api, folder, listed, opened):
    async def main():
        barrier = asyncio.Barrier(3)

        async def meet(state):
            await barrier.wait()
            return {"log": [state["log"][0] + "!"]}

        graph = api.line(one=meet, two=meet).compile()
        await asyncio.gather(*(graph.ainvoke({"log": [name]}) for name in "abc"))

    with record(folder):
        asyncio.run(main())
    assert len(listed()) == 3
    for run in listed():
        debugger = opened(run)
        name = debugger.state["log"][0]
        debugger.do("next")
        assert debugger.state == {"log": [name, name + "!"]}


def test_an_agents_calls_are_priced_and_its_key_stays_out(folder, listed, opened, monkeypatch):
    def weather(city: str) -> str:
        """Look up the weather."""
        return f"Sunny. {key}"

    key = "k3y-of-the-test-0123456789abcdef"
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with loopback.running() as server, record(folder):
        url = f"http://127.0.0.1:{server.server_port}/v1"
        agent = create_agent(ChatOpenAI(model="gpt-4o-mini", base_url=url, api_key=key), [weather])
        agent.invoke({"messages": [("user", "Is it\nraining?")]})

    (run,) = listed()
    debugger = opened(run)
    debugger.do("continue")
    calls = debugger.do("calls").value
    assert [call["name"] for call in calls] == ["gpt-4o-mini", "weather", "gpt-4o-mini"]
    assert run["message"] == "Is it raining?"
    assert run["tokens"] == sum(call["tokens_in"] + call["tokens_out"] for call in calls[::2])
    assert run["cost"] == pytest.approx(calls[0]["cost"] + calls[2]["cost"])
    assert "Sunny" in everything_in(folder)
    assert key not in everything_in(folder)


def test_a_failure_has_its_source_and_the_findings_of_a_debugged_run(api, folder, listed, opened):
    def divide(state):
        return {"log": [1 / 0]}

    graph = api.line(typo=lambda state: {"lgo": ["x"]}, divide=divide).compile()
    with record(folder), pytest.raises(ZeroDivisionError):
        graph.invoke({})
    with debug(graph, {}) as live:
        live.do("continue")
        expected = live.findings

    (run,) = listed()
    debugger = opened(run)
    assert "1 / 0" in debugger.do("continue").text + debugger.do("where").text
    assert (run["status"], run["error"]) == ("failed", "ZeroDivisionError: division by zero")
    assert run["findings"] == len(expected) > 0
    assert debugger.findings == expected
    assert "def divide" in debugger.session.topology.node("divide").code.text


def test_the_programs_thread_opens_no_file(api, folder, monkeypatch):
    def broken(state):
        raise ValueError

    # Compiling may read the source of the function that does it, once.
    graph = api.line(one=say("a"), two=broken).compile()
    readers = set()
    monkeypatch.setattr("linecache.getlines", lambda *_: readers.add(threading.get_ident()) or [])
    monkeypatch.setattr(
        os, "open", lambda *a, plain=os.open: readers.add(threading.get_ident()) or plain(*a)
    )
    with record(folder), pytest.raises(ValueError):
        graph.invoke({})
    assert len(readers) == 1
    assert threading.get_ident() not in readers


def test_a_fault_of_ours_costs_one_warning(api, folder, listed, monkeypatch, capfd):
    graph = api.line(one=say("a"), two=api.line(three=say("b")).compile()).compile()
    expected = graph.invoke({})
    with record(folder):
        with monkeypatch.context() as patch:
            patch.setattr(EventBuilder, "merged", lambda *_: 1 / 0)
            assert graph.invoke({}) == graph.invoke({}) == expected
        graph.invoke({})
    assert capfd.readouterr().err.count("graphdbg:") == 1
    assert [run["status"] for run in listed()] == ["unfinished", "unfinished", "finished"]


@pytest.mark.parametrize("is_subgraph", [False, True])
def test_a_graph_that_cannot_be_taken_up_runs_as_ever(api, folder, listed, capfd, is_subgraph):
    inner = api.line(one=say("a")).compile()
    graph = api.line(two=lambda state: inner.invoke({})).compile() if is_subgraph else inner
    with record(folder), pytest.MonkeyPatch.context() as patch:
        for engine in this_process()._engines.attached:
            adopt = engine.adopt
            patch.setattr(engine, "adopt", lambda it, f=adopt: 1 / 0 if it is inner else f(it))
        assert graph.invoke({}) == asyncio.run(graph.ainvoke({})) == {"log": ["a"]}
        api.line(three=say("b")).compile().invoke({})
    assert capfd.readouterr().err.count("graphdbg:") == 1
    assert {run["status"] for run in listed()[:-1]} <= {"unfinished"}
    assert len(listed()) + select_runs(folder, None).folder.dropped == 3


def test_a_folder_that_cannot_be_made_costs_one_warning(api, tmp_path, capfd):
    (tmp_path / "file").write_text("mine")
    graph = api.line(one=say("a")).compile()
    with record(tmp_path / "file" / "runs"):
        assert [graph.invoke({}) for _ in range(30)] == [{"log": ["a"]}] * 30
    (warning,) = capfd.readouterr().err.splitlines()
    assert "cannot be written: Not a directory" in warning


def test_recording_goes_on_after_the_folder_is_cleared(api, folder, listed, capfd):
    graph = api.line(one=say("a")).compile()
    with record(folder):
        graph.invoke({})
        this_process().flush()
        shutil.rmtree(folder)
        eventually(lambda: this_process().recorders[-1].file.is_full)
        graph.invoke({"log": ["later"]})
    assert [run["message"] for run in listed()] == ['{"log": ["later"]}']
    assert capfd.readouterr().err == ""


def test_a_file_replaces_only_a_recording(api, tmp_path, listed, capfd):
    graph, path = api.line(one=say("a")).compile(), tmp_path / "run.graphdbg"
    for count in 2, 1:
        with record(path):
            graph.batch([{}] * count)
        assert len(listed(path)) == count
    assert path.stat().st_mode & 0o077 == 0
    path.write_text("my notes")
    with record(path):
        graph.invoke({})
    assert path.read_text() == "my notes"
    assert "left as it is" in capfd.readouterr().err


def test_under_overload_whole_runs_are_dropped_and_counted(api, folder, listed, monkeypatch):
    monkeypatch.setattr(recorder_module, "OVERLOADED", 60)
    graph = api.line(one=say("a"), two=api.line(three=say("b")).compile()).compile()
    with record(folder):
        go = hold_writer()
        for _ in range(20):
            graph.invoke({})
        go.set()
    kept, dropped = listed(), select_runs(folder, None).folder.dropped
    assert {run["status"] for run in kept} == {"finished"}
    assert (len(kept) + dropped, dropped > 10) == (20, True)


def test_a_backlog_does_not_outlast_its_secrets(api, folder, monkeypatch):
    monkeypatch.setattr(scrubbing, "_MOST_KNOWN", 8)
    monkeypatch.setattr(scrubbing, "_known", scrubbing.KnownSecrets())
    monkeypatch.setattr(scrubbing, "_environment", {})
    graph = api.line(
        one=lambda state, config: {"log": [config["configurable"]["api_key"]]}
    ).compile()
    with record(folder):
        go = hold_writer()
        monkeypatch.setenv("SHOP_API_KEY", "hunter-in-the-environment")
        api.line(one=say(os.environ["SHOP_API_KEY"])).compile().invoke({})
        monkeypatch.delenv("SHOP_API_KEY")
        for number in range(20):
            graph.invoke({}, {"configurable": {"api_key": f"hunter{number}-of-one-request"}})
        go.set()
    assert "hunter" not in everything_in(folder)


def test_the_oldest_files_make_room_and_others_are_left(api, folder, listed):
    folder.mkdir()
    (folder / "mine.graphdbg").touch()
    graph = api.line(one=lambda state: {"log": [os.urandom(2000).hex()]}).compile()
    with record(folder, max_size=0.05):
        for number in range(60):
            graph.invoke({"log": [number]})
            this_process().flush()
    assert sum(path.stat().st_size for path in folder.iterdir()) < 0.06 * 2**20
    assert "[59]" in listed()[-1]["message"]
    assert len(listed()) < 30
    assert (folder / "mine.graphdbg").exists()


@pytest.mark.slow
def test_graphs_that_are_compiled_for_each_run_are_let_go(api, folder):
    graphs = weakref.WeakSet()
    with record(folder):
        for _ in range(45):
            graphs.add(builder := api.line(one=say("a")))
            builder.compile().invoke({})
        gc.collect()
        assert len(graphs) <= 35


def test_an_encrypted_threads_values_are_left_out(folder, listed, opened, monkeypatch):
    class Reversing:
        def encrypt(self, data):
            return "reversed", data[::-1]

        def decrypt(self, name, data):
            return data[::-1]

    def lookup(name: str) -> str:
        """Find a patient."""
        raise KeyError("gall" + "stones")

    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    saver = InMemorySaver(serde=EncryptedSerializer(Reversing()))
    with loopback.running() as server, record(folder), pytest.raises(KeyError):
        url = f"http://127.0.0.1:{server.server_port}/v1"
        agent = create_agent(ChatOpenAI(base_url=url, api_key="k"), [lookup], checkpointer=saver)
        agent.invoke({"messages": [("user", "Has Ada got gall" + "stones?")]}, thread("t"))
    assert "gallstones" not in everything_in(folder)
    debugger = opened(listed()[0])
    for command in (
        "step",
        "into",
        "continue",
        "calls",
        "call 1",
        "call 2",
        "diff",
        "print messages",
    ):
        assert debugger.do(command).ok, command
    assert debugger.status == "failed"


def test_a_journal_that_is_cut_anywhere_opens_and_a_changed_one_is_refused(api, tmp_path, listed):
    graph, path = api.line(one=say("a")).compile(), tmp_path / "run.graphdbg"
    with record(path):
        for _ in range(3):
            graph.invoke({})
            this_process().flush()
    whole = path.read_bytes()
    counts = []
    for size in range(len(journal.MAGIC) + 1, len(whole), 97):
        path.write_bytes(whole[:size])
        counts.append(len(listed(path)))
    assert (counts == sorted(counts), set(counts) >= {0, 1, 2}) == (True, True)
    path.write_bytes(whole[:100] + bytes([whole[100] ^ 1]) + whole[101:])
    with pytest.raises(RecordingError, match="fails its checksum"):
        debug(path)


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("compiles", [False, True])
def test_memory_stays_flat(folder, compiles):
    def build():
        builder = StateGraph(TypedDict("State", {"text": str}))
        builder.add_node("shout", lambda state: {"text": state["text"].upper()})
        return builder.add_edge(START, "shout").add_edge("shout", END).compile()

    graph, blocks, runs = build(), [], 5000
    with record(folder):
        for number in range(runs):
            (build() if compiles else graph).invoke({"text": f"run {number} " * 20}, thread(number))
            if number % 500 == 499:
                this_process().flush()
                gc.collect()
                blocks.append(sys.getallocatedblocks())
    # Bounded caches fill and are emptied, so the count rises and falls by some thousands.
    assert min(blocks[-3:]) - max(blocks[:5]) < runs
