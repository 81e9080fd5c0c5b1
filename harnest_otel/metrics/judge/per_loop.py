"""Connections and semaphores belong to one event loop, and a process may run several loops in turn."""

import asyncio
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar, cast

T = TypeVar("T")

_open: dict[tuple[asyncio.AbstractEventLoop, Hashable], tuple[Any, AsyncIterator[Any]]] = {}


async def per_loop(key: Hashable, make: Callable[[], AbstractAsyncContextManager[T]]) -> T:
    """Returns the running loop's one resource of this key. It is closed when the loop shuts down."""
    place = (asyncio.get_running_loop(), key)

    # A loop finalises its suspended generators as it ends, which is the only shutdown hook that asyncio has.
    async def keep() -> AsyncIterator[T]:
        try:
            async with make() as resource:
                yield resource
        finally:
            _open.pop(place, None)

    if place not in _open:
        keeper = keep()
        _open[place] = (await anext(keeper), keeper)
    return cast(T, _open[place][0])
