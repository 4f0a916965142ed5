"""Three nodes in a row: the smallest graph worth stepping through."""

from typing import TypedDict

from graphdbg.core import END, START, StateGraph


class Note(TypedDict, total=False):
    text: str
    words: list[str]
    title: str


def tidy(note: Note) -> Note:
    return {"text": " ".join(note["text"].split())}


def split(note: Note) -> Note:
    return {"words": note["text"].split()}


def entitle(note: Note) -> Note:
    return {"title": " ".join(note["words"][:3]).title()}


builder = StateGraph(Note).add_sequence([tidy, split, entitle])
graph = builder.add_edge(START, "tidy").add_edge("entitle", END).compile()

if __name__ == "__main__":
    print(graph.invoke({"text": "  the tide   turns at noon "})["title"])
