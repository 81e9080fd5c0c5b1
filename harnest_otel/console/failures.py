"""The page of the kinds of failure, and each kind's eval set."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.responses import JSONResponse

from harnest_otel.console import api
from harnest_otel.console.queries import FailuresQuery
from harnest_otel.console.rendering import render
from harnest_otel.console.serving import TheSite
from harnest_otel.console.views.basics import Missing
from harnest_otel.model.failure_kinds import KIND_ID
from harnest_otel.pipeline.stored.eval_cases import Choice, export_cases

_MOST_CASES = 100

router = APIRouter(include_in_schema=False)


@router.get("/failures")
def failures(request: Request, site: TheSite, query: Annotated[FailuresQuery, Query()]) -> Response:
    return render(request, "failures", page=api.list_failures(site, query), query=query)


@router.get("/failures/{kind}/evalset")
def eval_set(site: TheSite, kind: Annotated[str, Path(pattern=KIND_ID)]) -> Response:
    export = export_cases(site.database, Choice(kind=kind), _MOST_CASES)
    if not export.cases:
        raise Missing("No invocation of that kind is left with its user's text, so there is no case to write.")
    saved = {"content-disposition": f'attachment; filename="failures_{kind}.evalset.json"'}
    return JSONResponse(export.eval_set(f"failures_{kind}"), headers=saved)
