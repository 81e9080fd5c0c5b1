"""Bounds the bytes of requests in hand, and keeps slow senders from holding them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Self

from harnest_otel.model import Unavailable
from harnest_otel.otlp.messages import MAX_REQUEST_BYTES

_EVICTED = "the request was arriving slowly, and its room was needed"


class TooSlow(Exception):
    """A request did not arrive in time."""


@dataclass(slots=True, frozen=True)
class AdmissionLimits:
    in_flight_bytes: int = 4 * MAX_REQUEST_BYTES
    """For each transport."""
    read_seconds: float = 30
    """For one request to arrive. No sender waits longer for its answer."""
    slow_seconds: float = 2
    """A request that has been arriving for longer gives up its room when another needs it."""


class Admission:
    """For one event loop."""

    def __init__(self, limits: AdmissionLimits) -> None:
        self.limits = limits
        self.held = 0
        self.arriving: dict[AdmittedRequest, float] = {}
        """When each began, oldest first."""

    def make_room(self, size: int) -> None:
        now = asyncio.get_running_loop().time()
        while self.held + size > self.limits.in_flight_bytes:
            oldest, began = next(iter(self.arriving.items()), (None, now))
            if oldest is None or now - began < self.limits.slow_seconds:
                raise Unavailable("too many requests are in hand")
            oldest.evict()


class AdmittedRequest:
    """The room that one request takes."""

    def __init__(self, admission: Admission) -> None:
        self._admission = admission
        self._size = 0
        self._timeout: asyncio.Timeout
        self._evicted = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._release()

    def take(self, size: int) -> None:
        """Raises Unavailable."""
        self._admission.make_room(size)
        if self._evicted:
            raise Unavailable(_EVICTED)
        self._admission.held += size
        self._size += size

    @asynccontextmanager
    async def arriving(self) -> AsyncIterator[None]:
        """Raises TooSlow when the sender takes too long, and Unavailable when its room is needed sooner."""
        try:
            async with asyncio.timeout(self._admission.limits.read_seconds) as self._timeout:
                self._admission.arriving[self] = asyncio.get_running_loop().time()
                yield
        except TimeoutError:
            if self._evicted:
                raise Unavailable(_EVICTED) from None
            raise TooSlow(f"the request took more than {self._admission.limits.read_seconds:g} s to arrive") from None
        finally:
            self._admission.arriving.pop(self, None)

    def evict(self) -> None:
        self._evicted = True
        del self._admission.arriving[self]
        self._release()
        if not self._timeout.expired():
            self._timeout.reschedule(0)

    def _release(self) -> None:
        self._admission.held -= self._size
        self._size = 0
