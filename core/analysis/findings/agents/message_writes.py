"""Rules for messages that are written to the state in a way that `add_messages` misreads."""

from __future__ import annotations

from collections.abc import Iterator

from graphdbg.core.analysis.findings.call_memory import outline
from graphdbg.core.analysis.findings.context import RuleContext, RuleMatch, member
from graphdbg.core.analysis.findings.function_source import source_of
from graphdbg.core.analysis.messages import read_message
from graphdbg.core.analysis.model_requests import read_reply
from graphdbg.core.events import CallEnded, Merged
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
        source = source_of(context.topology_index.nodes[merge.node].code)
        if source.function is None or not (kept := _kept_unchanged(merge)):
            continue
        message = (
            f"{code(merge.node)} wrote {kept} of the {old.size} messages back to"
            f" {code(merge.field)}, but `add_messages` merges by id and drops nothing, so all"
            f" {old.size} are still there. Write `RemoveMessage(id=...)` for each that should go,"
            " or trim only what is sent to the model."
        )
        # Handing on the last message alone is a common way to write nothing.
        certain = update.size > 1
        key, where = f"{merge.node}:{merge.field}", source.write(merge.field)
        yield RuleMatch(key, message, (merge.node,), where, certain)


def _kept_unchanged(merge: Merged) -> int:
    """How many old messages the update holds, if it is a shorter history or a summary."""
    old = {text_of(member(each, "id")): each for each in merge.old.flat()}
    written = list(merge.update.flat())
    ids = [text_of(member(each, "id")) if is_message(each) else None for each in written]
    kept = [at for at, id in enumerate(ids) if id and id in old]
    if not kept or len(kept) == len(old) or kept[-1] != len(ids) - 1:
        return 0
    is_edit = any(outline(written[at]) != outline(old[ids[at] or ""]) for at in kept)
    # One that changes nothing but a hidden field is an edit too.
    has_changed = len(kept) == len(ids) and not same(merge.old, merge.new)
    return 0 if is_edit or has_changed else len(kept)


def reply_stored_as_human(context: RuleContext) -> Iterator[RuleMatch]:
    for merge in _message_merges(context) if context.progress.inner_calls else ():
        done = context.progress.finished.get(merge.task)
        if not (done and merge.field in done.bare):
            continue
        ends = (moment.event for moment in context.progress.inner_calls.get(merge.task, ()))
        replies = [read_reply(end.reply) for end in ends if type(end) is CallEnded]
        said = {reply.text.strip() for reply in replies if reply.role == "assistant"}
        if (text := read_message(merge.new.get(-1)).text.strip()) in said:
            message = (
                f"{code(merge.node)} wrote the model's reply, {text[:50]!r}, to"
                f" {code(merge.field)} as bare text, which `add_messages` takes for the user's"
                " words. Write the message itself, or `AIMessage(text)`."
            )
            where = context.source(merge.node).write(merge.field)
            yield RuleMatch(f"{merge.node}:{merge.field}", message, (merge.node,), where)


def _message_merges(context: RuleContext) -> list[Merged]:
    fields = context.topology_index.fields
    return [each for each in context.progress.merges if fields[each.field].messages]
