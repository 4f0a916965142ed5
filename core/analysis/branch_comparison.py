"""Two branches side by side: what was changed, and what came of it."""

from __future__ import annotations

import difflib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from typing import Any

from graphdbg.core.analysis import middleware
from graphdbg.core.analysis.branch_changes import changes_since, first_after
from graphdbg.core.analysis.calls import CallLedger, CallRow, CallTotals, total
from graphdbg.core.analysis.code_changes import code_changes, is_code_known
from graphdbg.core.analysis.compare import last_shared
from graphdbg.core.analysis.contrasts import Contrast, readable
from graphdbg.core.analysis.messages import role_of
from graphdbg.core.analysis.outcome import BranchOutcome, end_of_branch, spelled
from graphdbg.core.analysis.request_keys import differences
from graphdbg.core.analysis.result import Result
from graphdbg.core.errors import Refused
from graphdbg.core.events import Committed, RunEnded
from graphdbg.core.recording.reader import Branch, Cursor, Recording
from graphdbg.core.tap import UNSET
from graphdbg.core.values.diff import changes
from graphdbg.core.values.paths import format_path, lookup
from graphdbg.core.wording import duration_text

_MOST_ROWS = 30
_MOST_MESSAGES_READ = 50_000
"""Each request of a chat holds all of it, so in a long one only the first few are compared."""
_STEPS_BEFORE, _STEPS_AFTER = 4, 12

_ONE_BRANCH = "There is one branch. An edit in the past, or `rerun`, starts another."


@dataclass(frozen=True)
class BranchComparison(Result):
    """Branches `a` and `b`, from the start of the run in which they part to their ends."""

    a: BranchOutcome
    b: BranchOutcome
    parting: str
    """A sentence on where their paths first differ."""
    sections: dict[str, list[Contrast]]

    def describe(self) -> str:
        lines = [
            f"{sign} branch {s.number}: {s.name}" for sign, s in (("-", self.a), ("+", self.b))
        ]
        lines.append(self.parting)
        for title, contrasts in self.sections.items():
            body = "\n".join(each.describe() for each in contrasts)
            lines += [title, "  " + body.replace("\n", "\n  ")] if contrasts else []
        return "\n".join(lines)

    def to_json(self) -> dict[str, Any]:
        return {"a": self.a.to_json(), "b": self.b.to_json(), "parting": self.parting} | {
            title.lower(): [{"title": c.title, "a": c.a, "b": c.b} for c in contrasts]
            for title, contrasts in self.sections.items()
        }


def related_branches(branches: Sequence[Branch], current: int) -> list[Branch]:
    """Those with the same root. A recorded server has a root for each thread, which is no fork."""
    roots: dict[int, int] = {}
    for each in branches:
        roots[each.id] = each.id if each.parent is None else roots[each.parent]
    return [each for each in branches if roots[each.id] == roots[current]]


def default_pair(branches: Sequence[Branch], current: int) -> tuple[int, int]:
    """A branch and the one that it was made from. The first has none, and gets the newest."""
    if len(branches := related_branches(branches, current)) == 1:
        raise Refused(_ONE_BRANCH)
    own = next(each for each in branches if each.id == current)
    if own.parent is None:
        return current, branches[-1].id
    return own.parent if own.source is None else own.source, current


def compare_branches(ledger: CallLedger, a: int, b: int) -> BranchComparison:
    recording = ledger.recording
    if max(a, b) >= (count := len(recording.branches())):
        raise Refused(f"There is no branch {max(a, b)}. The last is {count - 1}.")
    if count == 1:
        raise Refused(_ONE_BRANCH)
    if a == b:
        raise Refused(f"Name two different branches, as in `compare {a} {(a + 1) % count}`.")
    places = [end_of_branch(recording, each) for each in (a, b)]
    ends = [each.cursor for each in places]
    shared = last_shared(recording, *ends)
    start = _start(recording, shared, ends)
    one, other = (BranchOutcome(ledger, start, at) for at in places)
    parting, paths = _paths(one, other)
    sections: dict[str, Iterable[Contrast]] = {
        "Changes": chain(_code(recording, shared, ends), _user_changes(recording, shared, ends)),
        "Outcome": _outcome(one, other),
        "Paths": paths,
        "Tools": _tool_calls(one, other),
        "Prompts": _prompts(one, other, shared),
        "Totals": _totals(one, other, shared),
    }
    return BranchComparison(one, other, parting, {k: _limited(v) for k, v in sections.items()})


def _start(recording: Recording, shared: int, ends: Sequence[Cursor]) -> int:
    """Before the run in which they part; or after it, if it had finished and both went on."""
    if not shared:
        return 0
    last = recording.moment(shared)
    is_over = isinstance(last.event, RunEnded) and last.event.status == "finished" and not last.path
    goes_on = all(recording.moment(end.moment).run != last.run for end in ends)
    return shared if is_over and goes_on else max(last.run - 1, 0)


def _limited(contrasts: Iterable[Contrast]) -> list[Contrast]:
    found = list(islice(contrasts, _MOST_ROWS + 1))
    more = f"the first {_MOST_ROWS} are shown"
    return found if len(found) <= _MOST_ROWS else [*found[:-1], Contrast("and more", more, more)]


def _code(recording: Recording, shared: int, ends: Sequence[Cursor]) -> Iterator[Contrast]:
    """At their ends; or where they part, since the older may have gone on with the newer's code."""
    starts = (first_after(recording, shared, end.branch) for end in ends)
    yield from code_changes(recording, *ends) or code_changes(recording, *starts)
    if not is_code_known(recording, *ends):
        note = "not compared: the recording came from a file, which does not hold them"
        yield Contrast("other constants and helpers", note, note)


def _user_changes(recording: Recording, shared: int, ends: Sequence[Cursor]) -> Iterator[Contrast]:
    """Those of one title pair up, such as the two answers to a question."""
    left, right = (
        [each.contrast for each in islice(changes_since(recording, shared, end), _MOST_ROWS + 1)]
        for end in ends
    )
    for change in right:
        if twin := next((each for each in left if each.title == change.title), None):
            left.remove(twin)
        if not twin or twin.b != change.b:
            yield change._replace(a=twin.b) if twin else change
    yield from (Contrast(each.title, each.b, each.a) for each in left)


def _outcome(one: BranchOutcome, other: BranchOutcome) -> Iterator[Contrast]:
    if (one.status, other.status) != ("finished", "finished"):
        yield Contrast("status", one.status, other.status)
    if one.answer or other.answer:
        yield Contrast("last message", one.answer, other.answer)
    left_out = {each.chat.field for each in (one, other) if each.chat}
    left_out |= set(middleware.own_fields(other.at.graph))
    old, new = (dict(each.at.frames[0].values.members()) for each in (one, other))
    is_same = True
    for field in [name for name in reversed(old | new) if name not in left_out]:
        for path, was, now in changes(old.get(field, UNSET), new.get(field, UNSET), (field,)):
            is_same = False
            yield Contrast(format_path(path), readable(was), readable(now))
    if is_same and not (one.answer or other.answer):
        yield Contrast("state", "the same", "the same")


def _paths(one: BranchOutcome, other: BranchOutcome) -> tuple[str, list[Contrast]]:
    for graph in one.paths | other.paths:
        a, b = ([*map(_step_text, each.paths.get(graph, []))] for each in (one, other))
        pairs = enumerate(zip_longest(a, b))
        if (at := next((n for n, (left, right) in pairs if left != right), None)) is not None:
            inside = f" in `{'/'.join(graph)}`" if graph else ""
            where = f"after `{a[at - 1]}`" if at else "at the start"
            ways = [f"runs `{steps[at]}`" if at < len(steps) else "stops" for steps in (a, b)]
            sentence = (
                f"The paths part {where}{inside}: branch {one.number} {ways[0]},"
                f" and branch {other.number} {ways[1]}."
            )
            return sentence, [Contrast("/".join(graph) or "steps", _around(a, at), _around(b, at))]
    return "Both take the same path.", []


def _step_text(step: Committed) -> str:
    return " + ".join(step.ran) + f" ({step.tasks:,} tasks)" * (step.tasks > len(step.ran))


def _around(steps: Sequence[str], at: int) -> str:
    start, end = max(at - _STEPS_BEFORE, 0), at + _STEPS_AFTER
    more = [f"{len(steps) - end:,} more"] * (len(steps) > end)
    return " → ".join([*["…"] * bool(start), *steps[start:end], *more])


def _tool_calls(one: BranchOutcome, other: BranchOutcome) -> Iterator[Contrast]:
    """Those that are alike on both sides are counted."""
    a, b = ([c for c in each.calls if c.kind in ("tool", "retriever")] for each in (one, other))
    matcher = difflib.SequenceMatcher(None, [c.name for c in a], [c.name for c in b])
    alike = Counter[str]()
    for verb, *spans in matcher.get_opcodes():
        gone, come = a[spans[0] : spans[1]], b[spans[2] : spans[3]]
        if verb != "equal":
            yield from (Contrast(call.name, _with_result(call), "") for call in gone)
            yield from (Contrast(call.name, "", _with_result(call)) for call in come)
            continue
        for left, right in zip(gone, come, strict=True):
            if left == right or (texts := (_with_result(left), _with_result(right)))[0] == texts[1]:
                alike[left.name] += 1
            else:
                yield Contrast(left.name, *texts)
    if names := ", ".join(name + f" ×{n:,}" * (n > 1) for name, n in alike.items()):
        yield Contrast("the same", names, names)


def _with_result(call: CallRow) -> str:
    result = call.error or (readable(call.call.reply) if call.end else "no result yet")
    return f"{spelled(call)}\n↳ {result[:1000]}"


def _prompts(one: BranchOutcome, other: BranchOutcome, shared: int) -> Iterator[Contrast]:
    """Each node's model calls pair up in order. A difference that is sent again shows once."""
    a, b = (_models_by_place(each, shared) for each in (one, other))
    pairs, seen = ((a[place], call) for place, call in b.items() if place in a), set()
    length = other.chat.messages.size if other.chat else 0
    for left, right in islice(pairs, max(_MOST_MESSAGES_READ // (length + 1000), 1)):
        requests = left.call.request, right.call.request
        for path, *sides in islice(differences(*requests, is_model=True), _MOST_ROWS):
            if (texts := (readable(sides[0]), readable(sides[1]))) not in seen:
                seen.add(texts)
                message = lookup(requests[sides[1] is not UNSET], path[:2])
                part = format_path(path)
                if len(path) > 1 and path[0] in ("messages", "input"):
                    is_text = path[2:] in ((), ("content",))
                    inside = "" if is_text else f", {format_path(path[2:])}"
                    part = f"{role_of(message)} message{inside}"
                yield Contrast(f"{_asker(right, other)}: {part}", *texts)


def _asker(call: CallRow, outcome: BranchOutcome) -> str:
    """The node that made a call. A sub-agent's goes by the tool that ran it."""
    place = [*call.path, call.node]
    if tool := next((each for each in outcome.calls if each.number == call.parent), None):
        place[: len(tool.path) + 1] = [tool.name]
    return "/".join(place)


def _models_by_place(outcome: BranchOutcome, shared: int) -> dict[tuple[Any, ...], CallRow]:
    names = {call.number: call.name for call in outcome.calls}
    counts, found = Counter[tuple[Any, ...]](), {}
    for call in outcome.calls:
        if call.kind == "model" and not (call.end and call.end.id <= shared):
            place = call.path, call.node, names.get(call.parent or 0)
            counts[place] += 1
            found[*place, counts[place]] = call
    return found


def _totals(one: BranchOutcome, other: BranchOutcome, shared: int) -> Iterator[Contrast]:
    def row(title: str, text: Callable[[CallTotals], str], pair: Sequence[CallTotals]) -> Contrast:
        return Contrast(title, text(pair[0]), text(pair[1]), is_figure=True)

    if not (one.calls or other.calls):
        return
    whole = one.totals, other.totals
    yield row("calls", lambda t: f"{t.live + t.edited:,}", whole)
    yield row("tokens", lambda t: f"{t.tokens_in:,} in, {t.tokens_out:,} out", whole)
    yield row("time in calls", lambda t: duration_text(t.seconds), whole)
    yield row("cost", lambda t: t.cost_text, whole)
    own = [total(c for c in each.calls if c.end and c.end.id > shared) for each in (one, other)]
    yield row("since the fork", CallTotals.text, own)
