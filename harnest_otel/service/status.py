"""`/metrics`, `/healthz` and `/readyz`, with the console behind them."""

import logging
import threading
from collections.abc import Callable

from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.types import ASGIApp

from harnest_otel.export.health import ProcessHealth
from harnest_otel.export.prometheus import Snapshot
from harnest_otel.model import Unavailable
from harnest_otel.service.export.scraping import Scraper

logger = logging.getLogger(__name__)

_PROMETHEUS_HEADER = "x-prometheus-scrape-timeout-seconds"
_SCRAPES_AT_ONCE = 2
_TURN_SECONDS = 8.0


def status_app(
    health: ProcessHealth,
    snapshot: Callable[[Scraper], Snapshot | None],
    not_ready: Callable[[], str | None],
    console: ASGIApp | None,
) -> Starlette:
    # Each holds all the totals in memory, and a scraper that times out asks again while its last scrape still runs.
    turns = threading.Semaphore(_SCRAPES_AT_ONCE)

    def metrics(request: Request) -> Response:
        if not turns.acquire(timeout=_TURN_SECONDS):
            logger.warning("A scrape had no totals: earlier ones are still running.")
            return _exposition(request, health.registry)
        try:
            return with_totals(request)
        finally:
            turns.release()

    def with_totals(request: Request) -> Response:
        address = request.client.host if request.client else ""
        scraper = Scraper(
            f"{address} {request.headers.get('user-agent', '')[:100]}", _PROMETHEUS_HEADER in request.headers
        )
        registry = CollectorRegistry(auto_describe=False)
        registry.register(health.registry)
        try:
            if totals := snapshot(scraper):
                registry.register(totals)
        except Unavailable as error:
            # Absent totals go stale in Prometheus, where zeros would be a counter reset.
            logger.warning("A scrape had no totals: %s", error)
        return _exposition(request, registry)

    async def alive(_: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def ready(_: Request) -> Response:
        reason = not_ready()
        return PlainTextResponse(f"{reason or 'ok'}\n", 503 if reason else 200)

    compressed = [Middleware(GZipMiddleware, compresslevel=1)]
    routes: list[BaseRoute] = [
        Route("/metrics", metrics, middleware=compressed),
        Route("/healthz", alive),
        Route("/readyz", ready),
    ]
    return Starlette(routes=[*routes, Mount("", console)] if console else routes)


def _exposition(request: Request, registry: CollectorRegistry) -> Response:
    encode, content_type = choose_encoder(request.headers.get("accept", ""))
    return Response(encode(registry), headers={"content-type": content_type})
