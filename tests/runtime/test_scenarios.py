"""Each scenario observes the same on the drop-in as on LangGraph."""

import importlib
import inspect
from pathlib import Path

import pytest

from runtime.apis import assert_same_on_both

MODULES = [
    importlib.import_module(f"runtime.programs.{path.stem}")
    for path in sorted(Path(__file__).with_name("programs").glob("scenarios_*.py"))
]
SCENARIOS = [
    function
    for module in MODULES
    for function in vars(module).values()
    if inspect.isfunction(function)
    and function.__module__ == module.__name__
    and list(inspect.signature(function).parameters) == ["api"]
]


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.__name__)
def test_matches_langgraph(scenario):
    assert_same_on_both(scenario)
