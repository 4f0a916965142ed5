"""Time one workload on one library, in a process of its own, and print the outcome as JSON."""

import contextlib
import hashlib
import json
import os
import sys
import time
from pathlib import Path

library, name, size, repeats = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
if library == "native":
    from graphdbg.core.engines.aliases import install_aliases

    install_aliases()

import workloads  # noqa: E402 - `langgraph` must have its meaning first

times = []
for _ in range(repeats):
    graph, given = getattr(workloads, name)(size)
    with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
        started = time.perf_counter()
        result = workloads.call(name, graph, given)
        times.append(time.perf_counter() - started)
    if connection := getattr(graph.checkpointer, "conn", None):
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

plain = json.dumps(result, default=lambda message: [message.type, message.content], sort_keys=True)
stored = sum(path.stat().st_size for path in Path(workloads.FOLDER.name).rglob("*.db")) // repeats
digest = hashlib.sha256(plain.encode()).hexdigest()
print(json.dumps({"seconds": min(times), "digest": digest, "bytes": stored}))
