"""The engine that debugs programs on real LangGraph, unmodified."""

from graphdbg.core.engines.langgraph.engine import LangGraphEngine

__all__ = ["LangGraphEngine"]
