"""What a model call cost, from the tables that genai-prices ships with. Nothing is fetched."""

from __future__ import annotations

import functools
from datetime import UTC, datetime
from decimal import Decimal
from operator import mul
from typing import Any

from graphdbg.core.events import Usage

_COUNTS = "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"
_FREE_TO_RUN = frozenset({"ollama", "llamacpp"})
"""These run on the user's own machine, where a host's price for the same model would mislead."""


def price_of(model: str, provider: str, usage: Usage, when: float) -> float | None:
    """In US dollars, at the prices of its day. None if the model's are not known."""
    given, made, read, written = usage[:4]
    tariff = _tariff(model, provider, int(when // 1800))
    if tariff is None or min(usage) < 0 or read + written > given:
        return None
    least, price, *rates = next(tier for tier in tariff if given >= tier[0])
    return price + sum(map(mul, rates, (given - least, made, read, written)))


def context_window(model: str, provider: str) -> int | None:
    found = _find(model, provider)
    return found[1].context_window if found else None


@functools.lru_cache(maxsize=1024)
def _tariff(model: str, provider: str, half_hour: int) -> list[tuple[float, ...]] | None:
    """For each tier, from the top: its least input, that input's price, and each count's rate.

    A price is linear within a tier. The library takes 65 µs for one, and a list has thousands.
    """
    if (found := _find(model, provider)) is None:
        return None
    import genai_prices

    def price(*counts: int) -> Decimal:
        usage = genai_prices.Usage(**{n: c for n, c in zip(_COUNTS, counts, strict=False) if c})
        return Decimal(prices.calc_price(usage)["total_price"])

    def tier(least: int) -> tuple[float, ...]:
        base = price(given := max(least, 1))
        steps = (given + 1,), (given, 1), (given, 0, 1), (given, 0, 0, 1)
        rates = [price(*counts) - base for counts in steps]
        return least, *map(float, (base - rates[0] * (given - least), *rates))

    try:
        prices = found[1].get_prices(datetime.fromtimestamp(half_hour * 1800, UTC))
        tiers = [each for rate in vars(prices).values() for each in getattr(rate, "tiers", ())]
        return [tier(least) for least in sorted({0, *(t.start + 1 for t in tiers)}, reverse=True)]
    except (ValueError, OverflowError, OSError):  # The time makes no sense.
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
