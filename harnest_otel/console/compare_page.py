"""The page on which two releases, or two values of any dimension, are compared."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from harnest_otel.analysis.compare import wording
from harnest_otel.console import api
from harnest_otel.console.queries import CompareQuery
from harnest_otel.console.rendering import render
from harnest_otel.console.serving import TheSite
from harnest_otel.console.views.basics import Directory
from harnest_otel.console.views.changes import LOOKED_AT
from harnest_otel.console.views.compare_page import comparison_details, likely_sides, values_to_offer
from harnest_otel.console.views.invocations import choices
from harnest_otel.model import InputError
from harnest_otel.model.dimensions import BUILT_IN_DIMENSIONS
from harnest_otel.store.records.search import Search

router = APIRouter(include_in_schema=False)


class CompareForm(CompareQuery):
    baseline: str = ""
    candidate: str = ""


@router.get("/compare")
def compare(request: Request, site: TheSite, query: Annotated[CompareForm, Query()]) -> Response:
    with site.database.read() as transaction:
        agent_ids, offered = Directory(transaction).select(query.name), choices(transaction)
        values = values_to_offer(transaction, Search(agent_ids=agent_ids, until=query.until), query.by)
    # The values of unrelated agents make no likely pair.
    if query.baseline or query.candidate or agent_ids is not None or len(offered["service"]) == 1:
        query.baseline, query.candidate = likely_sides(values, query.baseline, query.candidate)
    compared = details = problem = None
    if query.baseline and query.candidate:
        try:
            compared = api.get_comparison(site, query)
        except InputError as error:
            problem = str(error)
        else:
            with site.database.read() as transaction:
                details = comparison_details(transaction, compared, query.question)
    return render(
        request,
        "compare",
        status=422 if problem else 200,
        query=query,
        choices=offered | {"by": list(dict.fromkeys([*BUILT_IN_DIMENSIONS, *site.config().dimensions, query.by]))},
        offered=[each.value for each in values],
        compared=compared,
        details=details,
        problem=problem,
        wording=wording,
        looked_at=LOOKED_AT,
    )
