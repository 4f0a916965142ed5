"""What the benchmark's sections share."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from graphdbg.cli.api import debug

HERE = Path(__file__).parent
WORKLOADS = HERE / "workloads.py"
GRAPHDBG = [sys.executable, "-P", "-m", "graphdbg"]
SCRATCH = tempfile.TemporaryDirectory()


def measure(library, name, size, repeats=3):
    words = [sys.executable, HERE / "measure.py", library, name, str(size), str(repeats)]
    return json.loads(subprocess.check_output(words))


def timed(action, *arguments):
    started = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - started


def command_time(*words, repeats=5):
    def run():
        subprocess.run(words, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    return min(timed(run) for _ in range(repeats))


def recording_path(name, size):
    return Path(SCRATCH.name, f"{name}-{size}.graphdbg")


def open_workload(name, size, engine="native"):
    record = recording_path(name, size)
    return debug(WORKLOADS, arguments=[name, str(size)], engine=engine, record=record)


def do(debugger, *commands):
    for command in commands:
        reply = debugger.do(command)
        assert reply.ok and reply.status != "failed", reply.text


def recorded(name, size):
    if not recording_path(name, size).exists():
        with open_workload(name, size) as debugger:
            do(debugger, "continue")
    return recording_path(name, size)


def duration(seconds):
    if seconds < 1e-3:
        return f"{seconds * 1e6:.3g} µs"
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def pair(times):
    return f"{duration(times[0])} → {duration(times[1])}"


def table(*columns):
    print(f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")


def row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)
