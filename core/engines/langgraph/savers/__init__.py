"""Let a debugged program's own checkpointer run, and keep what it writes from its database."""
