"""`create_agent`, its middleware, and the node that runs tools."""
