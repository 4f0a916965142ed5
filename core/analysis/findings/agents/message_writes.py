"""Rules for messages that are written to the state in a way that `add_messages` misreads."""

from __future__ import annotations

from collections.abc import Iterator

from graphdbg.core.analysis.findings.agents import origins
from graphdbg.core.analysis.findings.call_memory import outline
from graphdbg.core.analysis.findings.context import RuleContext, RuleMatch, member
from graphdbg.core.analysis.messages import read_message
from graphdbg.core.events import Merged, Value
from graphdbg.core.values.chat import is_message
from graphdbg.core.values.tree import kind_of, same, text_of
from graphdbg.core.wording import code


def trim_has_no_effect(context: RuleContext) -> Iterator[RuleMatch]:
    for merge in _message_merges(context):
        old, update = merge.old, merge.update
        if not (kind_of(old) == kind_of(update) == "list" and update.size):
            continue
        # If the list grew by the whole update, it held nothing old.
        if not 0 <= merge.new.size - old.size < update.size:
            continue
        if merge.field in context.progress.mutated or context.called_a_graph(merge.task):
            continue
        source = context.source(merge.node)
        if source.function is None or not (kept := _kept_unchanged(merge)):
            continue
        if kept == update.size and "content" in source.writes:
            continue  # An edit that found nothing to change.
        message = (
            f"{code(merge.node)} wrote {kept} of the {old.size} messages back to"
            f" {code(merge.field)}, but `add_messages` merges by id and drops nothing, so all"
            f" {old.size} are still there. Write `RemoveMessage(id=...)` for each that should go,"
            " or trim only what is sent to the model."
        )
        # Handing on the last message, or those that a reply follows, is common and harmless.
        certain = update.size > 1 and _id(update.get(-1)) in map(_id, old.flat())
        key, where = f"{merge.node}:{merge.field}", source.write(merge.field)
        yield RuleMatch(key, message, (merge.node,), where, certain)


def _id(message: Value) -> str:
    return text_of(member(message, "id")) if is_message(message) else ""


def _kept_unchanged(merge: Merged) -> int:
    """How many old messages the update holds, if it is a shorter history or a summary."""
    old = {_id(each): each for each in merge.old.flat()}
    written = list(merge.update.flat())
    ids = list(map(_id, written))
    kept = [at for at, id in enumerate(ids) if id and id in old]
    count = len({ids[at] for at in kept})
    if count in (0, len(old)) or (count == 1 and kept[-1] != len(ids) - 1):
        return 0
    is_edit = any(outline(written[at]) != outline(old[ids[at]]) for at in kept)
    # One that changes nothing but a hidden field is an edit too.
    has_changed = len(kept) == len(ids) and not same(merge.old, merge.new)
    return 0 if is_edit or has_changed else count


def reply_stored_as_human(context: RuleContext) -> Iterator[RuleMatch]:
    for merge in _message_merges(context) if context.call_memory.has_calls else ():
        done = context.progress.finished.get(merge.task)
        if not (done and merge.field in done.bare):
            continue
        own = [each for each in origins.calls_in(context, merge.task) if each.is_model]
        calls = [*own, *context.run_calls.last_replies.values()]
        text = read_message(merge.new.get(-1)).text.strip()
        if text and any(call.reply.text.strip() == text for call in calls):
            message = (
                f"{code(merge.node)} wrote the model's reply, {text[:50]!r}, to"
                f" {code(merge.field)} as bare text, which `add_messages` takes for the user's"
                " words. Write the message itself, or `AIMessage(text)`."
            )
            where = context.source(merge.node).write(merge.field)
            # What an earlier node's model said may be meant as the next one's orders.
            is_last = not (context.after and context.after.tasks)
            certain = bool(own) or context.called_a_graph(merge.task) or is_last
            yield RuleMatch(f"{merge.node}:{merge.field}", message, (merge.node,), where, certain)


def _message_merges(context: RuleContext) -> list[Merged]:
    fields = context.topology_index.fields
    return [each for each in context.progress.merges if fields[each.field].messages]
