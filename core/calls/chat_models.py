"""The hook on LangChain's chat models.

It sits on each class's own four methods, which see every way to call a model exactly once. The
callbacks fire above it, so a replayed reply is traced and streamed like any other.
"""

from __future__ import annotations

import copy
import functools
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextvars import ContextVar
from itertools import accumulate, compress, count, pairwise
from operator import is_not
from types import ModuleType
from typing import Any
from weakref import WeakValueDictionary

from graphdbg.core.calls import wrappers
from graphdbg.core.calls.code_facts import code_of
from graphdbg.core.calls.fingerprint import Digests
from graphdbg.core.calls.scope import CallAnswer, Caller, CallOutcome, CallRequest
from graphdbg.core.calls.settings import decides_reply, shown_option
from graphdbg.core.events import Usage
from graphdbg.core.faults import guarded
from graphdbg.core.tap import Restart
from graphdbg.core.values.scrubbing import learn_from
from graphdbg.core.values.tree import same

_METHODS = {
    "_generate": wrappers.whole,
    "_agenerate": wrappers.awaited,
    "_stream": wrappers.streamed,
    "_astream": wrappers.astreamed,
}
_PARAMETERS = ("messages", "stop", "run_manager")
_NAME_FIELDS = ("model_name", "model", "model_id", "deployment_name")
_SHOWN_FIELDS = frozenset(
    [
        "temperature",
        "top_p",
        "top_k",
        "seed",
        "n",
        "stop",
        "stop_sequences",
        "max_tokens",
        "max_output_tokens",
        "num_predict",
        "num_ctx",
        "frequency_penalty",
        "presence_penalty",
        "reasoning",
        "reasoning_effort",
        "thinking",
        "thinking_budget",
        "verbosity",
        "service_tier",
        "format",
    ]
)
"""Other fields are only digested: providers keep credentials in all sorts of them."""
_DIGESTED_OPTIONS = ("extra_body", "mcp_servers")
_PLACEHOLDER_ID = re.compile(r"lc_[0-9a-f]{8}-")
_FINISH_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")

_MANAGER: ContextVar[Any] = ContextVar("graphdbg_run_manager", default=None)
"""It has the reply's id to be, and a model's own method gets it only if that asks for it."""

_CONVERSATIONS = 16
_conversations: dict[str, list[Any]] = {}
"""The latest request of each, by how it opens."""
_met: WeakValueDictionary[int, Any] = WeakValueDictionary()
"""The models whose keys have been given to the scrubber."""
_counters: defaultdict[type, set[str]] = defaultdict(lambda: {"i", "name"})
"""The fields that a class's own calls change, such as a scripted model's place in its script."""


def hook_chat_models(module: ModuleType) -> None:
    base = module.BaseChatModel
    wrappers.hook_subclasses(base, _METHODS, ModelCall)
    cached = wrappers.whole(base._generate_with_cache, _CachedCall)
    acached = wrappers.awaited(base._agenerate_with_cache, _CachedCall)
    agenerate = base.agenerate

    @functools.wraps(cached)
    def managed(model: Any, /, *arguments: Any, **named: Any) -> Any:
        token = _MANAGER.set(named.get("run_manager"))
        try:
            return cached(model, *arguments, **named)
        finally:
            _MANAGER.reset(token)

    @functools.wraps(acached)
    async def amanaged(model: Any, /, *arguments: Any, **named: Any) -> Any:
        _MANAGER.set(named.get("run_manager"))  # LangChain gives it an asyncio task of its own.
        return await acached(model, *arguments, **named)

    @functools.wraps(agenerate)
    async def unwinding_agenerate(*arguments: Any, **named: Any) -> Any:
        try:
            return await agenerate(*arguments, **named)
        except AttributeError as error:
            # It takes a BaseException for a result, and a fallback would catch what follows.
            if isinstance(error.obj, Restart):
                raise error.obj from None
            raise

    base._generate_with_cache, base._agenerate_with_cache = managed, amanaged
    base.agenerate = unwinding_agenerate


class ModelCall(wrappers.Intercepted):
    """A call of a chat model. Its reply is a message, or a list if several were asked for."""

    kind = "model"

    def __init__(self, *details: Any) -> None:
        super().__init__(*details)
        self._given = dict(zip(_PARAMETERS, self.arguments, strict=False)) | self.named
        self._fields = dict(vars(self.owner))
        self._chunks: list[tuple[Any, Any]] = []

    def describe(self) -> CallRequest:
        model, fields = self.owner, self._fields
        cls: Any = type(model)
        if _met.get(id(model)) is not model:
            _met[id(model)] = model
            learn_from(model, lasting=True)
        names = (fields.get(field) for field in _NAME_FIELDS)
        name = next((each for each in names if each and type(each) is str), cls.__name__)
        request, hidden = {"model": name, "messages": _shared(self._given["messages"])}, []
        for field in sorted(model.model_fields_set - _counters[cls]):
            is_its_name = field in _NAME_FIELDS and fields.get(field) == name
            if is_its_name or not decides_reply(field) or fields.get(field) is None:
                continue
            if field in _SHOWN_FIELDS:
                request[field] = shown_option(fields[field])
            else:
                hidden.append((field, fields[field]))
        for option, value in self._given.items():
            if option in _DIGESTED_OPTIONS or option.startswith("_"):
                hidden.append((option, value))
            elif option != "messages" and value is not None and decides_reply(option):
                request[option] = shown_option(value)
        digests = Digests()
        depends = {"class": code_of(cls).digest, "other settings": digests.of(tuple(hidden))}
        limit = (fields.get("profile") or {}).get("max_input_tokens") or 0
        name = str(request["model"])
        return CallRequest("model", name, request, depends, "", _provider(cls), "", limit, digests)

    def amend(self, request: Any) -> None:
        from langchain_core.messages import convert_to_messages

        model, old = self.owner, self.describe().request
        named, fields = dict(self._given), {}
        for key, value in request.items():
            if key == "messages":
                named[key] = convert_to_messages(value)
            elif key in old and _is_same_option(old[key], value):
                continue
            elif key == "model" and key not in named:
                fields[next((f for f in _NAME_FIELDS if self._fields.get(f)), key)] = value
            elif key in type(model).model_fields and named.get(key) is None:
                fields[key] = value
            else:
                named[key] = value
        self.arguments, self.named = (named.pop("messages"),), named
        self.owner = model.model_copy(update=fields) if fields else model

    def outcome(self, result: Any) -> CallOutcome:
        """The messages as LangChain is about to complete them, so that the state shares them."""
        generations, manager = result.generations, self._given.get("run_manager") or _MANAGER.get()
        common = (result.llm_output or {}) if len(generations) == 1 else {}
        messages = [_completed(generation, common) for generation in generations]
        for index, message in enumerate(messages):
            if manager and (message.id is None or _PLACEHOLDER_ID.match(message.id)):
                message.id = f"lc_run--{manager.run_id}-{index}"
        return self._outcome_of(messages)

    def result(self, answer: CallAnswer) -> Any:
        from langchain_core.outputs import ChatGeneration, ChatResult

        messages = answer.reply if type(answer.reply) is list else [answer.reply]
        return ChatResult(
            generations=[
                ChatGeneration(message=message, generation_info=_finish_of(message) or None)
                for message in messages
            ]
        )

    @guarded
    def keep(self, piece: Any) -> None:
        if not self._chunks:
            self.call.first_token()
        self._chunks.append((_completed(piece, {}), piece.message))

    def streamed_outcome(self) -> CallOutcome:
        from langchain_core.messages import message_chunk_to_message

        first, *rest = chunks = [kept for kept, _ in self._chunks]
        message = message_chunk_to_message(first + rest)
        message.id = message.id or self._chunks[0][1].id
        sizes = tuple(filter(None, (len(chunk.text) for chunk in chunks)))
        return self._outcome_of([message])._replace(sizes=sizes)

    def pieces(self, answer: CallAnswer) -> Iterator[Any]:
        from langchain_core.messages import AIMessageChunk
        from langchain_core.outputs import ChatGenerationChunk

        message = answer.reply[0] if type(answer.reply) is list else answer.reply
        *early, last = _split_content(message.content, answer.sizes)
        metadata = message.response_metadata
        marks = {k: metadata[k] for k in ("model_provider", "output_version") if k in metadata}
        for content in early:
            chunk = AIMessageChunk(content=content, id=message.id, response_metadata=dict(marks))
            yield ChatGenerationChunk(message=chunk)
        calls = [{**call, "args": json.dumps(call["args"])} for call in message.tool_calls]
        chunk = AIMessageChunk(
            content=last,
            id=message.id,
            name=message.name,
            additional_kwargs=message.additional_kwargs,
            response_metadata=metadata,
            usage_metadata=message.usage_metadata,
            tool_call_chunks=[
                {"name": call["name"], "args": call["args"], "id": call["id"], "index": index}
                for index, call in enumerate([*calls, *message.invalid_tool_calls])
            ],
            chunk_position="last",
        )
        yield ChatGenerationChunk(message=chunk)

    def _outcome_of(self, messages: list[Any]) -> CallOutcome:
        now = vars(self.owner)
        _counters[type(self.owner)].update(
            name for name, old in self._fields.items() if now.get(name) is not old
        )
        first = messages[0]
        metadata, counts = first.response_metadata, getattr(first, "usage_metadata", None)
        return CallOutcome(
            messages if len(messages) > 1 else first,
            usage=_usage(counts) if counts else None,
            model=str(metadata.get("model_name") or metadata.get("model") or ""),
            finish=str(next(iter(_finish_of(first).values()), "")),
        )


class _CachedCall(ModelCall):
    """The cache is a part of the call. Or it would hide an edited reply, and keep one for good."""

    @staticmethod
    def is_call(caller: Caller, owner: Any, named: dict[str, Any]) -> bool:
        from langchain_core.globals import get_llm_cache

        cache = get_llm_cache() if owner.cache is None else owner.cache
        return cache is not None and cache is not False and caller.owner is not owner


def _shared(messages: Any) -> Any:
    """With an earlier request's messages in place of those that differ only in their ids.

    LangChain makes messages of dicts and templates anew for each call, and gives them new ids.
    """
    if type(messages) is not list or not messages:
        return messages
    opening = messages[min(1, len(messages) - 1)].content
    key = opening[:200] if type(opening) is str else ""
    shared, earlier = list(messages), _conversations.pop(key, ())
    for at in compress(count(), map(is_not, messages, earlier)):
        new, old = messages[at], earlier[at]
        if new.id != old.id and vars(new) | {"id": old.id} == vars(old):
            shared[at] = old
    _conversations[key] = shared
    if len(_conversations) > _CONVERSATIONS:
        _conversations.pop(next(iter(list(_conversations))), None)
    return shared


def _is_same_option(shown: Any, value: Any) -> bool:
    return same(shown_option(shown), shown_option(value))


@functools.lru_cache(maxsize=256)
def _provider(cls: Any) -> str:
    """From the package's name, as in `langchain_openai`."""
    packages = (each.__module__.partition(".")[0] for each in cls.__mro__)
    package = next(name for name in packages if name.startswith("langchain_"))
    provider = package.removeprefix("langchain_").partition("_")[0]
    return "azure" if cls.__name__.startswith("Azure") else provider.removeprefix("core")


def _completed(generation: Any, common: dict[str, Any]) -> Any:
    message = copy.copy(generation.message)
    metadata = {**common, **(generation.generation_info or {}), **message.response_metadata}
    metadata.pop("headers", None)
    message.response_metadata = metadata
    return message


def _finish_of(message: Any) -> dict[str, Any]:
    metadata = message.response_metadata
    if reason := (metadata.get("incomplete_details") or {}).get("reason"):
        return {"finish_reason": reason}
    return next(({key: metadata[key]} for key in _FINISH_KEYS if metadata.get(key)), {})


def _usage(counts: dict[str, Any]) -> Usage:
    if counts.get("total_cost") == 0:  # How LangChain marks a reply from its cache.
        return Usage(0, 0, 0, 0, 0)
    given, made = counts.get("input_token_details") or {}, counts.get("output_token_details") or {}
    written = given.get("cache_creation") or sum(
        each or 0 for name, each in given.items() if name.startswith("ephemeral_")
    )
    read = sum(each or 0 for name, each in given.items() if name.endswith("cache_read"))
    thought = made.get("reasoning") or 0
    return Usage(counts["input_tokens"], counts["output_tokens"], read, written, thought)


def _split_content(content: Any, sizes: tuple[int, ...]) -> list[Any]:
    """Pieces that add up to the content, with its text cut as it was streamed."""
    cuts = list(accumulate(sizes))
    if type(content) is str:
        return _cut(content, cuts, 0)
    if not all(type(block) is dict and "index" in block for block in content):
        return [content]  # Without an index, pieces of a block would not be joined again.
    pieces: list[Any] = []
    offset = 0
    for block in content:
        if block.get("type") != "text" or type(block.get("text")) is not str:
            pieces.append([block])
            continue
        first, *rest = _cut(block["text"], cuts, offset)
        pieces.append([{**block, "text": first}])
        pieces += [[{"type": "text", "text": text, "index": block["index"]}] for text in rest]
        offset += len(block["text"])
    return pieces or [[]]


def _cut(text: str, cuts: list[int], offset: int) -> list[str]:
    inside = [cut - offset for cut in cuts if 0 < cut - offset < len(text)]
    return [text[start:end] for start, end in pairwise([0, *inside, len(text)])]
