"""The task in whose context the current code runs."""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from graphdbg.core.engines.langgraph.tasks import TappedTask

RUNNING: ContextVar[TappedTask | None] = ContextVar("graphdbg_running", default=None)
