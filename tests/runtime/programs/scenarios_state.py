"""State schemas, reducers, Overwrite and messages."""

import operator
from dataclasses import dataclass, field
from typing import Annotated, TypedDict

from runtime.programs.observe import after, mark, outcome, wire


def partial_updates_keep_other_keys_and_drop_unknown_ones(api):
    graph = wire(
        api,
        "START>a>b>c>END",
        a=lambda s: {"n": 1, "stray": True},
        b=lambda s: None,
        c=lambda s: {"n": s["n"] + 1, "log": sorted(s)},
    ).compile()
    return graph.invoke({"note": "kept", "extra": 0})


def node_return_values(api):
    def run(value):
        graph = wire(api, "START>a", a=lambda s: value).compile()
        return outcome(graph.invoke, {"n": 1})

    return [run(value) for value in ({}, {"n": None}, "text", 7, [{"n": 2}])]


def dataclass_state(api):
    @dataclass
    class Order:
        item: str
        count: int = 2
        log: Annotated[list, operator.add] = field(default_factory=list)

    def pack(order):
        return {"log": [type(order).__name__, order.item * order.count]}

    graph = wire(api, "START>pack", Order, pack=pack).compile()
    return [
        graph.invoke({"item": "x"}),
        graph.invoke(Order("y", 3)),
        outcome(graph.invoke, {"count": 1}),
    ]


def pydantic_state_is_validated_when_a_node_reads_it(api):
    from pydantic import BaseModel

    class Meter(BaseModel):
        level: int
        unit: str = "m"

    def run(paths, level, update):
        nodes = {"a": lambda m: update, "b": lambda m: {"unit": repr(m.level)}}
        graph = wire(api, paths, Meter, **nodes).compile()
        return outcome(graph.invoke, {"level": level})

    return [
        run("START>b", "4", None),
        run("START>b", "high", None),
        run("START>a", 1, {"level": "high"}),
        run("START>a>b", 1, {"level": "high"}),
    ]


def input_output_and_private_schemas(api):
    class Question(TypedDict):
        question: str

    class Answer(TypedDict):
        answer: list

    class Whole(Question, Answer):
        draft: str

    class Scratch(TypedDict):
        secret: str

    def think(state: Whole):
        return {"secret": "/".join(sorted(state)), "draft": "d"}

    def reply(state: Scratch):
        return {"answer": [dict(state)]}

    builder = api.StateGraph(Whole, input_schema=Question, output_schema=Answer)
    graph = wire(api, "START>think>reply", builder, think=think, reply=reply).compile()
    return graph.invoke({"question": "q", "draft": "smuggled"})


def reducer_keys_start_from_their_empty_type(api):
    class Kinds(TypedDict):
        items: Annotated[list[str], operator.add]
        total: Annotated[int, operator.add]
        text: Annotated[str, operator.add]
        table: Annotated[dict, operator.or_]
        maybe: Annotated[int | None, operator.add]
        bare: list

    graph = wire(api, "START>a", Kinds, a=lambda s: {"bare": sorted(s)}).compile()
    return graph.invoke({})


def first_write_is_reduced_only_when_the_type_has_an_empty_value(api):
    def pair(old, new):
        return f"({old},{new})"

    class Folds(TypedDict):
        typed: Annotated[str, pair]
        optional: Annotated[str | None, pair]

    write = {"typed": "a", "optional": "a"}
    graph = wire(api, "START>a", Folds, a=lambda s: write).compile()
    return [graph.invoke({}), graph.invoke({"typed": "in", "optional": "in"})]


def parallel_writes_are_reduced_in_name_order(api):
    paths = "START>pear START>apple START>n10 START>n9 START>Zest"
    graph = wire(api, paths, apple=after(0.03, mark("apple"))).compile()
    return graph.invoke({"log": ["in"]})


def parallel_writes_without_a_reducer_conflict(api):
    def run(left, right):
        builder = wire(api, "START>a START>b", a=lambda s: left, b=lambda s: right)
        return outcome(builder.compile().invoke, {})

    return [
        run({"n": 1}, {"n": 2}),
        run({"n": 1}, {"n": 1}),
        run({"n": 1}, {"note": "other key"}),
    ]


def overwrite_bypasses_the_reducer(api):
    def run(value):
        builder = wire(api, "START>a>reset>b", reset=lambda s: {"log": value})
        return builder.compile().invoke({"log": ["in"]})

    return [run(api.Overwrite(["fresh"])), run({"__overwrite__": ["fresh"]})]


def add_messages_converts_appends_and_replaces(api):
    old = [{"role": "user", "content": "one", "id": "id-1"}, ("system", "two")]
    edit = {"role": "assistant", "content": "uno", "id": "id-1"}
    return [
        api.add_messages([], "bare text"),
        api.add_messages(old, [("ai", "three"), edit]),
        api.add_messages(old, [("system", "two")]),
        outcome(api.add_messages, [], [("narrator", "unknown role")]),
    ]


def messages_can_be_removed(api):
    def run(*update):
        schema = api.MessagesState
        builder = wire(api, "START>a", schema, a=lambda s: {"messages": list(update)})
        given = [{"role": "user", "content": c, "id": f"id-{c}"} for c in "xyz"]
        return outcome(builder.compile().invoke, {"messages": given})

    wipe = api.RemoveMessage(id=api.REMOVE_ALL_MESSAGES)
    return [
        run(api.RemoveMessage(id="id-y")),
        run(api.RemoveMessage(id="id-absent")),
        run(("ai", "lost"), wipe, ("ai", "summary")),
    ]
