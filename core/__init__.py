"""The state-graph runtime."""
