"""Research a topic in several sources at once, and write a report from what they return.

One source drops its first connection and is retried. Another is down: its task returns a marked
placeholder, so the report can say what is missing.
"""

import operator
from typing import Annotated, TypedDict

from graphdbg.core import END, START, RetryPolicy, Runtime, Send, StateGraph

LIBRARY = {
    "encyclopedia": "The {topic} follow the Moon, with two highs a day.",
    "news": "The highest {topic} of the year are due in March.",
    "journals": "Friction from {topic} makes each day a little longer.",
}


class Finding(TypedDict):
    source: str
    text: str | None
    """None if the source was unavailable."""


class Research(TypedDict, total=False):
    topic: str
    sources: list[str]
    findings: Annotated[list[Finding], operator.add]
    report: str


class Query(TypedDict):
    topic: str
    source: str


def fetch(source: str, topic: str, attempt: int) -> str:
    """Stands in for a network call."""
    if source == "news" and attempt == 1:
        raise ConnectionError("connection reset")
    if source not in LIBRARY:
        raise PermissionError(f"{source} is closed for maintenance")
    return LIBRARY[source].format(topic=topic)


def plan(state: Research) -> Research:
    return {"sources": state.get("sources") or [*LIBRARY, "archive"]}


def fan_out(state: Research) -> list[Send]:
    return [Send("search", Query(topic=state["topic"], source=s)) for s in state["sources"]]


def search(query: Query, runtime: Runtime[None]) -> Research:
    attempt = runtime.execution_info.node_attempt if runtime.execution_info else 1
    try:
        text = fetch(query["source"], query["topic"], attempt)
    except PermissionError:
        text = None
    return {"findings": [Finding(source=query["source"], text=text)]}


def write(state: Research) -> Research:
    lines = [f"{found['source']}: {found['text'] or 'unavailable'}" for found in state["findings"]]
    return {"report": "\n".join(lines)}


builder = StateGraph(Research)
builder.add_node(plan)
builder.add_node(search, retry_policy=RetryPolicy(initial_interval=0.05, jitter=False))
builder.add_node(write)
builder.add_edge(START, "plan")
builder.add_conditional_edges("plan", fan_out, ["search"])
builder.add_edge("search", "write")
builder.add_edge("write", END)
graph = builder.compile(name="research")

INPUT = {"topic": "tides"}

if __name__ == "__main__":
    print(graph.invoke(INPUT, {"max_concurrency": 3})["report"])
