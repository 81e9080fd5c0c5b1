"""`/metrics`, `/healthz` and `/readyz`, with the console behind them."""

import logging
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
from harnest_otel.service.scraping import Scraper

logger = logging.getLogger(__name__)

_PROMETHEUS_HEADER = "x-prometheus-scrape-timeout-seconds"


def status_app(
    health: ProcessHealth,
    snapshot: Callable[[Scraper], Snapshot | None],
    not_ready: Callable[[], str | None],
    console: ASGIApp | None,
) -> Starlette:
    def metrics(request: Request) -> Response:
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
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(registry), headers={"content-type": content_type})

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
