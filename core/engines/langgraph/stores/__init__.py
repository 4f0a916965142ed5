"""LangGraph's stores: the hooks on their classes, and how each kind behaves."""
