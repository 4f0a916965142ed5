"""Rules for long requests: one that nears its model's limit, and one that cannot be cached."""

from __future__ import annotations

import functools
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from graphdbg.core.analysis import model_requests
from graphdbg.core.analysis.findings.agents import origins
from graphdbg.core.analysis.findings.call_memory import SeenCall
from graphdbg.core.analysis.findings.context import RuleContext, RuleMatch
from graphdbg.core.analysis.messages import MessageParts, items_of, read_message, read_messages
from graphdbg.core.events import Value
from graphdbg.core.values.tree import same
from graphdbg.core.wording import code

_NEAR = 0.8
_CHARACTERS_A_TOKEN = 4
_SMALLEST_LIMIT = 8192
_TOO_LONG = re.compile(
    r"context.(length|window)|(prompt|input) is too long|too many (input )?tokens"
    r"|exceeds the maximum number of tokens",
    re.IGNORECASE,
)
_CACHED_TOKENS = 1024
"""OpenAI and Anthropic cache no shorter prefix."""
_SMALL_CHANGE = 80
_MEASURED = 8 * _CACHED_TOKENS


def near_context_limit(context: RuleContext) -> Iterator[RuleMatch]:
    call = context.call
    if _TOO_LONG.search(call.refusal):
        fact, explains = "was refused as too long for the model's context", call.explains
    else:
        counted = call.end.usage.input if call.end.usage else 0
        limit = call.start.limit or _listed_limit(call, counted)
        tokens = counted or (_estimate(call) if limit else 0)
        # One that was answered though it is over the limit shows that the limit is not this one.
        if not limit * _NEAR <= tokens <= (limit if counted else tokens) or not tokens:
            return
        about = "" if counted else "about "
        fact = f"has {about}{tokens:,} tokens, {tokens / limit:.0%} of the model's {limit:,}"
        explains = ()
    yield RuleMatch(
        call.node,
        f"The request from {code(call.node)} {fact}. {_largest_part(call)}",
        (call.node,),
        origins.call_line(context, call),
        explains=explains,
    )


def _listed_limit(call: SeenCall, tokens: int) -> int:
    """The list is slow to load, and only there if graphdbg is installed beside the program."""
    if tokens < _SMALLEST_LIMIT * _NEAR or not call.start.provider:
        return 0
    return _context_window(call.end.model or call.name, call.start.provider)


@functools.lru_cache(maxsize=64)
def _context_window(model: str, provider: str) -> int:
    try:
        from graphdbg.core.analysis.prices import context_window

        return context_window(model, provider) or 0
    except ImportError:
        return 0


def _estimate(call: SeenCall) -> int:
    return sum(map(_length, call.sent.flat() if call.sent else ())) // _CHARACTERS_A_TOKEN


@functools.lru_cache(maxsize=8192)
def _length(message: Value) -> int:
    return sum(map(_characters, read_messages(message)))


def _characters(parts: MessageParts) -> int:
    return len(parts.text) + sum(len(use.arguments(10**6)) for use in parts.tool_uses)


def _largest_part(call: SeenCall) -> str:
    messages = model_requests.request_messages(call.request)
    tools = {use.id: use.name for each in messages for use in each.tool_uses}
    sizes, counts = Counter[str](), Counter[str]()
    for each in messages:
        tool = each.answers and (each.name or tools.get(each.answers))
        kind = f"results of {code(tool)}" if tool else f"{each.role} messages"
        sizes[kind] += _characters(each)
        counts[kind] += 1
    if not (total := sizes.total()):
        return "Send less."
    ((kind, size),) = sizes.most_common(1)
    fix = "Trim or summarise the history."
    if kind.startswith("results"):
        fix = "Have the tool return less, or clear its old results."
    elif counts[kind] == 1:
        fix = "Put less into that one."
    return f"{size / total:.0%} of its text is in {kind} ({counts[kind]:,} of them). {fix}"


def changing_prefix(context: RuleContext) -> Iterator[RuleMatch]:
    call = context.call
    if not ((like := call.like) and like.name == call.name):
        return
    usage = call.end.usage
    if usage and (usage.input < _CACHED_TOKENS or usage.cache_read * 2 > usage.input):
        return
    first, first_before = _opening(call), _opening(like)
    if first is None or first_before is None or same(first, first_before):
        return
    now, before = _opening_text(first), _opening_text(first_before)
    if now == before:
        return
    start = _alike(now, before)
    end = _alike(now[start:][::-1], before[start:][::-1])
    if not 0 < max(len(now), len(before)) - start - end <= _SMALL_CHANGE:
        return
    wasted = (end + _same_after_opening(call, like)) // _CHARACTERS_A_TOKEN
    if wasted < _CACHED_TOKENS:
        return
    shown = now[max(start - 30, 0) : len(now) - end + 10]
    message = (
        f"The start of the prompt in {code(call.node)} changes with each request, at"
        f" {shown!r}, so a provider's prompt cache misses {wasted:,} tokens or more after it"
        " that stay the same. Put what changes last, or make it coarser, such as a date."
    )
    yield RuleMatch(call.node, message, (call.node,), origins.call_line(context, call))


def _alike(a: str, b: str) -> int:
    """The length of the start that two texts share."""
    return bisect_left(range(min(len(a), len(b))), True, key=lambda at: a[: at + 1] != b[: at + 1])


def _opening(call: SeenCall) -> Value:
    """The system prompt, or else the first message."""
    system = model_requests.system_prompt_of(call.request)
    return system or (call.sent.get(0) if call.sent else None)


def _opening_text(opening: Value) -> str:
    return "".join(read_message(part).text for part in items_of(opening) or [opening])


def _same_after_opening(call: SeenCall, like: SeenCall) -> int:
    """The characters of the messages that follow the opening in both, as far as they matter."""
    if not (call.sent and like.sent):
        return 0
    skipped = 0 if model_requests.system_prompt_of(call.request) else 1
    total = 0
    for ours, theirs in islice(
        zip(call.sent.flat(skipped), like.sent.flat(skipped), strict=False), 200
    ):
        # LangChain gives each new message an id, which is not sent.
        if read_message(ours)[:2] != read_message(theirs)[:2]:
            break
        total += _length(ours)
        if total > _MEASURED:
            break
    return total
