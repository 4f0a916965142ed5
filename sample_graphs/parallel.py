"""Three checks run side by side, a reducer gathers what they find, and a join waits for all."""

import operator
from typing import Annotated, TypedDict

from graphdbg.core import END, START, StateGraph


class Draft(TypedDict, total=False):
    text: str
    remarks: Annotated[list[str], operator.add]
    verdict: str


def length(draft: Draft) -> Draft:
    return {"remarks": [f"{len(draft['text'].split())} words"]}


def spelling(draft: Draft) -> Draft:
    return {"remarks": ["`teh` is misspelt" if "teh" in draft["text"].split() else "no typos"]}


def tone(draft: Draft) -> Draft:
    return {"remarks": ["too loud" if "!" in draft["text"] else "calm"]}


def decide(draft: Draft) -> Draft:
    return {"verdict": "; ".join(draft["remarks"])}


builder = StateGraph(Draft)
for check in length, spelling, tone:
    builder.add_node(check).add_edge(START, check.__name__)
builder.add_node(decide)
builder.add_edge(["length", "spelling", "tone"], "decide")
graph = builder.add_edge("decide", END).compile()

if __name__ == "__main__":
    print(graph.invoke({"text": "Mind teh gap!"})["verdict"])
