"""`HumanInTheLoopMiddleware`, which pauses an agent for a person to review its tool calls."""

from __future__ import annotations

import copy
import dataclasses
import json
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NotRequired, TypedDict

from graphdbg.core.runtime.agents import texts
from graphdbg.core.runtime.agents.middleware import AgentMiddleware, PrivateStateAttr
from graphdbg.core.runtime.agents.nodes import last_reply
from graphdbg.core.runtime.agents.requests import ToolCallRequest
from graphdbg.core.runtime.agents.tool_calls import ToolCall, reply
from graphdbg.core.runtime.context import get_config, interrupt
from graphdbg.core.runtime.errors import UnsupportedError
from graphdbg.core.runtime.types import Command

_DECISIONS = ("approve", "edit", "reject", "respond")
_EDITS = "hitl_edited_tool_calls"


class InterruptOnConfig(TypedDict):
    """How the calls of one tool are reviewed."""

    allowed_decisions: list[str]
    description: NotRequired[str | Callable[..., str]]
    """The text for the reviewer, or a function of the call, the state and the runtime."""
    args_schema: NotRequired[dict[str, Any]]
    when: NotRequired[Callable[[ToolCallRequest], bool]]


class _ReviewState(TypedDict, total=False):
    hitl_edited_tool_calls: Annotated[dict[str, Any], PrivateStateAttr]


class HumanInTheLoopMiddleware(AgentMiddleware):
    """Middleware that asks, in one interrupt, about the calls in a reply that need a review.

    `interrupt_on` maps a tool's name to True or an `InterruptOnConfig`. Resume with
    `{"decisions": [...]}`, one for each call: approve it, edit it, reject it, or respond for it.
    """

    state_schema = _ReviewState

    def __init__(
        self,
        interrupt_on: Mapping[str, bool | InterruptOnConfig],
        *,
        description_prefix: str = texts.APPROVAL_HEADING,
        edit_notice: str | None = texts.EDIT_NOTICE,
        interrupt_mode: str = "batched",
    ) -> None:
        if interrupt_mode != "batched":
            raise UnsupportedError(f"the `interrupt_mode` {interrupt_mode!r}")
        self.description_prefix, self.edit_notice = description_prefix, edit_notice
        self.interrupt_on: dict[str, InterruptOnConfig] = {}
        for name, review in interrupt_on.items():
            if review is True:
                self.interrupt_on[name] = {"allowed_decisions": list(_DECISIONS)}
            elif review is not False:
                if not review.get("allowed_decisions"):
                    raise ValueError(f"The review of `{name}` needs some `allowed_decisions`.")
                self.interrupt_on[name] = review

    def after_model(self, state: Any, runtime: Any) -> Any:
        message, _ = last_reply(state["messages"])
        if not (message and message.tool_calls):
            return None
        calls = [call for call in message.tool_calls if self._needs_review(call, state, runtime)]
        if not calls:
            return {_EDITS: {}} if state.get(_EDITS) else None
        answer = interrupt(
            {
                "action_requests": [self._request(call, state, runtime) for call in calls],
                "review_configs": [
                    {"action_name": call["name"], "allowed_decisions": self._allowed(call)}
                    for call in calls
                ],
            }
        )
        messages, edits = [message], {}
        for call, decision in zip(calls, self._decisions(answer, calls), strict=True):
            if decision["type"] == "edit":
                edits[call["id"]] = decision["edited_action"]
            elif decision["type"] != "approve":
                messages.append(_in_place_of_the_tool(call, decision))
        return {"messages": messages, _EDITS: edits}

    async def aafter_model(self, state: Any, runtime: Any) -> Any:
        return self.after_model(state, runtime)

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[..., Any]) -> Any:
        edited = _edited(request)
        return self._with_notice(handler(edited), edited) if edited else handler(request)

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[..., Any]) -> Any:
        edited = _edited(request)
        return (
            self._with_notice(await handler(edited), edited) if edited else await handler(request)
        )

    def _allowed(self, call: ToolCall) -> list[str]:
        return self.interrupt_on[call["name"]]["allowed_decisions"]

    def _needs_review(self, call: ToolCall, state: Any, runtime: Any) -> bool:
        review = self.interrupt_on.get(call["name"])
        if not (review and (when := review.get("when"))):
            return bool(review)
        from graphdbg.core.runtime.agents.tool_types import ToolRuntime

        tool_runtime = ToolRuntime.of(runtime, state, get_config(), call["id"], [])
        return when(ToolCallRequest(call, None, state, tool_runtime))

    def _request(self, call: ToolCall, state: Any, runtime: Any) -> dict[str, Any]:
        text = self.interrupt_on[call["name"]].get("description")
        if callable(text):
            text = text(call, state, runtime)
        elif text is None:
            text = texts.APPROVAL.format(heading=self.description_prefix, **call)
        return {"name": call["name"], "args": call["args"], "description": text}

    def _decisions(self, answer: Any, calls: list[ToolCall]) -> list[dict[str, Any]]:
        decisions = answer.get("decisions") if isinstance(answer, dict) else None
        if not isinstance(decisions, list | tuple) or len(decisions) != len(calls):
            raise ValueError(
                f'Resume with one decision for each of the {len(calls)} calls: {{"decisions": '
                f'[{{"type": "approve"}}, ...]}}. The answer was {answer!r}.'
            )
        for call, decision in zip(calls, decisions, strict=True):
            allowed = [kind for kind in self._allowed(call) if kind in _DECISIONS]
            if not isinstance(decision, dict) or decision.get("type") not in allowed:
                raise ValueError(
                    f"The decision on `{call['name']}` must have a `type` among {allowed}, and was "
                    f"{decision!r}."
                )
        return list(decisions)

    def _with_notice(self, result: Any, request: ToolCallRequest) -> Any:
        """Tell the model what ran, since its own message still shows the call that it made."""
        call = request.tool_call
        if isinstance(result, Command) and isinstance(result.update, dict):
            if not isinstance(messages := result.update.get("messages"), list):
                return result
            noted = [self._with_notice(message, request) for message in messages]
            return dataclasses.replace(result, update={**result.update, "messages": noted})
        if not self.edit_notice or getattr(result, "tool_call_id", None) != call["id"]:
            return result
        arguments, content = json.dumps(call["args"], default=str), result.content
        notice = texts.EDITED.format(
            notice=self.edit_notice, name=call["name"], arguments=arguments
        )
        notice += texts.BEFORE_EDITED_RESULT if content else ""
        message = copy.copy(result)
        if isinstance(content, str):
            message.content = f"{notice}\n{content}" if content else notice
        elif content and all(isinstance(block, str) for block in content):
            message.content = [notice, *content]
        else:
            message.content = [{"type": "text", "text": notice}, *content]
        return message


def _edited(request: ToolCallRequest) -> ToolCallRequest | None:
    """The request as the reviewer changed it, if they did."""
    call = request.tool_call
    if (edit := (request.state.get(_EDITS) or {}).get(call["id"])) is None:
        return None
    tools = {tool.name: tool for tool in request.runtime.tools} | {call["name"]: request.tool}
    if edit["name"] not in tools:
        raise ValueError(
            f"The reviewer changed a call to `{edit['name']}`, which is not among the tools: "
            f"{', '.join(sorted(tools))}."
        )
    changed = {**call, "name": edit["name"], "args": edit["args"]}
    return request.override(tool_call=changed, tool=tools[edit["name"]])


def _in_place_of_the_tool(call: ToolCall, decision: dict[str, Any]) -> Any:
    if decision["type"] == "respond":
        message = reply(call, decision["message"], "success")
    else:
        reason = decision.get("message")
        text = texts.REJECTED_BECAUSE if reason else texts.REJECTED
        message = reply(call, text.format(reason=reason, **call), "error")
    message.additional_kwargs |= {
        "lc_source": "hitl_interrupt_decision",
        "lc_data": {"decision": decision["type"]},
    }
    return message
