"""Whatever the edits, reloads and forks, replay ends as `--live all` does."""

import random
import runpy

import pytest

from driving import do
from graphdbg.cli.api import debug

pytestmark = pytest.mark.slow

AGENT = '''
import operator, zlib
from typing import Annotated, TypedDict

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool

from graphdbg.core import END, START, InMemoryStore, Send, StateGraph, get_store

PROMPT, TAX = "Shop 0", 0


class Dice(BaseChatModel):
    """Its reply depends on all that it is sent, and on nothing else."""

    _llm_type = property(lambda self: "dice")

    def _generate(self, messages, stop=None):
        number = zlib.crc32(repr([each.content for each in messages]).encode()) % 3
        return ChatResult(generations=[ChatGeneration(message=AIMessage(str(number)))])


def cart():
    return found.value["items"] if (found := get_store().get(("carts",), "mine")) else []


@tool
def add(item: str):
    """Put an item in the cart."""
    get_store().put(("carts",), "mine", {"items": [*cart(), item]})
    return "added"


@tool
def total():
    """Price the cart."""
    return sum(map(int, cart())) + TAX


class Shopping(TypedDict):
    wish: int
    log: Annotated[list, operator.add]


def ask(text):
    return Dice().invoke([("system", PROMPT), ("user", str(text))]).content


def choose(state):
    item = ask([state["wish"], state["log"][-1:]])
    return {"log": [item, add.invoke({"item": item}), ask(item)]}


def review(arg):
    return {"log": [ask(arg["about"]), total.invoke({})]}


def onward(state):
    return "choose" if len(state["log"]) < 14 else END


inner = StateGraph(Shopping).add_node(choose).add_edge(START, "choose").add_edge("choose", END)
inner = inner.compile()
builder = StateGraph(Shopping).add_node(review).add_edge(START, "choose")
builder.add_node("choose", lambda state: {"log": inner.invoke(state)["log"][-3:]})
builder.add_conditional_edges(
    "choose", lambda s: [Send("review", {"about": a}) for a in s["log"][-3::2]], ["review"]
)
builder.add_node("tally", lambda state: {}).add_edge("review", "tally")
builder.add_conditional_edges("tally", onward, ["choose", END])
graph = builder.compile(store=InMemoryStore())
'''


def play(seed, debuggers, program=None):
    rng = random.Random(seed)

    def both(*commands):
        return [do(debugger, *commands) for debugger in debuggers]

    both("continue")
    for turn in range(5):
        both("reverse-continue", *["next"] * rng.randrange(5))
        change = rng.choice(["set", "replay", "reply", "request", "rerun"])
        if program and turn in (1, 3):
            old = "Shop 0" if turn == 1 else '", 0'
            program.write_text(program.read_text().replace(old, old[:-1] + "1"))
            both("reload")
        elif change == "set":
            both(f"set wish = {rng.randrange(3)}")
        elif change in ("reply", "request"):
            # Only `choose` makes its calls in the same order every time.
            both("until choose/choose", "break call model", *["c"] * rng.randint(1, 2))
            part, value = "messages[1]" * (change == "request"), rng.randrange(3)
            for debugger in debuggers:
                do(debugger, f"delete {debugger.session.breakpoints().points[0].number}")
                if call := debugger.session.position.call:
                    do(debugger, f"{change} {call.number} {part} = '{value}'")
        else:
            both(change)
        ends = both("continue")
        assert [end.status for end in ends] == ["finished"] * 2, ends[0].text + ends[1].text
        assert debuggers[0].state == debuggers[1].state, f"after {change} in turn {turn}"
    return sum(row.source == "replayed" for row in debuggers[0].session.calls().rows)


@pytest.fixture
def program(tmp_path):
    (tmp_path / "shop.py").write_text(AGENT)
    return tmp_path / "shop.py"


def test_edits_and_forks(program):
    replayed = 0
    for seed in range(6):
        graphs, given = [runpy.run_path(str(program))["graph"] for _ in "ab"], {"wish": seed}
        with debug(graphs[0], given) as one, debug(graphs[1], given, live=["all"]) as other:
            replayed += play(seed, [one, other])
    assert replayed > 15


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_reloads_too(program, seed):
    with debug(program, {"wish": 1}) as one, debug(program, {"wish": 1}, live=["all"]) as other:
        play(seed, [one, other], program)
