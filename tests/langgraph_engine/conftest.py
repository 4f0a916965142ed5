import gc
import logging

import pytest

from graphdbg.core.engines.isolation import Isolation
from graphdbg.core.engines.langgraph import LangGraphEngine
from langgraph_engine import taps
from langgraph_engine.postgres import postgres  # noqa: F401


@pytest.fixture
def engine():
    engine = LangGraphEngine()
    yield engine
    engine.detach()


@pytest.fixture
def watcher(engine):
    watcher = taps.Watcher()
    engine.attach(watcher, Isolation(lambda: watcher.controls and watcher.watching, True))
    return watcher


@pytest.fixture(params=[taps.invoke_sync, taps.invoke_async], ids=["sync", "async"])
def invoke(request):
    return request.param


@pytest.fixture
def agents():
    # The newest langgraph-prebuilt that LangGraph 1.0 allows does not import on it.
    return pytest.importorskip("langchain.agents", exc_type=ImportError)


@pytest.fixture
def quiet(capfd, caplog):
    """Fails a test after which anything was logged or written to stderr."""
    yield
    gc.collect(1)
    assert [r.getMessage() for r in caplog.get_records("call") if r.levelno > logging.INFO] == []
    assert capfd.readouterr().err == ""
