"""The state-graph runtime. `graphdbg.core` and `graphdbg.core.dropin` export its API.

Start with `builder`, which makes a `program`, and `loop`, which runs one.
"""
