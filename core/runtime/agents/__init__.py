"""The ready-made agent, and the node that runs its tools."""
