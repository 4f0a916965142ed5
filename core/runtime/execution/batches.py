"""`batch`: several calls at once, each with a config, and their results in order."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any

from graphdbg.core.runtime.execution.drivers import DEFAULT_THREADS

Settings = Mapping[str, Any] | None


def in_threads(
    call: Callable[[Any, Settings], Any],
    inputs: Sequence[Any],
    config: Settings | Sequence[Settings],
    return_exceptions: bool = False,
) -> list[Any]:
    configs = _one_each(config, len(inputs))
    with ThreadPoolExecutor(_width(configs, DEFAULT_THREADS)) as pool:
        futures = [
            pool.submit(copy_context().run, call, input, own)
            for input, own in zip(inputs, configs, strict=True)
        ]
    return [(return_exceptions and future.exception()) or future.result() for future in futures]


async def in_tasks(
    call: Callable[[Any, Settings], Awaitable[Any]],
    inputs: Sequence[Any],
    config: Settings | Sequence[Settings],
    return_exceptions: bool = False,
) -> list[Any]:
    configs = _one_each(config, len(inputs))
    turns = asyncio.Semaphore(_width(configs, len(inputs)))

    async def in_turn(input: Any, own: Settings) -> Any:
        async with turns:
            return await call(input, own)

    return await asyncio.gather(*map(in_turn, inputs, configs), return_exceptions=return_exceptions)


def _one_each(config: Settings | Sequence[Settings], count: int) -> Sequence[Settings]:
    configs = config if isinstance(config, Sequence) else [config] * count
    if len(configs) != count:
        raise ValueError(f"There are {count} inputs and {len(configs)} configs. Give one for each.")
    return configs


def _width(configs: Sequence[Settings], default: int) -> int:
    return (configs[0].get("max_concurrency") if configs and configs[0] else None) or default
