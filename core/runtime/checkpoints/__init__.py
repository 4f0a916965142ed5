"""Save, read and edit a thread's checkpoints."""
