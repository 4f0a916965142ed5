"""Drive graphdbg as its users do."""

import json
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import pytest

PROGRAMS = Path(__file__).parent / "programs"
SAMPLES = Path(__file__).parents[1] / "sample_graphs"
GRAPHDBG = [sys.executable, "-P", "-m", "graphdbg"]


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def lines(self):
        def refuse(constant):
            raise ValueError(f"{constant} is not JSON")

        return [json.loads(line, parse_constant=refuse) for line in self.out.splitlines()]

    def of(self, kind):
        return [line for line in self.lines if line["type"] == kind]

    @property
    def summary(self):
        assert self.lines[-1]["type"] == "summary"
        return self.lines[-1]


def graphdbg(*words, cwd=None, stdin="", **options):
    done = subprocess.run(
        [*GRAPHDBG, *map(str, words)],
        cwd=cwd,
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        timeout=100,
        **options,
    )
    return Outcome(done.returncode, done.stdout, done.stderr)


def run(target, *commands, flags=(), **options):
    """`graphdbg run --json`, with each command as a -c."""
    pairs = [word for command in commands for word in ("-c", command)]
    return graphdbg("run", target, "--json", *pairs, *flags, **options)


def do(debugger, *commands):
    """Run commands that must all succeed, and return the last reply."""
    for command in commands:
        reply = debugger.do(command)
        assert reply.ok, f"{command}: {reply.text}"
    return reply


def refusal(debugger, command):
    """Run a command that must be refused and change nothing, and return why."""
    before = debugger.session.cursor, debugger.session.recording.newest()
    reply = debugger.do(command)
    assert not reply.ok, reply.text
    assert (debugger.session.cursor, debugger.session.recording.newest()) == before
    return reply.text


def steady_findings(debugger):
    """Less the one that a stall of the machine can cause in any async node."""
    return [each for each in debugger.findings if each.rule != "blocking-call-in-async"]


def slow(*cases):
    """Cases of a parameter that only CI runs."""
    return [pytest.param(case, marks=pytest.mark.slow) for case in cases]


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return result
