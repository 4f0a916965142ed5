"""A ReAct agent: the model calls tools, two of them at once, until it can answer.

The model is scripted, so this runs offline. A LangChain chat model can take its place.
"""

from typing import Any

from graphdbg.core import AIMessage, create_agent

FORECAST = {"Lisbon": 24, "Oslo": 9}


def temperature(city: str) -> int:
    """Today's high in a city, in degrees Celsius."""
    return FORECAST[city]


def subtract(a: int, b: int) -> int:
    """Take b from a."""
    return a - b


def scripted_model(messages: list[Any]) -> AIMessage:
    """Decides from the tool results so far, so that a rewound or edited run stays consistent."""
    results = [int(message.content) for message in messages if message.type == "tool"]
    if not results:
        calls = [{"name": "temperature", "args": {"city": c}, "id": c} for c in FORECAST]
        return AIMessage("I will look both up.", tool_calls=calls)
    if len(results) == len(FORECAST):
        call = {"name": "subtract", "args": {"a": results[0], "b": results[1]}, "id": "gap"}
        return AIMessage("Now the difference.", tool_calls=[call])
    return AIMessage(f"Lisbon is {results[-1]} degrees warmer than Oslo.")


graph = create_agent(
    scripted_model,
    [temperature, subtract],
    system_prompt="Answer with the help of the tools.",
    name="react_agent",
)

INPUT = {"messages": [("user", "How much warmer is Lisbon than Oslo today?")]}

if __name__ == "__main__":
    print(graph.invoke(INPUT)["messages"][-1].content)
