"""The savers, and the code that writes, reads and edits a thread's checkpoints."""
