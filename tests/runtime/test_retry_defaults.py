"""The errors that a retry policy retries by default are LangGraph's."""

import io
import urllib.error

import httpx
import pytest
import requests
from langgraph.types import default_retry_on as theirs

from graphdbg.core.runtime.types import default_retry_on


def errors(status):
    yield urllib.error.HTTPError("url", status, "said", {}, io.BytesIO())
    yield httpx.HTTPStatusError("said", request=None, response=httpx.Response(status))


@pytest.mark.parametrize("error", [*errors(404), *errors(503), requests.HTTPError()], ids=repr)
def test_an_http_error_is_retried_as_langgraph_does(error):
    assert default_retry_on(error) == theirs(error)
