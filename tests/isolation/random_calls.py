"""Seeded scripts of calls on a graph, its saver and its store, which print all that they learn.

    random_calls.py fill|use OUTPUT KIND SEED DATABASE ...

`fill` stores the threads and items that `use` finds. Each three arguments are one script.
"""

import asyncio
import contextlib
import inspect
import operator
import pickle
import random
import sys
import threading
from importlib import import_module
from pathlib import Path
from typing import Annotated, TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_store
from langgraph.graph import START, StateGraph
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, Send, interrupt

IS_NATIVE = InMemorySaver.__module__.startswith("graphdbg")
THREADS = ["waiting", "finished", "new"]
KEYS = ["tea", "jam", "rye"]
CALLS = 30


class State(TypedDict, total=False):
    log: Annotated[list, operator.add]
    pair: tuple
    n: int


def note(state):
    get_store().put(("notes",), KEYS[state["n"] % 3], {"n": state["n"]})
    return {"log": ["note"], "pair": (state["n"], "x")}


def ask(state):
    return {"log": [interrupt(f"{state['n']}?")]} if state["n"] % 2 else {}


def build():
    inner = StateGraph(State).add_node(ask).add_edge(START, "ask").compile()
    builder = StateGraph(State).add_node(note).add_edge(START, "note")
    builder.add_node("inner", lambda state: {"log": inner.invoke({"n": state["n"]})["log"]})
    builder.add_node("work", lambda item: {"log": [item]})
    builder.add_node("end", lambda state: {"log": [type(state["pair"]).__name__]})
    builder.add_conditional_edges("note", lambda state: ["inner", Send("work", state["n"])])
    return builder.add_edge("inner", "end")


class FileSaver(InMemorySaver):
    """A class that graphdbg has never heard of."""

    def __init__(self, path):
        super().__init__()
        self.path, self.lock = Path(path), threading.Lock()
        for method, args in self.journal():
            getattr(InMemorySaver, method)(self, *args)

    def journal(self):
        return pickle.loads(self.path.read_bytes()) if self.path.exists() else []

    def keep(self, method, *args):
        with self.lock:
            self.path.write_bytes(pickle.dumps([*self.journal(), (method, args)]))
        return getattr(InMemorySaver, method)(self, *args)

    def put(self, config, checkpoint, metadata, new_versions):
        return self.keep("put", address(config), checkpoint, metadata, new_versions)

    def put_writes(self, config, writes, task_id, task_path=""):
        return self.keep("put_writes", address(config), list(writes), task_id, task_path)

    def delete_thread(self, thread_id):
        return self.keep("delete_thread", thread_id)


def address(config):
    names = ("thread_id", "checkpoint_ns", "checkpoint_id")
    return {"configurable": {k: v for k, v in config["configurable"].items() if k in names}}


async def open_both(stack, kind, database):
    if kind in ("memory", "file"):
        return InMemorySaver() if kind == "memory" else FileSaver(database), InMemoryStore()
    prefix, _, name = kind.rpartition("-")
    module, title = (f"{name}.aio", f"Async{name.title()}") if prefix else (name, name.title())

    async def opened(family, suffix, place):
        cls = getattr(import_module(f"langgraph.{family}.{module}"), title + suffix)
        enter = stack.enter_async_context if prefix else stack.enter_context
        made = await result(enter(cls.from_conn_string(place)))
        await result(made.setup())
        return made

    saver = await opened("checkpoint", "Saver", database)
    if IS_NATIVE:
        return saver, InMemoryStore()
    return saver, await opened("store", "Store", database + ".store" * (name == "sqlite"))


async def result(value):
    if inspect.isawaitable(value):
        return await value
    if hasattr(value, "__aiter__") and not hasattr(value, "cursor"):
        return [each async for each in value]
    return list(value) if inspect.isgenerator(value) or hasattr(value, "__next__") else value


def shown(state):
    """Without ids and times, which differ from run to run."""
    tasks = [(task.name, [each.value for each in task.interrupts]) for task in state.tasks]
    labels = state.metadata and (state.metadata["step"], state.metadata["source"])
    return sorted(state.values.items()), state.next, tasks, labels, bool(state.parent_config)


def shown_tuple(found):
    if found is None:
        return None
    values = found.checkpoint["channel_values"]
    writes = sorted(name for _, name, _ in found.pending_writes)
    thread = found.config["configurable"]["thread_id"]
    return thread, found.metadata["step"], [values.get(n) for n in State.__annotations__], writes


class Script:
    """Each public method is one call that a program might make."""

    def __init__(self, kind, seed, database):
        self._kind, self._database, self._random = kind, database, random.Random(seed)
        self._stack = contextlib.AsyncExitStack()

    async def reopen(self):
        await self._stack.aclose()
        self._saver, self._store = await open_both(self._stack, self._kind, self._database)
        self._graph = build().compile(self._saver, store=self._store)

    def _call(self, owner, name, *args, **kwargs):
        return result(getattr(owner, "a" * ("async" in self._kind) + name)(*args, **kwargs))

    async def _invoke(self, input, config):
        durability = self._random.choice(["sync", "exit"])
        state = await self._call(self._graph, "invoke", input, config, durability=durability)
        asked = [each.value for each in state.pop("__interrupt__", ())]
        return sorted(state.items()), asked

    def _thread(self, name=None):
        return {"configurable": {"thread_id": name or self._random.choice(THREADS)}}

    async def _earlier(self):
        history = await self._call(self._graph, "get_state_history", self._thread())
        return self._random.choice(history).config

    def turn(self):
        return self._invoke({"n": self._random.randrange(6)}, self._thread())

    def resume(self):
        return self._invoke(Command(resume="yes"), self._thread())

    async def replay(self):
        return await self._invoke(None, await self._earlier())

    async def update(self):
        config = await self._earlier() if self._random.random() < 0.5 else self._thread()
        new = await self._call(self._graph, "update_state", config, {"log": ["edit"]}, "work")
        return shown(await self._call(self._graph, "get_state", new))

    async def copy(self):
        new = await self._call(self._graph, "update_state", await self._earlier(), None, "__copy__")
        return shown(await self._call(self._graph, "get_state", new))

    async def state(self):
        return shown(await self._call(self._graph, "get_state", self._thread()))

    async def history(self):
        limit = self._random.choice([None, 2])
        found = await self._call(self._graph, "get_state_history", self._thread(), limit=limit)
        return [shown(state) for state in found]

    def delete(self):
        return self._call(self._saver, "delete_thread", self._random.choice(THREADS))

    async def latest(self):
        return shown_tuple(await self._call(self._saver, "get_tuple", self._thread()))

    async def everything(self):
        filter = self._random.choice([None, {"source": "input"}, {"step": 1}])
        found = await self._call(self._saver, "list", None, filter=filter)
        return sorted(map(repr, map(shown_tuple, found)))

    async def before(self):
        config = await self._earlier()
        thread = self._thread(config["configurable"]["thread_id"])
        thread["configurable"]["checkpoint_ns"] = ""
        found = await self._call(self._saver, "list", thread, before=config, limit=3)
        return [shown_tuple(each) for each in found]

    async def count_rows(self):
        query = "SELECT thread_id, count(*) FROM checkpoints GROUP BY 1 ORDER BY 1"
        cursor = self._saver.conn.execute(query)
        cursor = await cursor if inspect.isawaitable(cursor) else cursor
        return await result(cursor.fetchall())

    def put_item(self):
        value = {"n": self._random.randrange(3)}
        return self._call(self._store, "put", self._namespace(), self._random.choice(KEYS), value)

    def delete_item(self):
        return self._call(self._store, "delete", self._namespace(), self._random.choice(KEYS))

    async def get_item(self):
        item = await self._call(self._store, "get", self._namespace(), self._random.choice(KEYS))
        return item and item.value

    async def search(self):
        filter = self._random.choice([None, {"n": 1}])
        found = await self._call(self._store, "search", ("notes",), filter=filter)
        return sorted((item.namespace, item.key, item.value) for item in found)

    async def namespaces(self):
        return sorted(await self._call(self._store, "list_namespaces"))

    def _namespace(self):
        return self._random.choice([("notes",), ("notes", "old")])

    async def _run(self, phase):
        await self.reopen()
        names = [name for name in vars(Script) if not name.startswith("_")]
        async with self._stack:
            if phase == "fill":
                await self._invoke({"n": 1}, self._thread("waiting"))
                await self._invoke({"n": 2}, self._thread("finished"))
                return
            for name in self._random.choices([*names, "turn", "resume"], k=CALLS):
                try:
                    yield name, await getattr(self, name)()
                except Exception as error:
                    yield name, type(error).__name__


async def main(phase, output, *words):
    with open(output, "w") as file:
        for kind, seed, database in zip(words[::3], words[1::3], words[2::3], strict=True):
            async for name, found in Script(kind, seed, database)._run(phase):
                print(kind, seed, name, found, file=file)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
