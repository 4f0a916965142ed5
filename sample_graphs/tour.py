"""Plan a trip: a fan-out, a reducer, a router and a loop, all in a few steps.

Things to try: `n` steps, `b` breaks on the selected node, and `[` rewinds. Rewind to before
`review`, set `budget` to 900 with `e`, and continue: the trip is booked first time.
"""

import operator
import time
from typing import Annotated, TypedDict

from graphdbg.core import END, START, Send, StateGraph

FARES = {"Lisbon": 240, "Porto": 180, "Seville": 310}


class Quote(TypedDict):
    city: str
    price: int


class Trip(TypedDict, total=False):
    cities: list[str]
    budget: int
    quotes: Annotated[list[Quote], operator.add]
    total: int
    itinerary: str


class Stop(TypedDict):
    city: str


def plan(trip: Trip) -> Trip:
    print(f"Planning {len(trip['cities'])} stops for {trip['budget']} euros")
    return {"cities": sorted(trip["cities"])}


def each_city(trip: Trip) -> list[Send]:
    return [Send("quote", {"city": city}) for city in trip["cities"]]


def quote(stop: Stop) -> Trip:
    price = FARES.get(stop["city"], 200)
    time.sleep(price / 2000)  # Stands in for a slow booking service.
    return {"quotes": [{"city": stop["city"], "price": price}]}


def review(trip: Trip) -> Trip:
    return {
        "total": sum(each["price"] for each in trip["quotes"] if each["city"] in trip["cities"])
    }


def affordable(trip: Trip) -> str:
    return "fits" if trip["total"] <= trip["budget"] else "too dear"


def trim(trip: Trip) -> Trip:
    prices = {each["city"]: each["price"] for each in trip["quotes"]}
    dearest = max(trip["cities"], key=prices.__getitem__)
    print(f"Dropping {dearest}")
    return {"cities": [city for city in trip["cities"] if city != dearest]}


def book(trip: Trip) -> Trip:
    return {"itinerary": " → ".join(trip["cities"])}


builder = StateGraph(Trip)
for node in plan, quote, review, trim, book:
    builder.add_node(node)
builder.add_edge(START, "plan")
builder.add_conditional_edges("plan", each_city, ["quote"])
builder.add_edge("quote", "review")
builder.add_conditional_edges("review", affordable, {"fits": "book", "too dear": "trim"})
builder.add_edge("trim", "review")
builder.add_edge("book", END)
graph = builder.compile(name="trip")

if __name__ == "__main__":
    print(graph.invoke({"cities": ["Porto", "Seville", "Lisbon"], "budget": 500})["itinerary"])
