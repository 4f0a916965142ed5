import pytest
from hypothesis import HealthCheck, given, settings

from runtime.apis import assert_same_on_both
from runtime.random_graphs import graphs, moves, play


@pytest.mark.slow
@settings(
    max_examples=80,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(graphs(), moves)
def test_results_and_history_match_langgraph(spec, script):
    assert_same_on_both(lambda api: play(api, spec, script))
