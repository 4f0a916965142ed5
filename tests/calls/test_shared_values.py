"""A tool that reads what a node has left somewhere other than in the state."""

import importlib
import os
import sys
import types
import weakref

import pytest

from driving import do
from graphdbg.core.calls.fingerprint import remember_module

AGAIN = "rewind 0", "replay", "continue"
PLACES = {
    "a global": ("USER = ''", "global USER; USER = name", "USER"),
    "a dict": (
        "SEEN = {'user': {}}",
        "inner = SEEN['user']; inner['id'] = name",
        "SEEN['user']['id']",
    ),
    "an object": (
        "class Session:\n def log_in(self, name): self._user = name\n"
        " def who(self): return self._user\nSESSION = Session()",
        "SESSION.log_in(name)",
        "SESSION.who()",
    ),
    "a class": ("class Settings: user = ''", "Settings.user = name", "Settings.user"),
    "a dataclass": (
        "import dataclasses\n@dataclasses.dataclass\nclass User: name: str\nME = User('')",
        "ME.name = name",
        "dataclasses.astuple(ME)[0]",
    ),
    "slots": ("class User: __slots__ = ['name']\nME = User()", "ME.name = name", "ME.name"),
    "a list's subclass": ("class Row(list): pass\nROW = Row([''])", "ROW[0] = name", "ROW[0]"),
    "a module": ("import helper", "helper.user = name", "helper.user"),
    "a context variable": (
        "import contextvars\nCURRENT = contextvars.ContextVar('user')",
        "CURRENT.set(name)",
        "CURRENT.get()",
    ),
    "the environment": ("", "os.environ['TENANT'] = name", "os.environ['TENANT']"),
}
PROGRAM = """
import os
from langchain_core.tools import tool

RAN = []
{made}

@tool
def who() -> str:
    "Name the user."
    RAN.append(1)
    return {read}

def ask(name):
    {write}
    RAN.append(0)
    return who.invoke({{}})
"""


def load(file, source, monkeypatch):
    file.write_text(source)
    os.utime(file, (0, 0))  # Or it would count as edited since the process began.
    module = types.ModuleType(file.stem)
    module.__file__ = str(file)
    monkeypatch.setitem(sys.modules, file.stem, module)
    exec(compile(source, file, "exec"), vars(module))
    return module


def sources(debugger):
    return [row.source for row in debugger.session.calls().rows]


@pytest.mark.parametrize("place", PLACES)
def test_it_is_live_only_when_a_node_has_left_something_else(lab, place, tmp_path, monkeypatch):
    made, write, read = PLACES[place]
    monkeypatch.setenv("TENANT", "")
    load(tmp_path / "helper.py", "user = ''", monkeypatch)
    source = PROGRAM.format(made=made, write=write, read=read)
    program = load(tmp_path / "program.py", source, monkeypatch)

    def greet(state):
        return {"item": program.ask(state["topic"])}

    debugger = lab.run(lab.line(greet), input={"topic": "Ada"})
    do(debugger, "rewind 0", "set topic = 'Bob'", "continue")
    (row,) = debugger.session.calls().rows
    assert (debugger.state["item"], row.source) == ("Bob", "live")
    assert row.end.event.reason.startswith("its global `")
    do(debugger, "rewind 0", "set topic = 'Ada'", "continue")
    assert (debugger.state["item"], sources(debugger)) == ("Ada", ["replayed"])


def test_a_module_that_a_node_imports_counts_as_its_import_left_it(lab, tmp_path, monkeypatch):
    made, write = "RATES = {'eur': 2}", "RATES['eur'] *= len(name)"
    (file := tmp_path / "late.py").write_text(
        PROGRAM.format(made=made, write=write, read="RATES['eur']")
    )
    os.utime(file, (0, 0))
    monkeypatch.syspath_prepend(tmp_path)

    def greet(state):
        return {"item": importlib.import_module("late").ask(state["topic"])}

    try:
        debugger = lab.run(lab.line(greet), *AGAIN, input={"topic": "x"})
        assert sources(debugger) == ["replayed"]
        do(debugger, "rewind 0", "set topic = 'xyz'", "continue")
        assert (debugger.state["item"], sources(debugger)) == (6, ["live"])
    finally:
        sys.modules.pop("late", None)


UNTOUCHED = """
ASKED = []

class Proxy:
    __slots__ = ()
    def __getattr__(self, name): ASKED.append(name)

class Table(dict):
    def items(self): ASKED.append("items")

class Rows(list):
    def __iter__(self): ASKED.append("iter")

class Report: pass

database, table, rows, report = Proxy(), Table(a=1), Rows([1]), Report()
"""


def test_looking_at_globals_runs_none_of_their_code_and_keeps_none(tmp_path, monkeypatch):
    program = load(tmp_path / "program.py", UNTOUCHED, monkeypatch)
    remember_module(program)
    report = weakref.ref(program.report)
    del program.report
    assert (program.ASKED, report()) == ([], None)


def test_a_long_text_counts_and_an_unrelated_comprehension_does_not(lab, tmp_path, monkeypatch):
    made = "PAGE = [n for n in 'a']\nOTHER = [n for n in 'b']"
    source = PROGRAM.format(made=made, write="PAGE[0] = '.' * 999 + name", read="PAGE[0][-3:]")
    program = load(tmp_path / "program.py", source, monkeypatch)

    def greet(state):
        program.OTHER.append(state["topic"])
        return {"item": program.ask(state["topic"])}

    debugger = lab.run(lab.line(greet), *AGAIN, input={"topic": "Ada"})
    assert sources(debugger) == ["replayed"]
    do(debugger, "rewind 0", "set topic = 'Bob'", "continue")
    assert debugger.state["item"] == "Bob"


def test_what_tools_share_is_theirs_until_a_node_changes_it(lab):
    from langchain_core.tools import tool

    class Shop:
        def __init__(self):
            self.cart, self.visits, self.rate, self.sold = [], 0, 1, 0

    shop = Shop()
    cart = shop.cart

    @tool
    def add(price: int) -> int:
        """Add to the cart."""
        cart.append(price)
        shop.sold += 1
        return shop.sold

    @tool
    def total() -> int:
        """Add up the cart."""
        return sum(shop.cart) * shop.rate

    def buy(state):
        shop.visits += 1
        shop.rate = len(state["topic"])
        return {"log": [add.invoke({"price": 2}), add.invoke({"price": 3}), total.invoke({})]}

    debugger = lab.run(lab.line(buy), *AGAIN, input={"topic": "x"})
    assert (debugger.state["log"], sources(debugger)) == ([1, 2, 5], ["replayed"] * 3)
    do(debugger, "rewind 0", "set topic = 'xx'", "continue")
    assert (debugger.state["log"], sources(debugger)) == ([1, 2, 10], ["replayed"] * 2 + ["live"])
