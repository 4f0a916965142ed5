"""The rule for an async node that keeps the event loop to itself."""

from __future__ import annotations

from collections.abc import Iterator

from graphdbg.core.analysis.findings.context import RuleContext, RuleMatch
from graphdbg.core.analysis.findings.function_source import SourceLine
from graphdbg.core.wording import code, duration_text, listing


def held_the_loop(context: RuleContext) -> Iterator[RuleMatch]:
    for done in context.progress.finished.values():
        if done.blocked:
            seconds, line = done.blocked
            plan = context.before.tasks if context.before else ()
            others = list({task.node: None for task in plan if task.key != done.task})
            waiting = f"{listing(others[:4])} and all else" if others else "all else"
            message = (
                f"{code(done.node)} held the event loop for about {duration_text(seconds)} at"
                f" `{line.text[:60]}` in {code(line.function)}, so {waiting} on it had to wait."
                " Await an async call there, or use `asyncio.to_thread`."
            )
            yield RuleMatch(done.node, message, (done.node,), SourceLine(line.file, line.number))
