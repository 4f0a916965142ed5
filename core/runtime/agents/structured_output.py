"""`response_format`: how a model is asked for an answer in a schema, and how that is read."""

from __future__ import annotations

import dataclasses
import functools
import json
import re
from collections.abc import Iterator, Sequence
from types import UnionType
from typing import Any, Self, Union, get_args, get_origin

from graphdbg.core.runtime.agents import texts
from graphdbg.core.runtime.agents.requests import ModelResponse
from graphdbg.core.runtime.agents.tool_calls import reply
from graphdbg.core.runtime.errors import lacking
from graphdbg.core.runtime.messages import has_langchain, new_id

# The models that LangChain takes to have structured output when their profile does not say so.
_RELEASE = r"(-\d{8})?(-v\d(:\d)?)?"
_STRUCTURED_MODELS = rf"""(?x) (^|[/:.]) (
    (gpt-(4\.1|4o|5|5\.[135]|5\.2-(chat|codex)|5\.4-(mini|nano)|6-(astra|luna|sol))|grok-build)
        ($|[-/:])
    | grok-4 ($|[-./:])
    | (gpt-5\.[24](-\d{{4}}-\d\d-\d\d)?
       | claude-((fable|mythos)-5|haiku-4-5|opus-4-[5-8]|sonnet-4-[56]){_RELEASE}) ($|[/:]))"""


class StructuredOutputError(Exception):
    """The model's answer does not fit the `response_format`. `ai_message` is that answer."""

    ai_message: Any


class MultipleStructuredOutputsError(StructuredOutputError):
    """The model gave several answers in one reply."""

    def __init__(self, tool_names: list[str], ai_message: Any) -> None:
        super().__init__(texts.SEVERAL_RESPONSES.format(names=", ".join(tool_names)))
        self.tool_names, self.ai_message = tool_names, ai_message


class StructuredOutputValidationError(StructuredOutputError):
    """The model's answer is not valid in its schema."""

    def __init__(self, tool_name: str, source: Exception, ai_message: Any) -> None:
        super().__init__(texts.BAD_RESPONSE.format(name=tool_name, error=source))
        self.tool_name, self.source, self.ai_message = tool_name, source, ai_message


class ResponseSchema:
    """A pydantic model, dataclass, TypedDict or JSON schema that an answer can be in."""

    def __init__(self, schema: Any) -> None:
        self._adapter = None
        if isinstance(schema, dict):
            self.name = str(schema.get("title", f"response_format_{new_id()[:4]}"))
            self.description, self.json_schema = schema.get("description", ""), schema
            return
        is_record = hasattr(schema, "model_fields") or hasattr(schema, "__total__")
        if not (is_record or dataclasses.is_dataclass(schema)):
            raise ValueError(
                f"{schema!r} cannot be a `response_format`. Give a pydantic model, a dataclass, a "
                "TypedDict or a JSON schema."
            )
        from pydantic import TypeAdapter

        self._adapter = TypeAdapter(schema)
        self.name, self.description = schema.__name__, schema.__doc__ or ""
        own = getattr(schema, "model_json_schema", self._adapter.json_schema)
        self.json_schema = own()

    @functools.cached_property
    def tool(self) -> Any:
        """The tool that the model calls to give an answer."""
        if not has_langchain():
            return {
                "name": self.name,
                "description": self.description,
                "parameters": self.json_schema,
            }
        from langchain_core.tools import StructuredTool

        return StructuredTool(
            name=self.name, description=self.description, args_schema=self.json_schema
        )

    def parse(self, data: Any) -> Any:
        try:
            return self._adapter.validate_python(data) if self._adapter else data
        except Exception as error:
            raise ValueError(texts.BAD_DATA.format(name=self.name, error=error)) from error


class AutoStrategy:
    """A `ProviderStrategy` for models that have structured output, and else a `ToolStrategy`."""

    def __init__(self, schema: Any) -> None:
        self.schema = schema

    def __class_getitem__(cls, schema: object) -> type[Self]:
        return cls

    @functools.cached_property
    def by_tool(self) -> ToolStrategy:
        return ToolStrategy(self.schema)

    def choose(self, model: Any, tools: Sequence[Any]) -> ToolStrategy | ProviderStrategy:
        names = (getattr(model, key, None) for key in ("model_name", "model", "model_id"))
        name = next((name.lower() for name in names if name and isinstance(name, str)), "")
        # Before version 3, Gemini has either tools or structured output in one request.
        excluded = tools and "gemini" in name and "gemini-3" not in name
        declared = (getattr(model, "profile", None) or {}).get("structured_output")
        if (declared and not excluded) or re.search(_STRUCTURED_MODELS, name):
            return ProviderStrategy(self.schema)
        return self.by_tool


@lacking("schema_specs")
class ToolStrategy:
    """The model answers by calling a tool, of which there is one for each schema of a union.

    `handle_errors` says when a bad answer goes back to the model: always, never, for some classes
    of error, or with a given text or a function's.
    """

    def __init__(
        self, schema: Any, *, tool_message_content: str | None = None, handle_errors: Any = True
    ) -> None:
        self.schema, self.handle_errors = schema, handle_errors
        self.tool_message_content = tool_message_content
        self.schemas = {each.name: each for each in map(ResponseSchema, _alternatives(schema))}

    def __class_getitem__(cls, schema: object) -> type[Self]:
        return cls

    def read(self, message: Any) -> ModelResponse:
        calls = [call for call in message.tool_calls if call["name"] in self.schemas]
        if not calls:
            return ModelResponse([message])
        try:
            response = self._parse(calls, message)
        except StructuredOutputError as error:
            if (text := self._error_text(error)) is None:
                raise
            return ModelResponse([message, *(reply(call, text, "success") for call in calls)])
        text = self.tool_message_content or texts.RESPONSE.format(response=response)
        return ModelResponse([message, reply(calls[0], text, "success")], response)

    def _parse(self, calls: list[dict[str, Any]], message: Any) -> Any:
        if len(calls) > 1:
            raise MultipleStructuredOutputsError([call["name"] for call in calls], message)
        try:
            return self.schemas[calls[0]["name"]].parse(calls[0]["args"])
        except ValueError as error:
            raise StructuredOutputValidationError(calls[0]["name"], error, message) from error

    def _error_text(self, error: Exception) -> Any:
        handling = self.handle_errors
        if isinstance(handling, type | tuple):
            handling = isinstance(error, handling)
        if isinstance(handling, bool):
            return texts.ERROR.format(error=error) if handling else None
        return handling if isinstance(handling, str) else handling(error)


@lacking("schema_spec")
class ProviderStrategy:
    """The model's provider makes the text of its answer JSON in the schema."""

    def __init__(self, schema: Any, *, strict: bool | None = None) -> None:
        self.schema, self.strict = schema, strict
        self._schema = ResponseSchema(schema)

    def __class_getitem__(cls, schema: object) -> type[Self]:
        return cls

    def to_model_kwargs(self) -> dict[str, Any]:
        wanted: dict[str, Any] = {"name": self._schema.name, "schema": self._schema.json_schema}
        if self.strict:
            wanted["strict"] = True
        return {"response_format": {"type": "json_schema", "json_schema": wanted}}

    def read(self, message: Any) -> ModelResponse:
        if message.tool_calls:
            return ModelResponse([message])
        try:
            return ModelResponse([message], self._schema.parse(json.loads(message.text)))
        except ValueError as error:
            name = getattr(self.schema, "__name__", "response_format")
            raise StructuredOutputValidationError(name, error, message) from error


Strategy = AutoStrategy | ToolStrategy | ProviderStrategy


def strategy_for(response_format: Any) -> Strategy | None:
    """The strategy for a bare schema, or the runtime's in place of LangChain's."""
    given, kind = response_format, type(response_format).__name__
    if given is None or isinstance(given, Strategy):
        return given
    if kind == "ToolStrategy":
        text, handling = given.tool_message_content, given.handle_errors
        return ToolStrategy(given.schema, tool_message_content=text, handle_errors=handling)
    if kind == "ProviderStrategy":
        return ProviderStrategy(given.schema, strict=getattr(given.schema_spec, "strict", None))
    return AutoStrategy(given.schema if kind == "AutoStrategy" else given)


def _alternatives(schema: Any) -> Iterator[Any]:
    if get_origin(schema) in (Union, UnionType):
        options = get_args(schema)
    elif isinstance(schema, dict) and "oneOf" in schema:
        options = schema["oneOf"]
    else:
        yield schema
        return
    for option in options:
        yield from _alternatives(option)
