"""The edges of an agent's graph: its hooks around the model, the tools, and the jumps between."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from graphdbg.core.runtime.agents.middleware import defined, middleware_name
from graphdbg.core.runtime.agents.model_node import ModelNode
from graphdbg.core.runtime.agents.nodes import HookNode, last_reply
from graphdbg.core.runtime.agents.tools import ToolNode
from graphdbg.core.runtime.building.builder import StateGraph
from graphdbg.core.runtime.types import Send
from graphdbg.core.topology import END, START

Named = list[tuple[str, Any]]


def hook_nodes(middleware: Sequence[Any]) -> dict[str, Named]:
    """By the name of the hook. Those that come after something run in reverse, and so nest."""
    nodes: dict[str, Named] = {}
    for point in "before_agent", "before_model", "after_model", "after_agent":
        nodes[point] = []
        for each in middleware[::-1] if point.startswith("after") else middleware:
            hook, async_hook = defined(each, point), defined(each, f"a{point}")
            if hook or async_hook:
                name = f"{middleware_name(each)}.{point}"
                nodes[point].append((name, HookNode(name, hook or async_hook, async_hook or hook)))
    return nodes


def wire(graph: StateGraph, model: ModelNode, tools: ToolNode, hooks: dict[str, Named]) -> None:
    opening, closing = hooks["before_agent"], hooks["after_agent"]
    turn = [*hooks["before_model"], ("model", model), *hooks["after_model"]]
    has_tools = bool(tools.tools_by_name or tools.wrappers)
    for name, node in (*opening, *turn, *([("tools", tools)] if has_tools else []), *closing):
        graph.add_node(name, node, input_schema=graph.state_schema)
    routers = _Routers(turn[0][0], closing[0][0] if closing else END, model, tools, has_tools)
    first, last = routers.first, routers.last

    def link(name: str, node: object, following: str) -> None:
        if isinstance(node, HookNode) and node.jumps:
            places = {"model": first, "end": last, "tools": "tools" if has_tools else following}
            if (name, node) in closing:
                places["end"] = END

            def jump_or_continue(state: Any) -> list[Send] | str:
                return routers.jump(state, places["end"]) or following

            targets = [following, *(places[jump] for jump in node.jumps)]
            graph.add_conditional_edges(name, jump_or_continue, targets)
        else:
            graph.add_edge(name, following)

    graph.add_edge(START, [*opening, *turn][0][0])
    for chain in [*opening, *turn], [*closing, (END, None)]:
        for (name, node), (following, _) in pairwise(chain):
            link(name, node, following)
    if has_tools or model.response_tools:
        repeats = model.strategy or model.wrappers or hooks["after_model"]
        targets = [*["tools"] * has_tools, last, *([first] if repeats else [])]
        graph.add_conditional_edges(turn[-1][0], routers.tools_or_end, targets)
    else:
        link(*turn[-1], last)
    if routers.direct or (has_tools and model.response_tools):
        graph.add_conditional_edges("tools", routers.model_or_end, [first, last])
    elif has_tools:
        graph.add_edge("tools", first)


class _Routers:
    """An agent's routers. `first` is the node that starts a turn, `last` the one after them all."""

    def __init__(
        self, first: str, last: str, model: ModelNode, tools: ToolNode, has_tools: bool
    ) -> None:
        self.first, self.last, self.has_tools = first, last, has_tools
        self.response_tools, self.tools = model.response_tools, tools.tools_by_name
        self.direct = {n for n, tool in self.tools.items() if getattr(tool, "return_direct", False)}

    def jump(self, state: Any, end: str) -> list[Send] | str | None:
        """Where a hook asked to go, if anywhere."""
        wanted = state.get("jump_to")
        if wanted == "tools":
            return self._unanswered(*last_reply(state["messages"]))
        return {"model": self.first, "end": end}.get(wanted)

    def tools_or_end(self, state: Any) -> list[Send] | str:
        if state.get("jump_to") and (jump := self.jump(state, self.last)):
            return jump
        message, answers = last_reply(state["messages"])
        if self.has_tools and not (message and message.tool_calls):
            return self.last
        # With no call left to run, middleware has answered them or the response did not fit.
        is_done = state.get("structured_response") is not None
        return self._unanswered(message, answers) or (self.last if is_done else self.first)

    def model_or_end(self, state: Any) -> str:
        message, answers = last_reply(state["messages"])
        # A reviewer may have had another tool run than the one that was called.
        ran = {answer.tool_call_id: answer.name for answer in answers if answer.name in self.tools}
        calls = message.tool_calls if message else ()
        names = {ran.get(call["id"], call["name"]) for call in calls} & self.tools.keys()
        responded = any(a.name in self.response_tools and a.status != "error" for a in answers)
        return self.last if responded or (names and names <= self.direct) else self.first

    def _unanswered(self, message: Any, answers: list[Any]) -> list[Send]:
        answered = {answer.tool_call_id for answer in answers}
        return [
            Send("tools", {**call, "type": "tool_call"})
            for call in (message.tool_calls if message and self.has_tools else ())
            if call["id"] not in answered and call["name"] not in self.response_tools
        ]
