"""What recording, replaying and listing calls costs."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool

from graphdbg import debug
from graphdbg.core import MessagesState, StateGraph

CALLS = 5000


class Scripted(BaseChatModel):
    model: str = "gpt-4o-mini"

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def _generate(self, messages: Any, stop: Any = None, run_manager: Any = None, **_: Any) -> Any:
        made, given = divmod(int(messages[0].content.split()[-1]), 100)  # No two cost the same.
        usage: Any = {"input_tokens": given, "output_tokens": made, "total_tokens": given + made}
        message = AIMessage(content="Certainly. " * 9, usage_metadata=usage)
        return ChatResult(generations=[ChatGeneration(message=message)])


@tool
def double(number: int) -> int:
    """Double a number."""
    return 2 * number


def milliseconds(call: Callable[[int], object]) -> float:
    """Of CPU time, for each call."""
    began = time.thread_time()
    for number in range(CALLS):
        call(number)
    return (time.thread_time() - began) * 1000 / CALLS


def main() -> None:
    model, times = Scripted(), list[tuple[float, float]]()

    def work(state: Any) -> None:
        asked = milliseconds(lambda number: model.invoke(f"Question {number}"))
        times.append((asked, milliseconds(lambda number: double.invoke({"number": number}))))

    builder = StateGraph(MessagesState).add_node(work).set_entry_point("work")
    graph = builder.set_finish_point("work").compile()
    graph.invoke({"messages": []})
    with debug(graph, {"messages": []}) as debugger:
        debugger.session.forward("continue")
        debugger.wait()
        for when in "first", "again":
            began = time.process_time()
            count = len(debugger.session.calls().rows)
            print(f"Listing {count:,} calls, {when}: {(time.process_time() - began) * 1000:.0f} ms")
        for command in "rewind 0", "replay", "continue":
            debugger.do(command)
    for name, (asked, used) in zip(("alone", "recorded", "replayed"), times, strict=True):
        print(f"A call, {name}: model {asked:.2f} ms, tool {used:.2f} ms")
