"""Ordinary objects and tables are part of the past."""

import random
import threading

import pytest

from driving import do, refusal, run
from graphdbg.cli.api import debug
from graphdbg.core.values.capture import capture
from graphdbg.core.values.restore import restore
from graphdbg.core.values.tree import first_flaw, kind_of, same

BASKET = """
class Item:
    __slots__ = ("price", "basket")

class Basket:
    def __init__(self):
        self.items, self.lock = [Item()], threading.Lock()
        self.items[0].price, self.items[0].basket = 100, self

    def __reduce__(self):
        raise AssertionError("never to be run")

class Shop(TypedDict, total=False):
    basket: Any
    first: Any
    total: int
    same: bool

def fill(state):
    return {"basket": Basket()}

def pick(state):
    return {"first": state["basket"].items[0]}

def double(state):
    state["first"].price *= 2
    basket = state["basket"]
    return {"total": basket.items[0].price, "same": state["first"].basket is basket}

graph = StateGraph(Shop).add_sequence([fill, pick, double]).add_edge(START, "fill").compile()
"""


def test_an_object_is_shown_edited_and_rerun_as_it_was(project, engine):
    debugger = project.debug(BASKET, {}, engine)
    do(debugger, "continue")
    assert "price" in do(debugger, "diff").text
    do(debugger, "rewind 2")
    assert do(debugger, "print first.price").text == "100"
    do(debugger, "rerun", "continue")
    assert (debugger.state["total"], debugger.state["same"]) == (200, True)
    do(debugger, "rewind 2", "set basket.items[0].price = 7")
    assert "no member `cost`" in refusal(debugger, "set first.cost = 1")
    do(debugger, "continue")
    assert (debugger.state["total"], debugger.state["same"]) == (14, True)


@pytest.mark.slow
def test_objects_are_read_without_the_program_and_forked_from_a_file(project):
    saved = project.folder / "run.graphdbg"
    do(project.debug(BASKET.replace("threading.Lock()", "None"), {}), "continue", f"save {saved}")
    with debug(saved) as later:
        do(later, "continue", "rewind 2")
        assert do(later, "print basket.items[0].price").text == "100"
        do(later, f"reload {project.file}", "continue")
        assert (later.state["total"], later.state["same"]) == (200, True)


def test_print_and_conditions_change_nothing(project):
    debugger = project.debug(BASKET, {})
    do(debugger, "break double if basket.items.pop()", "continue", "print basket.items.clear()")
    assert "cannot be copied" in refusal(debugger, "print basket.lock.acquire()")
    assert do(debugger, "print basket.lock.locked()").text == "False"
    do(debugger, "continue")
    assert debugger.state["total"] == 200


SHARED = """
class Tasks(TypedDict, total=False):
    tasks: list
    current: dict
    twin: dict

def finish(state):
    state["current"]["done"] = True
    return {}

graph = StateGraph(Tasks).add_sequence([
    ("plan", lambda _: {"tasks": [{"done": False} for _ in range(40)], "twin": {"done": False}}),
    ("pick", lambda state: {"current": state["tasks"][35]}),
    finish,
]).add_edge(START, "plan").compile()
"""


@pytest.mark.parametrize("back", [["rewind 2"], ["rewind 1", "step", "step", "step"]])
def test_two_references_stay_one_object_and_equal_ones_stay_two(project, engine, back):
    debugger = project.debug(SHARED, {}, engine)
    do(debugger, "continue", *back, "rerun", "continue")
    assert [at for at, task in enumerate(debugger.state["tasks"]) if task["done"]] == [35]
    assert debugger.state["twin"] == {"done": False}


@pytest.mark.slow
def test_a_message_that_two_lists_hold_stays_one_and_its_twin_another(project, engine):
    source = """
    from langchain_core.messages import AIMessage
    class Chat(TypedDict):
        shown: list
        kept: list
    def write(state):
        reply = AIMessage("card 4242")
        return {"shown": [reply], "kept": [AIMessage("card 4242"), reply]}
    def redact(state):
        state["shown"][0].content = "card"
    graph = StateGraph(Chat).add_sequence([write, redact]).add_edge(START, "write").compile()
    """
    debugger = project.debug(source, {}, engine)
    for commands in ["continue"], ["rewind 1", "rerun", "continue"]:
        do(debugger, *commands)
        assert do(debugger, "print [m.content for m in kept]").value == ["card 4242", "card"]


def test_callbacks_factories_and_random_generators_are_part_of_the_past(project):
    source = """
    import collections, functools, random
    class Game:
        def __init__(self):
            self.turns, self.seen, self.dice = 0, [], random.Random(1)
            self.scores = collections.defaultdict(lambda: collections.defaultdict(lambda: 10))
            self.hooks = [self.count, functools.partial(Game.note, self, "played")]
        def count(self): self.turns += 1
        def note(self, word): self.seen.append(word)
    class Table(TypedDict):
        game: Game
        result: list
    def deal(state): return {"game": Game()}
    def play(state):
        game = state["game"]
        for hook in game.hooks:
            hook()
        game.scores["ada"]["dice"] += game.dice.randrange(10**6)
        return {"result": [game.turns, game.seen, game.scores["ada"]["dice"]]}
    graph = StateGraph(Table).add_sequence([deal, play]).add_edge(START, "deal").compile()
    """
    debugger = project.debug(source, {})
    for commands in ["continue"], ["rewind 1", "rerun", "continue"]:
        do(debugger, *commands)
        assert debugger.state["result"] == [1, ["played"], 10 + random.Random(1).randrange(10**6)]
    assert "not-as-it-was" not in str(debugger.findings)


def test_a_fork_says_what_it_takes_as_it_is_now(project):
    source = """
    import io
    def write(state):
        return {"n": state["log"][0].write("x")}
    builder = StateGraph(State).add_sequence([("open", lambda _: {"log": [io.StringIO()]}), write])
    graph = builder.add_edge(START, "open").compile()
    """
    debugger = project.debug(source, {})
    assert "as it is now" not in do(debugger, "continue", "findings").text
    text = do(debugger, "rewind 1", "rerun", "continue", "findings").text
    assert "takes <StringIO> in `log` as it is now" in text

    (project.folder / "pyproject.toml").write_text('[tool.graphdbg]\ndisable = ["not-as-it-was"]')
    do(debugger := project.debug(source, {}), "continue", "rewind 1", "rerun", "continue")
    assert "as it is now" not in do(debugger, "findings").text


@pytest.mark.slow
def test_replaced_objects_are_freed(project):
    source = """
    import weakref
    class Image:
        def __enter__(self): ...
    images = weakref.WeakSet()
    class Painting(TypedDict):
        image: Any
        n: int
        alive: int
    def paint(state):
        images.add(image := Image())
        return {"image": image, "n": state["n"] + 1, "alive": len(images)}
    builder = StateGraph(Painting).add_node(paint).add_edge(START, "paint")
    builder.add_conditional_edges("paint", lambda state: END if state["n"] == 200 else "paint")
    builder.compile().invoke({"n": 0}, {"recursion_limit": 300})
    """
    assert run(project.write(source), flags=["--engine", "native"]).summary["state"]["alive"] < 20


TABLE = """
import pandas

class Sales(TypedDict, total=False):
    table: Any
    total: float

def double(state):
    state["table"]["price"] *= 2
    return {"total": float(state["table"]["price"].sum())}

load = lambda state: {"table": pandas.DataFrame({"name": ["a", "b"], "price": [40.0, 60.0]})}
graph = StateGraph(Sales).add_sequence([("load", load), double]).add_edge(START, "load").compile()
"""


@pytest.mark.slow
def test_a_data_frame_is_shown_edited_and_rerun_as_it_was(project):
    debugger = project.debug(TABLE, {})
    do(debugger, "continue", "rewind 1")
    assert debugger.state["table"] == {"name": ["a", "b"], "price": [40.0, 60.0]}
    assert do(debugger, "print float(table.price.sum())").text == "100.0"
    do(debugger, "rerun", "continue")
    assert debugger.state["total"] == 200
    do(debugger, "rewind 1", "set table.price[0] = 1", "continue")
    assert debugger.state["total"] == 122


def test_tables_come_back_whole():
    import pandas
    from pandas.testing import assert_frame_equal, assert_series_equal

    days = pandas.date_range("2024-03-30", periods=3, tz="UTC", name="day")
    columns = {
        "kind": pandas.Categorical(["a", "b", "a"], ["b", "a", "c"], ordered=True),
        "count": pandas.array([1, None, 3], "Int64"),
        "when": pandas.to_datetime(["2024-01-01", None, "2024-01-03"]),
        0: [0.5, float("nan"), 2],
        "tags": [["x"], [], None],
    }
    frame = pandas.DataFrame(columns, index=days)
    large = pandas.DataFrame({"n": range(60_000)})
    for table in frame, frame.set_index(["kind", "count"]), frame.iloc[:0], large:
        assert_frame_equal(restore(capture(table).value), table)
    assert_series_equal(restore(capture(frame[0]).value), frame[0])
    for table in frame, large:
        before = capture(table)
        assert capture(table, before) is before
        table.iloc[0, -1] = 5
        assert not same(capture(table, before).value, before.value)


class Plain:
    def __init__(self, part):
        self.part = part


class Town:
    def __init__(self, name):
        self.name, self.roads, self.miles = name, set(), {}

    def __hash__(self):
        return hash(self.name)


def test_objects_that_hold_each_other_as_keys_are_rebuilt():
    here, there = Town("here"), Town("there")
    here.roads, there.roads, there.miles = {there}, {here}, {here: 3}
    copy = restore(capture(here).value)
    (other,) = copy.roads
    assert copy is not here
    assert (other.roads, other.miles[copy]) == ({copy}, 3)


class Finalised:
    def __del__(self): ...


def test_resources_keep_their_identity():
    for resource in Finalised(), threading.Lock(), threading.Thread(), iter([1]):
        assert kind_of(capture(resource).value) == "opaque"
        assert restore(capture(Plain(resource)).value).part is resource


def test_an_object_past_the_budget_is_display_only():
    assert "too large" in first_flaw(capture(Plain(bytes(33 * 2**20))).value)[1]


@pytest.mark.slow
def test_large_values_are_not_held_in_memory_once_recorded(project):
    source = """
    import tracemalloc
    class Image:
        def __init__(self):
            self.data = os.urandom(2**20)
    class Painting(TypedDict):
        image: Any
        n: int
        held: int
    def paint(state):
        size = len(state["image"].data) if state["n"] else 2**20
        held = tracemalloc.get_traced_memory()[0] // size
        return {"image": Image(), "n": state["n"] + 1, "held": held}
    builder = StateGraph(Painting).add_node(paint).add_edge(START, "paint")
    builder.add_conditional_edges("paint", lambda state: END if state["n"] == 30 else "paint")
    graph = builder.compile()
    """
    debugger = project.debug(source, {"n": 0}, config={"recursion_limit": 50})
    do(debugger, "next", "print tracemalloc.start()", "continue")
    assert 0 < int(do(debugger, "print held").text) < 15
    assert do(debugger, "rewind 3", "rerun", "next", "print len(image.data)").text == str(2**20)
