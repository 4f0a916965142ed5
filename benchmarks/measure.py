"""Time one workload on one library, in a process of its own, and print the outcome as JSON."""

import contextlib
import hashlib
import json
import os
import sys
import time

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


def plain(message):
    return [message.type, message.content]


digest = hashlib.sha256(json.dumps(result, default=plain, sort_keys=True).encode()).hexdigest()
stored = workloads.stored_bytes(graph.checkpointer)
print(json.dumps({"seconds": min(times), "digest": digest, "bytes": stored}))
