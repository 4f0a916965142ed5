"""The types by which a tool asks for the state, the store or the runtime.

Where LangChain is installed they extend its classes, by which it hides such arguments from the
model. It is slow to import, so this module is imported only when it is needed.
"""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any, Self

from graphdbg.core.runtime.agents import texts
from graphdbg.core.runtime.errors import lacking
from graphdbg.core.runtime.messages import has_langchain

if TYPE_CHECKING or has_langchain():
    from langchain_core.tools import InjectedToolArg, ToolException
    from langchain_core.tools import InjectedToolCallId as InjectedToolCallId
    from langchain_core.tools.base import _DirectlyInjectedToolArg
else:
    InjectedToolArg = type("InjectedToolArg", (), {})
    InjectedToolCallId = type("InjectedToolCallId", (InjectedToolArg,), {})
    _DirectlyInjectedToolArg = type("_DirectlyInjectedToolArg", (), {})
    ToolException = Exception


class InjectedState(InjectedToolArg):
    """The mark, in `Annotated`, of an argument that is the graph's state or one field of it."""

    def __init__(self, field: str | None = None) -> None:
        self.field = field


class InjectedStore(InjectedToolArg):
    """The mark, in `Annotated`, of an argument that is the graph's store."""


@lacking("emit_output_delta")
@dataclasses.dataclass
class ToolRuntime(_DirectlyInjectedToolArg):
    """The type of a tool's argument that holds all that the runtime can give it."""

    state: Any
    context: Any
    config: Any
    stream_writer: Any
    tool_call_id: str | None
    store: Any
    tools: list[Any] = dataclasses.field(default_factory=list)
    execution_info: Any = None
    server_info: Any = None

    @classmethod
    def of(cls, runtime: Any, state: Any, config: Any, call_id: str, tools: list[Any]) -> Self:
        """The one for a call that is made in the task that has this `Runtime`."""
        context, writer, store = runtime.context, runtime.stream_writer, runtime.store
        info, server = (getattr(runtime, n, None) for n in ("execution_info", "server_info"))
        return cls(state, context, config, writer, call_id, store, tools, info, server)

    def __class_getitem__(cls, schemas: object) -> type[Self]:
        return cls


class ToolInvocationError(ToolException):
    """The model's arguments do not fit the tool. `message` is what it is told."""

    def __init__(
        self,
        tool_name: str,
        source: Exception,
        tool_kwargs: dict[str, Any],
        filtered_errors: list[Any] | None = None,
    ) -> None:
        self.tool_name, self.source, self.tool_kwargs = tool_name, source, tool_kwargs
        self.filtered_errors = filtered_errors
        mistakes = str(source)
        if filtered_errors is not None:
            mistakes = "\n".join(
                f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in filtered_errors
            )
        self.message = texts.BAD_ARGUMENTS.format(
            name=tool_name, arguments=tool_kwargs, mistakes=mistakes
        )
        super().__init__(self.message)
