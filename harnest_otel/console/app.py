"""Joins the pages, the API and the assets, and turns errors into answers."""

import asyncio
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.staticfiles import StaticFiles

from harnest_otel.console import api, compare_page, failures, invocation_pages, labelling, pages, signing_in, status
from harnest_otel.console.paths import API, ASSETS
from harnest_otel.console.rendering import render
from harnest_otel.console.serving import AT_ONCE
from harnest_otel.console.site import Site
from harnest_otel.console.views.basics import Conflict, Missing
from harnest_otel.model import InputError, Unavailable

_WITH_FILTERS = ("/invocations", "/incidents", "/compare")
_STORE_AWAY = "The store is not answering. Try again in a moment."


def build_app(site: Site) -> FastAPI:
    app = FastAPI(
        title="harnest-otel",
        version="1",
        description="What the console shows. Estimates come with 95% intervals, and null is 'not measured'.",
        openapi_url=f"{API}/openapi.json",
        servers=[{"url": site.access.external_url.prefix or "/"}],
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.site, app.state.turns = site, asyncio.Semaphore(AT_ONCE)
    for router in (
        api.router,
        pages.router,
        invocation_pages.router,
        compare_page.router,
        signing_in.router,
        status.router,
    ):
        app.include_router(router)
    app.include_router(failures.router)
    app.include_router(labelling.router)
    app.mount(ASSETS, StaticFiles(directory=Path(__file__).with_name("assets")))

    @app.exception_handler(Missing)
    def missing(request: Request, error: Missing) -> Response:
        return _problem(request, 404, str(error))

    @app.exception_handler(Conflict)
    def conflict(request: Request, error: Conflict) -> Response:
        return _problem(request, 409, str(error))

    @app.exception_handler(InputError)
    def bad_input(request: Request, error: InputError) -> Response:
        return _problem(request, 422, str(error))

    @app.exception_handler(Unavailable)
    def unavailable(request: Request, _: Unavailable) -> Response:
        return _problem(request, 503, _STORE_AWAY, {"retry-after": "5"})

    @app.exception_handler(RequestValidationError)
    def invalid(request: Request, error: RequestValidationError) -> Response:
        return _problem(request, 422, " ".join(map(_sentence, error.errors())))

    @app.exception_handler(HTTPException)
    def refused(request: Request, error: HTTPException) -> Response:
        detail = "There is nothing at this address." if error.status_code == 404 else error.detail
        return _problem(request, error.status_code, detail, error.headers)

    return app


def _sentence(error: Mapping[str, Any]) -> str:
    field = next((part for part in reversed(error["loc"]) if isinstance(part, str) and part != "query"), None)
    message = error["msg"].removeprefix("Value error, ")
    return f"`{field}`: {message}." if field else f"{message}."


def _problem(request: Request, code: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    if request.scope["path"].startswith(API):
        return JSONResponse({"detail": detail}, code, headers)
    path, external = request.scope["path"], request.app.state.site.access.external_url
    back = path if code == 422 and path in _WITH_FILTERS else None
    if request.method == "POST":
        back = external.page_of_form(path, request.headers.get("referer", ""))
    response = render(request, "problem", status=code, detail=detail, back=back)
    response.headers.update(headers or {})
    return response
