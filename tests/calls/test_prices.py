"""Prices are worked out from rates, and must be those that genai-prices gives."""

import random
from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data import providers

from graphdbg.core.analysis.prices import price_of
from graphdbg.core.events import Usage

WHEN = datetime(2026, 6, 1, tzinfo=UTC)


@pytest.mark.parametrize("provider", ["openai", "anthropic", "google", "deepseek", "perplexity"])
def test_each_model_costs_what_the_library_says_in_each_tier(provider):
    pick, compared = random.Random(provider).randint, 0
    for model in next(each for each in providers if each.id == provider).models:
        for given in 0, 1, pick(2, 99_999), 200_000, 200_001, pick(300_000, 900_000):
            usage = Usage(given, pick(0, 5000), pick(0, given // 2), pick(0, given // 2))
            names = "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"
            counts = genai_prices.Usage(**{n: c for n, c in zip(names, usage, strict=False) if c})
            try:
                known = genai_prices.calc_price(
                    counts, model.id, provider_id=provider, genai_request_timestamp=WHEN
                )
            except LookupError:
                continue
            price = price_of(model.id, provider, usage, WHEN.timestamp())
            assert price == pytest.approx(float(known.total_price)), (model.id, usage)
            compared += 1
    assert compared > 10


def test_counts_that_make_no_sense_have_no_price():
    assert price_of("gpt-4o-mini", "openai", Usage(5, 1, 6), WHEN.timestamp()) is None
