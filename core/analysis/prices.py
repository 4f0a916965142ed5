"""What a model call cost, from the tables that genai-prices ships with. Nothing is fetched."""

from __future__ import annotations

import functools
from datetime import UTC, datetime
from typing import Any

from graphdbg.core.events import Usage

_FREE_TO_RUN = frozenset({"ollama", "llamacpp"})
"""These run on the user's own machine, where a host's price for the same model would mislead."""


def price_of(model: str, provider: str, usage: Usage, when: float) -> float | None:
    """In US dollars, at the prices of its day. None if the model's are not known."""
    return _price(model, provider, usage[:4], int(when // 1800))


def context_window(model: str, provider: str) -> int | None:
    found = _find(model, provider)
    return found[1].context_window if found else None


@functools.lru_cache(maxsize=65_536)
def _price(model: str, provider: str, counts: tuple[int, ...], half_hour: int) -> float | None:
    if (found := _find(model, provider)) is None:
        return None
    import genai_prices

    names = "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"
    usage = genai_prices.Usage(**{name: n for name, n in zip(names, counts, strict=True) if n})
    try:
        prices = found[1].get_prices(datetime.fromtimestamp(half_hour * 1800, UTC))
        return float(prices.calc_price(usage)["total_price"])
    except (ValueError, OverflowError, OSError):  # The counts, or the time, make no sense.
        return None


@functools.cache
def _find(model: str, provider: str) -> tuple[Any, Any] | None:
    if provider in _FREE_TO_RUN:
        return None
    import genai_prices

    # Without the provider too: OpenAI's client is used for many others' models.
    for provider_id in provider or None, None:
        try:
            name, usage = model.removeprefix("models/"), genai_prices.Usage(input_tokens=1)
            found = genai_prices.calc_price(usage, name, provider_id=provider_id)
        except LookupError:
            continue
        return found.provider, found.model
    return None
