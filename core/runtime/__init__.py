"""The state-graph runtime. `graphdbg.core` and `graphdbg.core.dropin` export its API.

`building` compiles a `StateGraph` to a `Program`, `execution` runs one, `checkpoints` saves its
threads and `agents` has the ready-made graphs. Start at `building.builder` and `execution.loop`.
"""
