"""`graphdbg mcp`: the debugger as tools for a coding agent."""
