"""What the checkpointers promise."""

import asyncio
import collections
import dataclasses
import datetime
import enum
import random
import shutil
import sqlite3
import string
import subprocess
import sys
import threading
import uuid
from contextlib import closing
from decimal import Decimal
from pathlib import Path
from typing import Any, TypedDict

import pydantic
import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.sqlite import SqliteSaver as LangGraphSaver

from graphdbg.core import (
    AsyncSqliteSaver,
    CheckpointError,
    Command,
    InMemorySaver,
    SqliteSaver,
    ThreadConflictError,
)
from graphdbg.core import dropin as api
from runtime import apis
from runtime.databases import bytes_of_values, opened, size_of, sql
from runtime.programs import counter, stored
from runtime.programs.observe import Calls, ask, detail, thread, wire

FIXTURES = Path(__file__).with_name("fixtures")
Colour = enum.Enum("Colour", "RED GREEN")
Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass
class Parcel:
    kilos: float


class Address(pydantic.BaseModel):
    lines: tuple[str, ...]


class Anything(TypedDict):
    value: Any


@pytest.fixture(params=["memory", "path", "url"], ids=["memory", "sqlite", "postgres"])
def saver(request):
    if request.param == "memory":
        yield InMemorySaver()
    else:
        with opened(request.getfixturevalue(request.param)) as saver:
            yield saver


def start(*arguments):
    command = [sys.executable, counter.__file__, *map(str, arguments)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def saved_log(database):
    with opened(database) as saver:
        if isinstance(saver, SqliteSaver):
            assert saver.conn.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        return wire(api, "START>count").compile(saver).get_state(thread()).values["log"]


@pytest.mark.slow
def test_after_a_kill_only_the_step_in_flight_runs_again(database):
    moments, last = random.Random(5), 0
    for _ in range(5):
        with start(database, "count") as process:
            steps = [process.stdout.readline() for _ in range(moments.randint(1, 150))]
            process.kill()
            steps = [int(line) for line in [*steps, *process.stdout] if line.endswith("\n")]
        assert steps[0] in (last, last + 1)
        last = steps[-1]
        assert saved_log(database) in (list(range(last)), list(range(last + 1)))


def test_two_processes_on_one_thread_lose_no_turn_silently(database):
    with start(database, "turns", "a") as first, start(database, "turns", "b") as second:
        for process in first, second:
            assert process.stdout.readline() == "ready\n"
        for process in first, second:
            print(file=process.stdin, flush=True)
        reported = first.stdout.read().split() + second.stdout.read().split()
    assert (first.returncode, second.returncode) == (0, 0)
    assert reported
    assert set(reported) <= set(saved_log(database))


def test_the_run_that_was_overtaken_is_told(saver):
    graph = wire(api, "START>a>b").compile(saver)
    overtaken = graph.stream({}, thread())
    next(overtaken)
    assert graph.invoke({}, thread()) == {"log": ["a", "a", "b"]}
    with pytest.raises(ThreadConflictError, match="Another run changed the thread 't'"):
        list(overtaken)


def test_values_come_back_exactly(database):
    zone = datetime.timezone(datetime.timedelta(hours=2), "EET")
    value = [
        (1, True, 1.0, 2**80, -0.0, "\ud800", b"\xff", None),
        {frozenset({1}): {2}, 3: collections.deque([1], 4)},
        datetime.datetime(2031, 1, 2, tzinfo=zone),
        [Decimal("1.50"), uuid.UUID(int=7), Path("a/b"), Colour.RED, Pair(1, (2,))],
        [Parcel(1.5), Address(lines=("a",)), AIMessage("hi", id="1")],
    ]
    builder = wire(api, "START>a", Anything, a=lambda s: {"value": value})
    with opened(database) as saver:
        builder.compile(saver).invoke({}, thread())
    with opened(database) as saver:
        assert repr(builder.compile(saver).get_state(thread()).values["value"]) == repr(value)


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        (
            lambda s: {"value": {"db": [threading.Lock()]}},
            r"`a` wrote <lock> at `value\['db'\]\[0\]`",
        ),
        (lambda s: s["value"].append(len), r"After `a`, the state holds .* at `value\[0\]`"),
        (lambda s: api.Send("b", {"f": len}), r"A Send of `a` to `b` carries .* at `arg\['f'\]`"),
        (lambda s: api.interrupt([len]), r"`a` asked with .* at `value\[0\]`"),
    ],
)
def test_a_value_that_would_not_come_back_stops_the_run(saver, action, expected):
    calls = Calls()
    graph = wire(api, "START>a>b", Anything, a=action, b=calls.node("b")).compile(saver)
    with pytest.raises(TypeError, match=expected):
        graph.invoke({"value": []}, thread())
    assert calls.counts() == {}


def test_changes_in_place_do_not_reach_a_checkpoint(saver):
    graph = wire(
        api, "START>a>b", Anything, a=lambda s: s["value"][0].append("a"), b=lambda s: None
    )
    graph = graph.compile(saver)
    graph.invoke({"value": [[]]}, thread())["value"][0].append("result")
    graph.get_state(thread()).values["value"][0].append("state")
    values = [state.values.get("value") for state in graph.get_state_history(thread())]
    assert values == [[["a"]], [["a"]], [[]], None]


def test_a_message_changed_between_turns_stays_as_it_was_saved(saver):
    graph = wire(api, "START>a", api.MessagesState, a=lambda s: None).compile(saver)
    first = graph.invoke({"messages": "one"}, thread())
    first["messages"][0].content = "changed"
    assert [m.content for m in graph.invoke({"messages": "two"}, thread())["messages"]] == [
        "one",
        "two",
    ]


def test_a_checkpoint_that_the_graph_no_longer_fits_is_refused(saver):
    wire(api, "START>a>review").compile(saver, interrupt_before=["review"]).invoke({}, thread())
    renamed = wire(api, "START>a>reviews").compile(saver)
    with pytest.raises(CheckpointError, match=r"about to run `review`.* Did you mean `reviews`"):
        renamed.invoke(None, thread())
    with pytest.raises(CheckpointError, match="holds `log`, which the graph's state no longer has"):
        wire(api, "START>a>review", Anything).compile(saver).invoke(None, thread())
    renamed.update_state(thread(), None, as_node="a")
    assert renamed.invoke(None, thread()) == {"log": ["a", "reviews"]}


def write_with_langgraph(path):
    with LangGraphSaver.from_conn_string(str(path)) as saver:
        wire(apis.langgraph, "START>a").compile(saver).invoke({}, thread())


def write_a_later_format(path):
    shutil.copy(FIXTURES / "format-1.sqlite", path)
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 2")


@pytest.mark.parametrize(
    ("write", "expected"),
    [
        (write_with_langgraph, "not one of graphdbg's"),
        (write_a_later_format, "format 2"),
        (lambda path: path.write_text("notes " * 99), "file is not a database"),
    ],
)
def test_another_format_is_refused_and_left_untouched(path, write, expected):
    write(path)
    before = path.read_bytes()
    with pytest.raises(CheckpointError, match=expected), SqliteSaver.from_conn_string(path):
        pass
    assert path.read_bytes() == before


def test_format_1_opens_whole_and_resumes(database):
    if isinstance(database, Path):
        shutil.copy(FIXTURES / "format-1.sqlite", database)
    else:
        sql(database, (FIXTURES / "format-1.sql").read_text("utf-8"))
    fresh = stored.build(InMemorySaver())
    stored.pause(fresh)

    def everything(graph):
        states = [
            graph.get_state(stored.THREAD, subgraphs=True),
            *graph.get_state_history(stored.THREAD),
        ]
        return [
            detail(
                state._replace(
                    values=repr(state.values), tasks=state.tasks * (state.next != ("__start__",))
                )
            )
            for state in states
        ]

    with opened(database) as saver:
        graph = stored.build(saver)
        assert everything(graph) == everything(fresh)
        assert graph.invoke(Command(resume="large"), stored.THREAD) == {
            "details": stored.DETAILS,
            "log": ["hat", "scarf", "label", "pack", "ship"],
            "verdict": "red large",
        }


def test_async_calls_and_deleting_a_thread(path):
    async def main():
        async with AsyncSqliteSaver.from_conn_string(path) as saver:
            graph = wire(api, "START>a START>b", b=ask(api, "q")).compile(saver)
            for name in "tu":
                await graph.ainvoke({}, thread(name))
            await saver.adelete_thread("u")
            answered = await graph.ainvoke(Command(resume="r"), thread())
            return answered, (await graph.aget_state(thread("u"))).values

    assert asyncio.run(main()) == ({"log": ["a", "q=r"]}, {})


def test_credentials_in_the_config_are_not_stored(path):
    with SqliteSaver.from_conn_string(path) as saver:
        config = {"configurable": {"thread_id": "t", "api_key": "hush-hush"}}
        wire(api, "START>a").compile(saver).invoke({}, config)
    assert b"hush-hush" not in path.read_bytes()


def test_a_long_chat_takes_linear_space(database):
    letters = random.Random(1)

    def talk(state):
        return {"messages": AIMessage("".join(letters.choices(string.ascii_letters, k=200)))}

    builder = wire(api, "START>talk", api.MessagesState, talk=talk)
    builder.add_conditional_edges("talk", lambda s: "talk" if len(s["messages"]) < 1000 else [])
    with opened(database) as saver:
        builder.compile(saver).invoke({}, thread())
    # On PostgreSQL, a hundredth of what LangGraph takes.
    assert size_of(database) < (890_000 if isinstance(database, Path) else 1_430_000)


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("row_factory", sqlite3.Row),
        ("row_factory", lambda cursor, row: dict(zip(cursor.description, row, strict=True))),
        ("text_factory", bytes),
        ("isolation_level", "EXCLUSIVE"),
    ],
)
def test_a_connection_keeps_the_settings_that_its_program_gave_it(path, setting, value):
    builder = wire(api, "START>a START>ask", a=lambda s: {"log": ["a" * 99]}, ask=ask(api, "q"))
    with closing(sqlite3.connect(path, check_same_thread=False)) as connection:
        setattr(connection, setting, value)
        builder.compile(SqliteSaver(connection)).invoke({}, thread())
        saver = SqliteSaver(connection)
        graph = builder.compile(saver)
        assert graph.get_state(thread()).next == ("ask",)
        assert graph.invoke(Command(resume=1), thread())["log"] == ["a" * 99, "q=1"]
        assert (saver.threads(), saver.namespaces("t")) == (["t"], [""])
        assert getattr(connection, setting) == value


def test_a_database_that_cannot_be_used_says_why(path):
    with SqliteSaver.from_conn_string(path) as saver:
        graph = wire(api, "START>a").compile(saver)
        graph.invoke({}, thread())
    with pytest.raises(CheckpointError, match="must stay open"):
        graph.invoke({}, thread())
    with pytest.raises(TypeError, match="from_conn_string"):
        SqliteSaver(path)

    damaged = path.read_bytes()[:4096].ljust(path.stat().st_size, b"\1")
    path.write_bytes(damaged)
    with SqliteSaver.from_conn_string(path) as saver, pytest.raises(CheckpointError):
        wire(api, "START>a").compile(saver).invoke({}, thread())
    assert path.read_bytes() == damaged


def waiting_join(name):
    return wire(api, f"START>a START>b>ask a+ask>{name}", ask=ask(api, "q"))


def finished_goto(name):
    return wire(api, f"START>a START>ask {name}", a=lambda s: Command(goto=name), ask=ask(api, "q"))


def finished_write(name):
    schema = TypedDict("State", {"log": list, name: int})
    return wire(api, "START>a START>ask", schema, a=lambda s: {name: 1}, ask=ask(api, "q"))


@pytest.mark.parametrize("build", [waiting_join, finished_goto, finished_write])
def test_a_lost_name_is_noticed_wherever_a_paused_step_holds_it(saver, build):
    build("before").compile(saver).invoke({}, thread())
    with pytest.raises(CheckpointError, match="`before`"):
        build("after").compile(saver).invoke(Command(resume=1), thread())


def test_each_checkpoint_of_a_chat_that_is_changed_in_place_is_what_the_next_step_saw(saver):
    chance, seen = random.Random(1), []

    def look(messages):
        return [(message.content, dict(message.additional_kwargs)) for message in messages]

    def speak(state):
        seen.append(look(state["messages"]))
        return {"messages": [AIMessage("new") for _ in range(chance.choice([1, 1, 1, 3, 40]))]}

    def meddle(state):
        messages = state["messages"]
        message = chance.choice([messages[-1], chance.choice(messages[-9:]), *messages[:1]])
        if chance.random() < 0.2:
            message.content += "!"
        elif chance.random() < 0.2:
            message.additional_kwargs["turn"] = len(seen)
        messages.append(AIMessage("only in the router's view"))
        return "speak" if len(seen) < 60 else []

    builder = wire(api, "START>speak", api.MessagesState, speak=speak)
    graph = builder.add_conditional_edges("speak", meddle).compile(saver)
    result = graph.invoke({"messages": []}, thread())
    states = list(graph.get_state_history(thread()))[-2::-1]
    assert [look(state.values["messages"]) for state in states] == [*seen, look(result["messages"])]
    assert all(message.content.startswith("new") for message in result["messages"])


@pytest.mark.parametrize(
    "change",
    [
        lambda chat: setattr(chat[3], "content", "changed"),
        lambda chat: chat[3].additional_kwargs.update(flag=True),
        lambda chat: chat[3].additional_kwargs.update(
            renamed=chat[3].additional_kwargs.pop("flag")
        ),
        lambda chat: chat[40].response_metadata.update(late=None),
        lambda chat: chat[40].tool_calls.append({"name": "a", "args": {}, "id": "1"}),
        lambda chat: setattr(chat[40], "extra", 1),
        lambda chat: chat[70].additional_kwargs["seen"].add(2),
        lambda chat: setattr(chat[71], "content", "beside a message that is not plain"),
        lambda chat: chat.insert(0, chat.pop(250)),
    ],
)
def test_a_change_in_place_is_seen_in_a_long_chat_that_has_long_stayed_the_same(change):
    def speak(state):
        if len(state["messages"]) == 305:
            change(state["messages"])
        return {"messages": [AIMessage("new")]}

    builder = wire(api, "START>speak", api.MessagesState, speak=speak)
    builder.add_conditional_edges("speak", lambda s: "speak" if len(s["messages"]) < 307 else [])
    graph = builder.compile(InMemorySaver())
    old = [AIMessage(str(n), additional_kwargs={"flag": 1}) for n in range(300)]
    old[70].additional_kwargs["seen"] = {1}
    result = graph.invoke({"messages": old}, thread())
    assert repr(graph.get_state(thread()).values) == repr(result)


def chat(saver):
    def reply(state):
        return {"messages": AIMessage(random.Random(len(state["messages"])).randbytes(2000).hex())}

    return wire(api, "START>reply", api.MessagesState, reply=reply).compile(saver)


@pytest.mark.slow
def test_a_chat_that_passes_between_machines_is_stored_once(database):
    with opened(database) as first, opened(database) as second:
        for turn in range(30):
            with opened(database) as fresh:
                saver = (first, second, fresh)[turn % 3]
                result = chat(saver).invoke({"messages": f"turn {turn}"}, thread())
        assert chat(first).get_state(thread()).values == result
    assert len(result["messages"]) == 60
    # The replies alone are 120 kB, and storing them all again at each turn would take 2 MB.
    assert bytes_of_values(database) < 160_000


def test_more_chats_at_once_than_a_saver_keeps_at_hand_are_stored_once(database):
    with opened(database) as saver:
        builder = chat(None).builder.add_conditional_edges(
            "reply", lambda state: "reply" if len(state["messages"]) < 8 else []
        )
        graph = builder.compile(saver)
        list(zip(*(graph.stream({"messages": []}, thread(n)) for n in range(70)), strict=True))
    assert bytes_of_values(database) < 1.2 * 70 * 8 * 4000


def test_a_task_that_another_machine_finished_is_built_upon(database):
    """Its values lie in later rows than those that the first machine has reserved."""

    def work(state):
        if not tried:
            tried.append(True)
            raise ConnectionError
        return {"log": [["b" * 99]]}

    tried = []
    builder = wire(
        api, "START>a>work a>ask", a=lambda s: {"log": ["a" * 99]}, work=work, ask=ask(api, "q")
    )
    with opened(database) as first, opened(database) as second:
        with pytest.raises(ConnectionError):
            builder.compile(first).invoke({}, thread())
        builder.compile(second).invoke(None, thread())
        result = builder.compile(first).invoke(Command(resume=1), thread())
    assert result["log"] == saved_log(database) == ["a" * 99, "q=1", ["b" * 99]]


def test_a_thread_that_another_machine_deleted_starts_afresh(database):
    with opened(database) as first, opened(database) as second:
        chat(first).invoke({"messages": "one"}, thread())
        running = chat(first).stream({"messages": "two"}, thread(), stream_mode="values")
        next(running)
        second.delete_thread("t")
        with pytest.raises(ThreadConflictError):
            list(running)
        assert second.threads() == []
        result = chat(first).invoke({"messages": "one"}, thread())
        assert chat(second).get_state(thread()).values == result
        assert len(result["messages"]) == 2


def test_parallel_subgraphs_save_to_one_thread(database):
    inner = wire(api, "START>a>ask", a=lambda s: {"log": [s["note"] * 99]}, ask=ask(api, "q"))
    builder = wire(api, "inner", inner=inner.compile())
    sends = [api.Send("inner", {"note": note}) for note in "uvwxyz"]
    builder.add_conditional_edges(api.START, lambda s: sends)
    with opened(database) as saver:
        graph = builder.compile(saver)
        graph.invoke({}, thread())
    with opened(database) as saver:
        tasks = builder.compile(saver).get_state(thread(), subgraphs=True).tasks
        assert [task.state.values["log"] for task in tasks] == [[n * 99] for n in "uvwxyz"]


def test_savers_of_one_database_know_it(database):
    with opened(database) as first, opened(database) as second, opened(Path(":memory:")) as other:
        assert first.database() == second.database() != other.database()
