"""The checks of inputs and edits against the program's own types, made with pydantic."""

from __future__ import annotations

import dataclasses
import functools
import operator
import types
import typing
from collections.abc import Mapping
from typing import Annotated, Any

import typing_extensions
from pydantic import AfterValidator, ConfigDict, InstanceOf, TypeAdapter, ValidationError

from graphdbg.core.errors import Refused
from graphdbg.core.recording.failures import describe_failure
from graphdbg.core.schemas import UNIONS, bare, hints_of
from graphdbg.core.values.capture import capture
from graphdbg.core.values.paths import Path, format_path
from graphdbg.core.values.text import brief
from graphdbg.core.versions import validator_by_name

_SHOWN_PROBLEMS = 3


def conform(value: Any, annotation: Any, path: Path, old: Any = ...) -> Any:
    """Return the value if it has the type, else what pydantic converts it to, or refuse it.

    Engines check little, so a field may be off its type already. What is just as wrong in `old`
    is not held against the value.
    """
    adapter = adapter_for(annotation)
    problems = _problems(adapter, value)
    if not problems:
        converted = validator_by_name(adapter)((value,))[0]
        return value if _is_as_good(adapter, value, converted) else converted
    known = {} if old is ... else _problems(adapter, old)
    if new := [(place, text) for place, text in problems.items() if known.get(place) != text]:
        raise Refused(_explain(path, new), (*path, *new[0][0]))
    return value


def check_state(schema: Any, before: Mapping[str, Any], after: Mapping[str, Any]) -> None:
    """Refuse an edit that the state class itself would reject, through its validators."""
    if not isinstance(schema, type) or typing_extensions.is_typeddict(schema):
        return
    problems = _construct(schema, after)
    if problems and (new := problems - _construct(schema, before)):
        raise Refused(f"{schema.__name__} rejects that: {'; '.join(sorted(new))}.")


def adapter_for(annotation: Any) -> TypeAdapter[Any]:
    """Validates a 1-tuple: only a wrapper can carry a config down to any kind of type."""
    try:
        wrapped: Any = types.GenericAlias(tuple, (_for_pydantic(bare(annotation), {}),))
        adapter: TypeAdapter[Any] = TypeAdapter(
            wrapped, config=ConfigDict(arbitrary_types_allowed=True)
        )
        if hasattr(adapter, "rebuild"):  # From pydantic 2.10 on.
            adapter.rebuild(raise_errors=True)
    except Exception:
        # pydantic cannot express every annotation, and such a field must still be editable.
        return TypeAdapter(tuple[Any])
    return adapter


def _for_pydantic(annotation: Any, done: dict[type, Any]) -> Any:
    """On Python 3.11 pydantic takes only the TypedDict of typing_extensions, so convert them."""
    if isinstance(annotation, type) and annotation in done:
        return done[annotation]
    if typing_extensions.is_typeddict(annotation):
        done[annotation] = dict
        done[annotation] = _typed_dict(annotation, annotation.__required_keys__, done)
        return done[annotation]
    if dataclasses.is_dataclass(annotation) and isinstance(annotation, type):
        done[annotation] = InstanceOf[annotation]  # type: ignore[misc]
        return _dataclass(annotation, done)
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return Annotated[_for_pydantic(arguments[0], done), *arguments[1:]]
    if origin is None or origin is typing.Literal:
        return annotation
    converted = tuple(_for_pydantic(argument, done) for argument in arguments)
    if converted == arguments:
        return annotation
    return functools.reduce(operator.or_, converted) if origin in UNIONS else origin[converted]


def _typed_dict(cls: Any, required: Any, done: dict[type, Any]) -> Any:
    members = {}
    for name, hint in hints_of(cls).items():
        optional = name not in required or typing.get_origin(hint) is typing.NotRequired
        converted = _for_pydantic(bare(hint), done)
        members[name] = typing.NotRequired[converted] if optional else converted
    make: Any = typing_extensions.TypedDict
    converted = make(cls.__name__, members)
    # A key that the type does not declare is the user's to keep.
    converted.__pydantic_config__ = ConfigDict(extra="allow", arbitrary_types_allowed=True)
    return converted


def _dataclass(cls: type, done: dict[type, Any]) -> Any:
    hints = hints_of(cls).values()
    if all(_for_pydantic(hint, done) in (hint, done[cls]) for hint in hints):
        done[cls] = cls
    else:
        fields = dataclasses.fields(cls)
        required = {f.name for f in fields if f.default is f.default_factory is dataclasses.MISSING}
        built = AfterValidator(lambda members: cls(**members))
        done[cls] = done[cls] | Annotated[_typed_dict(cls, required, done), built]
    return done[cls]


def _is_as_good(adapter: TypeAdapter[Any], value: Any, converted: Any) -> bool:
    """Whether conversion would gain nothing, as from 5 to 5.0. From a dict to a model, it does."""
    try:
        validator_by_name(adapter)((value,), strict=True)
        return converted is value or bool(converted == value)
    except Exception:
        return False


def _problems(adapter: TypeAdapter[Any], value: Any) -> dict[tuple[Any, ...], str]:
    try:
        validator_by_name(adapter)((value,))
    except ValidationError as error:
        return {problem["loc"][1:]: _problem_text(problem) for problem in error.errors()}
    except Exception as error:
        return {(): str(describe_failure(error))}
    return {}


def _problem_text(problem: Mapping[str, Any]) -> str:
    if problem["type"] in ("missing", "value_error"):
        return str(problem["msg"])
    return f"{problem['msg']}, not {brief(capture(problem['input']).value, 40)}"


def _explain(path: Path, problems: list[tuple[tuple[Any, ...], str]]) -> str:
    lines = [f"`{format_path((*path, *place))}`: {text}." for place, text in problems]
    more = [f"And {len(lines) - _SHOWN_PROBLEMS} more."] if len(lines) > _SHOWN_PROBLEMS else []
    return " ".join(lines[:_SHOWN_PROBLEMS] + more)


def _construct(schema: type, values: Mapping[str, Any]) -> set[str]:
    declared = hints_of(schema)
    try:
        schema(**{name: value for name, value in values.items() if name in declared})
    except ValidationError as error:
        found = [problem for problem in error.errors() if problem["type"] != "missing"]
        return {"".join(f"`{part}` " for part in p["loc"][:1]) + p["msg"] for p in found}
    except Exception as error:
        return {str(describe_failure(error))}
    return set()
