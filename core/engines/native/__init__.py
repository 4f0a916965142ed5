"""Debug programs on graphdbg's own runtime."""
