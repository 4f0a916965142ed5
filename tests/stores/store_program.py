"""A script that makes random calls to a store, from its top level and its nodes, and prints them.

Its arguments are the kind of store, where that is, and a seed. With `fill` for a seed it writes
the items that are there beforehand, and with `dump` it prints all that is stored.
"""

import asyncio
import contextlib
import functools
import json
import operator
import os
import random
import sqlite3
import sys
import zlib
from typing import Annotated, TypedDict

from langgraph.graph import START, StateGraph
from langgraph.store.memory import InMemoryStore

KIND, PLACE, SEED = sys.argv[1:]
NAMESPACES = [("users", "ada"), ("users", "Bo"), ("users",), ("docs", "a", "b")]
WORDS = ["tea", "coffee", "milk", "water", "bread"]
FILTERS = [None, None, {"word": "tea"}, {"n": {"$gt": 8}}, {"n": {"$ne": 3}, "word": "milk"}]


def embed(texts):
    return [
        [random.Random(zlib.crc32(text.encode()) + n).random() for n in range(4)] for text in texts
    ]


INDEX = {"dims": 4, "embed": embed}
HAS_INDEX = KIND in ("memory", "file") or (
    "sqlite" in KIND and hasattr(sqlite3.Connection, "enable_load_extension")
)


def file_store():
    class FileStore(InMemoryStore):
        """It saves itself in its own methods, and not in its batch."""

        def __init__(self):
            super().__init__(index=INDEX)
            if os.path.exists(PLACE):
                with open(PLACE) as file:
                    self.batch([PutOp(tuple(row[0]), *row[1:]) for row in json.load(file)])

        def put(self, *args, **kwargs):
            super().put(*args, **kwargs)
            self.save()

        def delete(self, namespace, key):
            super().delete(namespace, key)
            self.save()

        def save(self):
            with open(PLACE, "w") as file:
                json.dump([[i.namespace, i.key, i.value] for i in self.search((), limit=999)], file)

    from langgraph.store.base import PutOp

    return FileStore()


def opened():
    if KIND in ("memory", "native"):
        return contextlib.nullcontext(InMemoryStore(**({"index": INDEX} if HAS_INDEX else {})))
    if KIND == "file":
        return contextlib.nullcontext(file_store())
    if "sqlite" in KIND:
        from langgraph.store.sqlite import AsyncSqliteStore, SqliteStore

        cls = AsyncSqliteStore if "async" in KIND else SqliteStore
        return cls.from_conn_string(PLACE, index=INDEX if HAS_INDEX else None)
    from langgraph.store.postgres import AsyncPostgresStore, PostgresStore

    return (AsyncPostgresStore if "async" in KIND else PostgresStore).from_conn_string(PLACE)


def random_call(dice):
    namespace, key = dice.choice(NAMESPACES), dice.choice("abcd")
    match dice.choice(["put", "put", "put", "get", "delete", "search", "search", "list", "bad"]):
        case "put":
            value = {"word": dice.choice(WORDS), "n": dice.randrange(20), "id": (dice.random(),)}
            return "put", (namespace, key, value), {}
        case "get" | "delete" as name:
            return name, (namespace, key), {}
        case "list":
            options = [
                {"max_depth": 1},
                {"prefix": ("users",)},
                {"suffix": ("*", "b")},
                {"offset": 1},
            ]
            return "list_namespaces", (), dice.choice(options)
        case "bad":
            return "put", (("a.b",), key, {}), {}
    options = {"filter": dice.choice(FILTERS), "limit": 99}
    if HAS_INDEX and dice.random() < 0.5:
        options |= {"query": dice.choice(WORDS), "limit": 3}
    elif "postgres" in KIND:
        options |= {"limit": 3, "offset": dice.randrange(2)}
    return "search", (namespace[: dice.randrange(3)],), options


def shown(result):
    if hasattr(result, "key"):
        score = getattr(result, "score", None)
        return [result.namespace, result.key, result.value, score and round(score, 4)]
    return [shown(each) for each in result] if isinstance(result, list) else result


def make(store, name, args, options, prefix):
    return getattr(store, prefix + name)(*args, **options)


def calls(store, label, count):
    """Yields what each call gives, and is sent its value."""
    dice, lines = random.Random(f"{SEED} {label}"), []
    for _ in range(count):
        name, args, options = random_call(dice)
        if KIND in ("memory", "file", "native") and name == "list_namespaces":
            continue  # LangGraph's lists every namespace that was ever asked about.
        try:
            result = shown((yield functools.partial(make, store, name, args, options)))
        except ValueError as error:
            result = type(error).__name__
        if name == "search" and "postgres" not in KIND and "query" not in options:
            result.sort(key=repr)  # SQLite orders by whole seconds.
        lines.append(f"{name} {args} {options} -> {result}")
    return lines


def run(steps):
    with contextlib.suppress(StopIteration):
        call = next(steps)
        while True:
            try:
                result = call("")
            except ValueError as error:
                call = steps.throw(error)
            else:
                call = steps.send(result)


async def run_async(steps):
    with contextlib.suppress(StopIteration):
        call = next(steps)
        while True:
            try:
                result = await call("a")
            except ValueError as error:
                call = steps.throw(error)
            else:
                call = steps.send(result)


class State(TypedDict, total=False):
    log: Annotated[list[str], operator.add]


def graph_on(store):
    def node(label):
        def collect(lines):
            lines += yield from calls(store, label, 25)

        def plain(state):
            run(collect(lines := []))
            return {"log": lines}

        async def awaiting(state):
            await run_async(collect(lines := []))
            return {"log": lines}

        return label, awaiting if "async" in KIND else plain

    builder = StateGraph(State).add_sequence([node("a"), node("b"), node("c")])
    return builder.add_edge(START, "a").compile(store=store)


def script(store):
    if hasattr(store, "setup"):
        yield lambda _: store.setup()
    if SEED == "dump":
        items = yield lambda p: getattr(store, p + "search")((), limit=999)
        print(sorted(map(repr, shown(items))))
        return
    print(*(yield from calls(store, "before", 40 if SEED == "fill" else 10)), sep="\n")
    if SEED != "fill":
        result = yield lambda p: getattr(graph_on(store), p + "invoke")({})
        print(*result["log"], *(yield from calls(store, "after", 10)), sep="\n")


async def main():
    async with opened() as store:
        await run_async(script(store))


if __name__ == "__main__":
    if "async" in KIND:
        asyncio.run(main())
    else:
        with opened() as store:
            run(script(store))
