"""How a route gets hold of the site."""

from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import Depends, Request

from harnest_otel.console.site import Site

AT_ONCE = 3
"""Requests that may use the store together. The rest wait, since intake draws on the same connections."""


async def _in_turn(request: Request) -> AsyncIterator[Site]:
    async with request.app.state.turns:
        yield request.app.state.site


TheSite = Annotated[Site, Depends(_in_turn)]
