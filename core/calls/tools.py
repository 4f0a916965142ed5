"""The hooks on tools."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
from collections.abc import Iterator
from contextvars import ContextVar
from types import ModuleType
from typing import Any

from graphdbg.core.calls import wrappers
from graphdbg.core.calls.code_facts import CodeFacts, code_of
from graphdbg.core.calls.fingerprint import Digests
from graphdbg.core.calls.scope import CallAnswer, Caller, CallOutcome, CallRequest, current_caller
from graphdbg.core.calls.settings import is_secret_name
from graphdbg.core.calls.threads import thread_number
from graphdbg.core.faults import guarded

_MACHINERY = frozenset({"run_manager", "callbacks"})
_DESCRIPTIVE_FIELDS = frozenset(
    [
        "name",
        "description",
        "args_schema",
        "return_direct",
        "verbose",
        "callbacks",
        "callback_manager",
        "tags",
        "metadata",
        "extras",
        "handle_tool_error",
        "handle_validation_error",
        "func",
        "coroutine",
    ]
)
"""These do not change what a tool's own method returns."""


@dataclasses.dataclass
class _Invocation:
    """A tool's `run`, which checks the arguments before its own method gets them."""

    tool: Any
    id: str
    is_accepted: bool = False
    output: Any = None


_INVOCATION: ContextVar[_Invocation | None] = ContextVar("graphdbg_invocation", default=None)


def hook_tools(module: ModuleType) -> None:
    base = module.BaseTool
    wrappers.hook_subclasses(base, {"_run": wrappers.whole, "_arun": wrappers.awaited}, ToolCall)
    run, arun = base.run, base.arun

    @functools.wraps(run)
    def checked_run(tool: Any, tool_input: Any, *arguments: Any, **named: Any) -> Any:
        with _invoking(tool, tool_input, named) as invocation:
            invocation.output = run(tool, tool_input, *arguments, **named)
        return invocation.output

    @functools.wraps(arun)
    async def checked_arun(tool: Any, tool_input: Any, *arguments: Any, **named: Any) -> Any:
        with _invoking(tool, tool_input, named) as invocation:
            invocation.output = await arun(tool, tool_input, *arguments, **named)
        return invocation.output

    base.run, base.arun = checked_run, checked_arun


@contextlib.contextmanager
def _invoking(tool: Any, given: Any, named: dict[str, Any]) -> Iterator[_Invocation]:
    """Reports a call whose arguments are refused, and which so never gets to the tool's method."""
    invocation = _Invocation(tool, named.get("tool_call_id") or "")
    token, caller, error = _INVOCATION.set(invocation), current_caller(), None
    try:
        yield invocation
    except Exception as raised:
        error = raised
        raise
    finally:
        _INVOCATION.reset(token)
        is_over = error is not None or invocation.output is not None
        if caller and caller.owner is not tool and is_over and not invocation.is_accepted:
            _report_refused(caller, invocation, given, error)


@guarded
def _report_refused(
    caller: Caller, invocation: _Invocation, given: Any, error: Exception | None
) -> None:
    tool = invocation.tool
    given = _split(tool, given)[0] if type(given) is dict else {"input": given}
    request = CallRequest("tool", tool.name, given, api="refused", id=invocation.id)
    call = caller.scope.start(request, caller.call, thread_number())
    call.end(CallOutcome(invocation.output, error))


class ToolCall(wrappers.Intercepted):
    """A call of a tool's own method, with arguments that have been checked."""

    kind = "tool"

    def __init__(self, *details: Any) -> None:
        super().__init__(*details)
        self._id = ""
        if (invocation := _INVOCATION.get()) and invocation.tool.name == self.owner.name:
            invocation.is_accepted, self._id = True, invocation.id

    def describe(self) -> CallRequest:
        tool, fields = self.owner, vars(self.owner)
        function = fields.get("func") or fields.get("coroutine") or type(tool)
        request, injected = _split(tool, self.named)
        if self.arguments:
            names = list(tool.args) or ["input"]
            request = dict(zip(names, self.arguments, strict=False)) | request
        own = [
            (name, value)
            for name, value in fields.items()
            if name not in _DESCRIPTIVE_FIELDS
            if not (is_secret_name(name) or name.startswith("_"))
        ]
        code, digests = code_of(function), Digests()
        depends: dict[str, Any] = {
            "code": digests.of(function),
            "fields": digests.of(tuple(own)),
            "config": digests.of(_settings(code)),
        }
        depends |= _injected_parts(injected, code, self._id) | digests.of_globals()
        return CallRequest("tool", tool.name, request, depends, id=self._id, digests=digests)

    def amend(self, request: Any) -> None:
        values = list(request.values())
        self.named = self.named | dict(list(request.items())[len(self.arguments) :])
        self.arguments = tuple(values[: len(self.arguments)])

    def result(self, answer: CallAnswer) -> Any:
        return readdressed(answer.reply, answer.id, self._id)


def hook_function_tools(module: ModuleType) -> None:
    """For the runtime's own tools, which it uses where LangChain is not installed."""

    class FunctionToolCall(wrappers.Intercepted):
        kind = "tool"

        def describe(self) -> CallRequest:
            tool, call = self.owner, self.arguments[0]
            function, request = tool.func or tool.coroutine, dict(call["args"])
            names = [name for name in module.injections_of(tool) if name in request]
            injected, id = {name: request.pop(name) for name in names}, call["id"] or ""
            depends, digests = _injected_parts(injected, code_of(function), id), Digests()
            depends |= {"code": digests.of(function), **digests.of_globals()}
            return CallRequest("tool", tool.name, request, depends, id=id, digests=digests)

        def amend(self, request: Any) -> None:
            call, *rest = self.arguments
            self.arguments = ({**call, "args": call["args"] | request}, *rest)

        def result(self, answer: CallAnswer) -> Any:
            return readdressed(answer.reply, answer.id, self.arguments[0]["id"])

    tool = module.FunctionTool
    tool.invoke = wrappers.whole(tool.invoke, FunctionToolCall)
    tool.ainvoke = wrappers.awaited(tool.ainvoke, FunctionToolCall)


def _injected_parts(injected: dict[str, Any], code: CodeFacts, id: str) -> dict[str, Any]:
    """What a result may depend on, of the arguments that the program puts in."""
    parts: dict[str, Any] = {}
    for name, value in injected.items():
        if _is_a(value, "ToolRuntime"):
            parts |= {"state": value.state} if code.may_use("state") else {}
        elif not (_is_a(value, "BaseStore") or (type(value) is str and value == id)):
            parts[name] = value
    return parts


def _split(tool: Any, named: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments that a model can give, and those that the program puts in."""
    fields = getattr(tool.args_schema, "model_fields", None) or {}
    given, injected = {}, {}
    for name, value in named.items():
        marks = fields[name].metadata if name in fields else ()
        if _is_a(value, "ToolRuntime") or any(_is_a(mark, "InjectedToolArg") for mark in marks):
            injected[name] = value
        elif name in fields or not (name in _MACHINERY or _is_config(name, value)):
            given[name] = value
    return given, injected


def _is_config(name: str, value: Any) -> bool:
    return name == "config" or (type(value) is dict and "configurable" in value)


def _is_a(value: Any, name: str) -> bool:
    """By name, so that LangGraph need not be imported. A marker may be the class itself."""
    return name in _class_names(value if isinstance(value, type) else type(value))


@functools.lru_cache(maxsize=1024)
def _class_names(cls: type) -> frozenset[str]:
    return frozenset(each.__name__ for each in cls.__mro__)


def _settings(code: CodeFacts) -> tuple[tuple[str, Any], ...]:
    """Those of the config that a tool can read, less the ids that differ from run to run."""
    from langchain_core.runnables.config import var_child_runnable_config

    settings = (var_child_runnable_config.get() or {}).get("configurable") or {}
    entries = [
        (name, settings[name])
        for name in sorted(filter(_is_setting, settings))
        if name != "thread_id" or (code.names and name in code.names)
    ]
    return tuple(entries)


@functools.lru_cache(maxsize=1024)
def _is_setting(name: object) -> bool:
    if type(name) is not str or is_secret_name(name):
        return False
    return not name.startswith(("__", "checkpoint_", "run_id", "langgraph_request_id"))


def readdressed(reply: Any, old: str, new: str) -> Any:
    """A tool's result, in which the messages that answered one tool call id answer another."""
    if not old or old == new:
        return reply
    if type(reply) in (list, tuple):
        return type(reply)(readdressed(part, old, new) for part in reply)
    if type(reply) is dict:
        parts = {key: readdressed(part, old, new) for key, part in reply.items()}
        return parts | ({"tool_call_id": new} if parts.get("tool_call_id") == old else {})
    if _is_a(reply, "Command"):
        return dataclasses.replace(reply, update=readdressed(reply.update, old, new))
    if _is_a(reply, "ToolMessage") and reply.tool_call_id == old:
        reply = copy.copy(reply)
        reply.tool_call_id = new
    return reply
