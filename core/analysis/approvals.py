"""Questions that ask whether tools may be called, and the answers that each kind takes.

Three shapes are known: `HumanInTheLoopMiddleware`'s, for a batch of calls or for one, and the
requests of LangGraph's Agent Inbox.
"""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, get_args

from graphdbg.core import wording
from graphdbg.core.errors import Refused
from graphdbg.core.values.text import to_json
from graphdbg.core.values.tree import Value, has_members

Decision = Literal["approve", "edit", "reject", "respond"]
DECISIONS: tuple[Decision, ...] = get_args(Decision)

_INBOX_TYPES = dict(zip(DECISIONS, ("accept", "edit", "ignore", "response"), strict=True))
_INBOX_FLAGS = dict(zip(DECISIONS, ("accept", "edit", "ignore", "respond"), strict=True))


class ToolRequest(NamedTuple):
    """A tool call that waits for a decision."""

    name: str
    args: dict[str, Any]
    description: str = ""
    allowed: tuple[Decision, ...] = DECISIONS


class ToolDecision(NamedTuple):
    """What to do with one request."""

    decision: Decision
    message: str = ""
    """The reason for `reject`, or the reply for `respond`."""
    args: dict[str, Any] | None = None
    """For `edit`."""


class Approval(NamedTuple):
    """A question about one or more tool calls."""

    style: Literal["batch", "single", "inbox"]
    requests: tuple[ToolRequest, ...]
    is_standard: bool = True
    """It has all of its library's keys. One that only looks alike may take any answer."""

    def answer(self, decisions: Sequence[ToolDecision]) -> Any:
        """The value to resume with."""
        answer = self._wrap(list(map(self._spell, self.requests, decisions)))
        self.check(answer)
        return answer

    def check(self, answer: Any) -> None:
        """Refuse an answer that could only fail the run."""
        if self.style == "batch":
            given = answer.get("decisions") if isinstance(answer, dict) else None
        else:
            given = answer if self.style == "inbox" and isinstance(answer, list) else [answer]
        if not isinstance(given, list) or not all(isinstance(each, dict) for each in given):
            first = self.requests[0]
            example = self._wrap([self._spell(first, ToolDecision(first.allowed[0], "…", {}))])
            raise Refused(f"Use `approve` or `reject`, or give an answer like `{example}`.")
        if len(given) != len(self.requests):
            raise Refused(f"Give one decision for each of the {len(self.requests)} tool calls.")
        for request, decision in zip(self.requests, given, strict=True):
            self._check_one(request, decision)

    def _wrap(self, spelled: list[dict[str, Any]]) -> Any:
        return {"batch": {"decisions": spelled}, "single": spelled[0], "inbox": spelled}[self.style]

    def _spell(self, request: ToolRequest, chosen: ToolDecision) -> dict[str, Any]:
        kind = chosen.decision
        if self.style == "inbox":
            edited = {"action": request.name, "args": chosen.args}
            args = {"edit": edited, "respond": chosen.message}.get(kind)
            return {"type": _INBOX_TYPES[kind], "args": args}
        if kind == "edit":
            return {"type": kind, "edited_action": {"name": request.name, "args": chosen.args}}
        has_message = kind != "approve" and chosen.message
        return {"type": kind} | ({"message": chosen.message} if has_message else {})

    def _check_one(self, request: ToolRequest, decision: dict[str, Any]) -> None:
        inbox, kind = self.style == "inbox", decision.get("type")
        allowed = [_INBOX_TYPES[each] if inbox else each for each in request.allowed]
        if kind not in allowed:
            raise Refused(
                f"`{request.name}` allows {wording.listing(allowed, 'or')}, not `{kind}`."
            )
        key, name = ("args", "action") if inbox else ("edited_action", "name")
        edited = decision.get(key)
        is_whole = isinstance(edited, dict) and isinstance(edited.get("args"), dict)
        if kind == "edit" and not (is_whole and (inbox or name in decision[key])):
            raise Refused(f"An edit needs `'{key}': {{'{name}': …, 'args': {{…}}}}`.")
        if kind == "respond" and not isinstance(decision.get("message"), str):
            raise Refused("A response needs its `message`.")


def read_approval(question: Value) -> Approval | None:
    """None for any other question."""
    asked: Any = to_json(question) if has_members(question) else None
    try:
        match asked:
            case {"action_requests": [_, *_] as requests}:
                configs = asked.get("review_configs") or ()
                allowed = {each["action_name"]: each["allowed_decisions"] for each in configs}
                batch = [_request(each, allowed.get(each["name"], DECISIONS)) for each in requests]
                return Approval("batch", tuple(batch), bool(configs))
            case {"type": "tool_approval", "name": _, "args": _}:
                return Approval("single", (_request(asked, DECISIONS),))
            case {"action_request": _}:
                return Approval("inbox", (_inbox_request(asked),), is_standard=False)
            case [{"action_request": _}, *_]:
                return Approval("inbox", tuple(map(_inbox_request, asked)))
    except (AttributeError, KeyError, TypeError, ValueError):
        pass
    return None


def decide_all(question: Value, decision: Decision, reason: str = "") -> Any:
    """The answer that decides all of a question's tool calls alike."""
    if (approval := read_approval(question)) is None:
        raise Refused("This question is not about tool calls. Answer it with `resume EXPR`.")
    return approval.answer([ToolDecision(decision, reason)] * len(approval.requests))


def check_answer(question: Value, source: str) -> None:
    """Refuse a literal that the library which asked would raise on."""
    if (approval := read_approval(question)) and approval.is_standard:
        try:
            answer = ast.literal_eval(source.strip())
        except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            return
        approval.check(answer)


def _request(asked: dict[str, Any], allowed: Sequence[str]) -> ToolRequest:
    known = tuple(each for each in DECISIONS if each in allowed)
    if not known:
        raise ValueError(allowed)
    description = str(asked.get("description") or "")
    # The middleware's own description only repeats the name and the arguments.
    description = description.partition(f"\n\nTool: {asked['name']}\nArgs: ")[0]
    return ToolRequest(str(asked["name"]), dict(asked.get("args") or {}), description, known)


def _inbox_request(asked: dict[str, Any]) -> ToolRequest:
    action, config = asked["action_request"], asked["config"]
    allowed = [each for each in DECISIONS if config.get(f"allow_{_INBOX_FLAGS[each]}")]
    return _request({**asked, "name": action["action"], "args": action.get("args")}, allowed)
