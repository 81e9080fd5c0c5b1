"""The pages on which invocations and conversations are found, read and marked."""

from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import parse_qs

from fastapi import APIRouter, Form, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, ValidationError

from harnest_otel.console import api, links
from harnest_otel.console.paths import API
from harnest_otel.console.queries import ConversationQuery, InvocationsQuery, Mark, SpanId, TraceId
from harnest_otel.console.rendering import render
from harnest_otel.console.serving import TheSite
from harnest_otel.console.views.basics import Conflict, Missing
from harnest_otel.console.views.invocations import choices, cursor_of
from harnest_otel.console.views.scores import NO_INVOCATION
from harnest_otel.store.records import reader

Model = TypeVar("Model", bound=BaseModel)
Filters = Annotated[str, Query(alias="list")]
"""The query of the list from which an invocation was opened."""

SCAN_SECONDS = 0.15

router = APIRouter(include_in_schema=False)


@router.get("/invocations")
def invocations(request: Request, site: TheSite, query: Annotated[InvocationsQuery, Query()]) -> Response:
    with site.database.read() as transaction:
        page, offered = query.page(transaction, site.config(), SCAN_SECONDS), choices(transaction)
    filters = links.changed(request, before=None).partition("?")[2]
    return render(request, "invocations", page=page, query=query, choices=offered, filters=filters)


@router.get("/invocations/{trace_id}")
def trace(site: TheSite, trace_id: TraceId) -> Response:
    """Exemplars link here, since they know only the trace."""
    found = api.list_invocations(site, InvocationsQuery(trace_id=trace_id, limit=2)).invocations
    if not found:
        raise Missing(NO_INVOCATION)
    several = links.address("/invocations", trace_id=trace_id)
    return RedirectResponse(links.invocation(found[0]) if len(found) == 1 else several, 303)


@router.get("/invocations/{trace_id}/{span_id}")
def invocation(request: Request, site: TheSite, trace_id: TraceId, span_id: SpanId, filters: Filters = "") -> Response:
    report = api.get_invocation(site, trace_id, span_id)
    in_full = API + links.invocation(report.invocation)
    return render(request, "invocation", report=report, filters=filters, api_address=in_full)


@router.get("/invocations/{trace_id}/{span_id}/next")
def next_result(site: TheSite, trace_id: TraceId, span_id: SpanId, filters: Filters = "") -> Response:
    """Leads to the list's next older invocation, or else to the list's end."""
    given = {name: values if name == "dimension" else values[-1] for name, values in parse_qs(filters).items()}
    with site.database.read() as transaction:
        if (record := reader.find(transaction, trace_id, span_id)) is None:
            raise Missing(NO_INVOCATION)
        before = cursor_of((record.at, record.id))
        query = _checked(InvocationsQuery, given | {"before": before, "limit": 1})
        found = query.page(transaction, site.config(), SCAN_SECONDS).invocations
    if found:
        return RedirectResponse(links.address(links.invocation(found[0]), list=filters), 303)
    return RedirectResponse(links.address("/invocations", **given | {"before": before}), 303)


@router.post("/invocations/{trace_id}/{span_id}/marks")
def mark(
    site: TheSite,
    trace_id: TraceId,
    span_id: SpanId,
    metric: Annotated[str, Form()],
    said: Annotated[Literal["right", "wrong", "nothing"], Form()],
    version: Annotated[str | None, Form()] = None,
    # Only in a list does an emptied field differ from one that was not sent.
    note: Annotated[list[str] | None, Form()] = None,
    filters: Filters = "",
) -> Response:
    right = None if said == "nothing" else said == "right"
    written = note[0].replace("\r\n", "\n").strip() if note else None
    given = _checked(Mark, {"metric": metric, "version": version, "right": right, "note": written})
    result = api.mark_result(site, trace_id, span_id, given)
    page = links.address(f"/invocations/{trace_id}/{span_id}", list=filters)
    return RedirectResponse(f"{page}#{links.anchor(result)}", 303)


@router.get("/conversations/{conversation_id:path}")
def conversation(
    request: Request, site: TheSite, conversation_id: str, query: Annotated[ConversationQuery, Query()]
) -> Response:
    try:
        return render(request, "turns", report=api.get_conversation(site, conversation_id, query))
    except Conflict:
        return RedirectResponse(links.address("/invocations", conversation=conversation_id or query.id), 303)


def _checked(model: type[Model], given: dict[str, Any]) -> Model:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None
