"""A router picks one of three nodes. Edit `celsius` after `read` and it picks again."""

from typing import Literal

from pydantic import BaseModel, Field

from graphdbg.core import END, START, StateGraph


class Room(BaseModel):
    reading: str
    celsius: float = Field(default=20, ge=-50, le=60)
    action: Literal["heating", "cooling", "idle"] = "idle"


def read(room: Room) -> dict[str, float]:
    return {"celsius": float(room.reading.removesuffix("°C"))}


def comfort(room: Room) -> str:
    return "cold" if room.celsius < 18 else "hot" if room.celsius > 24 else "fine"


builder = StateGraph(Room)
builder.add_node(read)
builder.add_node("heat", lambda room: {"action": "heating"})
builder.add_node("cool", lambda room: {"action": "cooling"})
builder.add_edge(START, "read")
builder.add_conditional_edges("read", comfort, {"cold": "heat", "hot": "cool", "fine": END})
builder.add_edge("heat", END)
builder.add_edge("cool", END)
graph = builder.compile()

if __name__ == "__main__":
    print(graph.invoke({"reading": "15.5°C"})["action"])
