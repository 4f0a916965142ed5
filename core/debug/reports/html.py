"""A report as one HTML file, with no script and nothing to fetch.

Elements are built only by `_tag`, which escapes every string that is not itself `Markup`.
"""

from __future__ import annotations

import html
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files
from typing import Any

from markdown_it import MarkdownIt

from graphdbg.core.analysis.branch_comparison import BranchComparison
from graphdbg.core.analysis.calls import CallRow
from graphdbg.core.analysis.contrasts import Phrase, readable
from graphdbg.core.analysis.messages import MessageParts, parse_json
from graphdbg.core.analysis.model_requests import (
    conversation_of,
    offered_tools,
    read_reply,
    request_ends,
)
from graphdbg.core.analysis.outcome import spelled
from graphdbg.core.debug.reports.contents import LONGEST_TEXT, MOST_CALLS, REPORT_MARK, Report, cut
from graphdbg.core.values.tree import SEQUENCES, kind_of, shared_run

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_MESSAGES_OF_A_CALL = 12
# A link or an image in a model's reply could carry the reader, or their address, anywhere.
_MARKDOWN = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable("table")
_MARKDOWN.disable(["link", "image", "autolink", "reference", "entity"])


class Markup(str):
    """Text that is HTML already."""


def html_report(report: Report, svg: str) -> str:
    style = files(__package__).joinpath("report.css").read_text("utf-8")
    head = (
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"{_tag('title', report.title)}<style>{style}</style>"
    )
    body = _tag("main", *_parts(report, svg))
    return f'<!DOCTYPE html>\n<!-- {REPORT_MARK} -->\n<html lang="en">{head}\n{body}</html>\n'


def _tag(name: str, *inside: str) -> Markup:
    """`name` may have a class, as in `div.card`. It is never users' text."""
    element, _, kind = name.partition(".")
    content = "".join(each if isinstance(each, Markup) else html.escape(each) for each in inside)
    attribute = f' class="{kind}"' if kind else ""
    return Markup(f"<{element}{attribute}>{content}</{element}>")


def _parts(report: Report, svg: str) -> Iterator[Markup]:
    outcome = report.outcome
    yield _tag("h1", report.title, _tag("small", f"branch {outcome.name}" * bool(outcome.number)))
    facts = (_tag("div", _tag("dt", name), _tag("dd", text)) for name, text in report.facts)
    yield _tag(f"dl.facts {outcome.at.status}", *facts)
    if outcome.at.failure:
        yield _tag("pre.error", cut(str(outcome.at.failure)))
    if cause := outcome.at.explanation:
        yield _tag("article.error", _tag("p", *_with_code(cause.message)))
    if comparison := report.comparison:
        yield _section(f"Compared with {comparison.a.name}", _comparison(comparison))
    drawing = Markup(re.sub(r' xmlns(:\w+)?="[^"]*"', "", svg[svg.index("<svg") :], count=2))
    said = _section("Conversation", _conversation(report))
    fields = [_tag("tr", _tag("th", k), _tag("td", _text(v))) for k, v in report.fields()]
    state = _section("State", [_tag("table.fields", *fields)] if fields else [])
    yield _tag(
        "div.columns", _tag("div", said, state), _section("Graph", [_tag("figure", drawing)])
    )
    yield _section("Calls", _calls(outcome.calls))
    if costs := report.costs():
        rows = [
            _tag("tr", *(_tag("td" if n else "th", c) for c in row)) for n, row in enumerate(costs)
        ]
        yield _section("Costs", [_tag("table.costs", *rows)])
    yield _section("Findings", list(_findings(report)) or [_tag("p.note", "None.")])


def _section(title: str, parts: Iterable[Markup]) -> Markup:
    inside = list(parts)
    return _tag("section", _tag("h2", title), *inside) if inside else Markup()


def _comparison(comparison: BranchComparison) -> Iterator[Markup]:
    def cell(phrases: Sequence[Phrase], mark: str) -> Markup:
        return _tag("td", *(_tag(mark, text) if changed else text for text, changed in phrases))

    names = (_tag("th", side.name) for side in (comparison.a, comparison.b))
    rows = [_tag("tr", _tag("th"), *names)]
    for title, contrasts in comparison.sections.items():
        rows += [_tag("tr.heading", _tag("th", title), _tag("td"), _tag("td"))] * bool(contrasts)
        for each in contrasts:
            phrases = each.marked()
            rows.append(_tag("tr", _tag("th", each.title), *map(cell, phrases, ("del", "ins"))))
    yield _tag("p", *_with_code(comparison.parting))
    yield _tag("table.compare", *rows)


def _conversation(report: Report) -> Iterator[Markup]:
    if report.messages_left_out:
        yield _tag("p.note", f"{report.messages_left_out:,} earlier messages are left out.")
    yield from (_message(each, is_rendered=each.role == "assistant") for each in report.messages)


def _message(message: MessageParts, *, is_rendered: bool = False) -> Markup:
    parts = [_tag("header", message.role, _tag("small", message.name))]
    if message.reasoning:
        parts.append(_tag("details", _tag("summary", "Reasoning"), _text(message.reasoning)))
    if is_rendered and parse_json(message.text) is None:
        parts.append(_tag("div.prose", Markup(_MARKDOWN.render(cut(message.text)))))
    elif message.text:
        parts.append(_text(message.text))
    notes = [*message.attachments, *(f"from {each.source}" for each in message.documents)]
    parts += [_tag("p.note", note) for note in notes]
    for use in message.tool_uses:
        parts.append(_tag("pre.use", _tag("b", use.name), f"({use.arguments(2000)})"))
        parts += [_tag("p.error", f"Not a valid call: {use.error}")] * bool(use.error)
    parts += [_tag("p.error", message.warning)] * bool(message.warning)
    role = message.role if message.role in ("user", "assistant", "tool") else "other"
    return _tag(f"article.{role}{' failed' * message.failed}", *parts)


def _text(text: str) -> Markup:
    if (data := parse_json(text)) is None:
        return _tag("div.text", cut(text))
    return _tag("pre", cut(json.dumps(data, indent=2, ensure_ascii=False)))


def _calls(calls: Sequence[CallRow]) -> Iterator[Markup]:
    if len(calls) > MOST_CALLS:
        yield _tag("p.note", f"{len(calls) - MOST_CALLS:,} earlier calls are left out.")
    depths: dict[int | None, int] = {}
    latest: dict[tuple[object, ...], CallRow] = {}
    for call in calls[-MOST_CALLS:]:
        depth = depths[call.number] = depths.get(call.parent, -1) + 1
        place = call.parent, call.path, call.node, call.kind
        summary = _tag(
            "summary",
            _tag("span.number", str(call.number)),
            _tag("span.node", "/".join((*call.path, call.node))),
            _tag(f"b.{'error' if call.error else call.kind}", call.title),
            _tag("span.note", " · ".join(call.facts())),
        )
        request = _tag("div", _tag("h3", "Request"), *_request(call, latest.get(place)))
        sides = _tag("div.sides", request, _tag("div", _tag("h3", "Reply"), _reply(call)))
        yield _tag(f"details.call depth{min(depth, 3)}", summary, sides)
        latest[place] = call


def _request(call: CallRow, earlier: CallRow | None) -> Iterator[Markup]:
    """A chat sends its history again with each call, so only what is new is written out."""
    request = call.call.request
    if call.kind != "model":
        yield _tag("pre", spelled(call))
        return
    if tools := offered_tools(request):
        yield _tag("p.note", f"Tools: {', '.join(tools)}")
    sent: Any = conversation_of(request)
    before: Any = conversation_of(earlier.call.request) if earlier else None
    same = shared_run(before, sent) if {kind_of(before), kind_of(sent)} <= SEQUENCES else 0
    if earlier and same:
        yield _tag("p.note", f"The first {same:,} messages of call {earlier.number}, and then:")
    first, left_out, last = request_ends(request, LONGEST_TEXT + 1, _MESSAGES_OF_A_CALL, same)
    yield from map(_message, first)
    if left_out:
        yield _tag("p.note", f"{left_out:,} messages are left out.")
    yield from map(_message, last)


def _reply(call: CallRow) -> Markup:
    if call.error or call.end is None:
        return _tag("pre.error", cut(call.error or "It did not end."))
    if call.kind == "model":
        return _message(read_reply(call.call.reply, LONGEST_TEXT + 1))
    return _text(readable(call.call.reply))


def _findings(report: Report) -> Iterator[Markup]:
    for finding, _, step, _ in report.findings:
        title = _tag("header", finding.rule, _tag("small", f"{finding.severity}, step {step}"))
        yield _tag(f"article.{finding.severity}", title, _tag("p", *_with_code(finding.message)))


def _with_code(sentence: str) -> Iterator[str]:
    pieces = re.split(r"`([^`\n]+)`", sentence)
    return (_tag("code", piece) if n % 2 else piece for n, piece in enumerate(pieces))
