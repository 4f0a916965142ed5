"""Commands that only look."""

from __future__ import annotations

from graphdbg.core.analysis import blame as blaming
from graphdbg.core.analysis import compare as diffing
from graphdbg.core.analysis import search
from graphdbg.core.analysis import why as explaining
from graphdbg.core.analysis.evaluation import Evaluator, compile_expression, evaluate_at, show
from graphdbg.core.debug.breakpoints import find_node
from graphdbg.core.debug.commands.table import Answer, checkpoint_number, command
from graphdbg.core.debug.describe import finding_text, whereabouts
from graphdbg.core.debug.session import Session
from graphdbg.core.errors import Refused
from graphdbg.core.recording.checkpoints import after_checkpoint
from graphdbg.core.recording.failures import format_failure
from graphdbg.core.values.paths import from_field, parse_path


@command("print EXPR", "Evaluate Python at the cursor, on copies", "p", takes="expression")
def print_(session: Session, text: str) -> Answer:
    at, text = session.position, text or "state"
    compile_expression(text)
    if session.is_connected and not session.is_running:
        return Answer(*session.link.debuggee.evaluate(at.cursor, text))
    return Answer(*show(evaluate_at(Evaluator(), at, text)))


@command("where", "Say where the cursor is; at a failure, with locals", "bt", "locals")
def where(session: Session, _: str) -> Answer:
    at = session.position
    if at.failure is None or not session.is_connected:
        return Answer(whereabouts(session))
    lines = [whereabouts(session).partition("\n")[0]]
    for line, names in zip(at.failure.lines, session.link.debuggee.locals(at.cursor), strict=False):
        lines += [
            f'  File "{line.file}", line {line.number}, in {line.function}',
            f"    {line.text}",
        ]
        lines += [f"      {name} = {value}" for name, value in names.items()]
    shown = at.failure._replace(lines=()) if len(lines) > 1 else at.failure
    return Answer("\n".join([*lines, format_failure(shown)]))


@command("blame PATH", "The step, task and reducer that put a value there", takes="path")
def blame(session: Session, text: str) -> Answer:
    at = session.position
    verdict = blaming.blame(session.recording, at, from_field(parse_path(text), at.fields))
    return Answer(verdict.text, verdict.facts, verdict.cursor)


@command("why NODE", "Why a node ran, or why it did not", takes="node")
def why(session: Session, text: str) -> Answer:
    at = session.position
    explanation, cursor = explaining.why(session.recording, at, find_node(text, at.graph, at.path))
    return Answer(explanation, jump=cursor)


@command(
    "diff [A [B]]", "Compare two checkpoints; by default, with the cursor's", "d", takes="number"
)
def diff(session: Session, text: str) -> Answer:
    numbers = [checkpoint_number(session, word) for word in text.split()]
    at = session.position
    if len(numbers) > 2 or at.number is None:
        raise Refused("Write `diff A B`, with the numbers of two checkpoints.")
    previous = session.recording.checkpoint(at.number).parent
    a, b = [*(numbers or [at.number if previous is None else previous]), at.number][:2]
    comparison = diffing.compare(session.recording, a, b)
    return Answer(comparison.text(), comparison.facts())


@command(
    "find TEXT",
    "To the next checkpoint where a node ran or a value appeared",
    "search",
    takes="text",
)
def find(session: Session, text: str) -> Answer:
    cursor = session.position.cursor
    if not text:
        raise Refused("Give a node's name, or text to look for in values.")
    found = search.find(session.recording, cursor, text)
    if found is None:
        raise Refused(f"No node or written value on this branch has `{text[:60]}`.")
    session.move(after_checkpoint(session.recording, found.checkpoint, cursor.branch))
    return Answer(f"Checkpoint {found.checkpoint}: {found.text}")


@command("findings", "List the mistakes found on this branch")
def findings(session: Session, _: str) -> Answer:
    noted = session.recording.findings(session.position.cursor.branch)
    return Answer(
        "\n".join(finding_text(each.finding, each.step, each.times) for each in noted)
        or "No findings."
    )
