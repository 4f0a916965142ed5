"""The engine that debugs programs on graphdbg's own runtime."""
