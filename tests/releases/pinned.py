"""A pytest plugin by which every test asserts the release of LangGraph that it runs on."""

import pytest

from graphdbg.core.engines.langgraph import LangGraphEngine


def pytest_addoption(parser):
    parser.addoption("--release", required=True)


@pytest.fixture(autouse=True)
def on_the_release(request):
    assert LangGraphEngine().title == f"LangGraph {request.config.getoption('release')}"
