"""A program's stores as the debugger sees them, whichever library they are of."""
