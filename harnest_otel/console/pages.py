"""The web pages. Most show what the API call of the same name returns."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Query, Request, Response
from fastapi.responses import RedirectResponse

from harnest_otel.console import api, links
from harnest_otel.console.access import host_name
from harnest_otel.console.queries import (
    AgentQuery,
    AgentsQuery,
    IncidentId,
    IncidentsQuery,
    InvocationsQuery,
    Mark,
    SeriesQuery,
    SpanId,
    TraceId,
)
from harnest_otel.console.rendering import render
from harnest_otel.console.serving import TheSite
from harnest_otel.console.views.basics import Missing
from harnest_otel.console.views.critical import latest_critical_path
from harnest_otel.console.views.incidents import latest_incident_id
from harnest_otel.console.views.invocations import choices
from harnest_otel.console.views.overview import Overview
from harnest_otel.console.views.scores import NO_INVOCATION

router = APIRouter(include_in_schema=False)


@router.get("/")
def agents(request: Request, site: TheSite, query: Annotated[AgentsQuery, Query()]) -> Response:
    overview = api.list_agents(site, query)
    if overview.total or query.search:
        return render(request, "agents", overview=overview, query=query)
    return _connect(request, site, overview)


@router.get("/connect")
def connect(request: Request, site: TheSite) -> Response:
    return _connect(request, site, None)


def _connect(request: Request, site: TheSite, waiting: Overview | None) -> Response:
    host = host_name(request.headers["host"])
    origin = f"{'https' if site.receivers.tls else 'http'}://{f'[{host}]' if ':' in host else host}"
    return render(request, "connect", origin=origin, receivers=site.receivers, waiting=waiting)


@router.get("/agent")
def agent(request: Request, site: TheSite, query: Annotated[AgentQuery, Query()]) -> Response:
    return render(request, "agent", report=api.get_agent(site, query))


@router.get("/incidents")
def incidents(request: Request, site: TheSite, query: Annotated[IncidentsQuery, Query()]) -> Response:
    return render(request, "incidents", page=api.list_incidents(site, query), query=query)


@router.get("/incidents/latest")
def latest_incident(site: TheSite, query: Annotated[SeriesQuery, Query()]) -> Response:
    """Where alerts link to, since they know the series but not the incident."""
    with site.database.read() as transaction:
        found = latest_incident_id(transaction, query.name, query.metric)
    return RedirectResponse(f"/incidents/{found}" if found else links.address("/incidents", **dict(query)), 303)


@router.get("/incidents/{incident_id}")
def incident(request: Request, site: TheSite, incident_id: IncidentId) -> Response:
    return render(request, "incident", report=api.get_incident(site, incident_id))


@router.get("/incidents/{incident_id}/accept")
def confirm_accept(request: Request, site: TheSite, incident_id: IncidentId) -> Response:
    report = api.get_incident(site, incident_id)
    if report.incident.ending:
        return RedirectResponse(f"/incidents/{incident_id}", 303)
    return render(request, "accept", report=report)


@router.post("/incidents/{incident_id}/accept")
def accept(site: TheSite, incident_id: IncidentId, related: bool = False) -> Response:
    api.accept_incident(site, incident_id, related)
    return RedirectResponse(f"/incidents/{incident_id}", 303)


@router.post("/incidents/{incident_id}/undo-accept")
def undo_accept(site: TheSite, incident_id: IncidentId) -> Response:
    api.undo_accept(site, incident_id)
    return RedirectResponse(f"/incidents/{incident_id}", 303)


@router.get("/critical/latest")
def latest_critical_failure(site: TheSite, query: Annotated[SeriesQuery, Query()]) -> Response:
    """Where the critical alert links to, since it knows the agent but not the invocation."""
    with site.database.read() as transaction:
        path = latest_critical_path(transaction, query.name)
    return RedirectResponse(path or links.address("/invocations", query.name, outcome="failed"), 303)


@router.get("/invocations")
def invocations(request: Request, site: TheSite, query: Annotated[InvocationsQuery, Query()]) -> Response:
    with site.database.read() as transaction:
        page, offered = query.page(transaction), choices(transaction)
    return render(request, "invocations", page=page, query=query, choices=offered)


@router.get("/invocations/{trace_id}")
def trace(site: TheSite, trace_id: TraceId) -> Response:
    """Where exemplars link to, since they know only the trace."""
    found = api.list_invocations(site, InvocationsQuery(trace_id=trace_id, limit=2)).invocations
    if not found:
        raise Missing(NO_INVOCATION)
    several = links.address("/invocations", trace_id=trace_id)
    return RedirectResponse(links.invocation(found[0]) if len(found) == 1 else several, 303)


@router.get("/invocations/{trace_id}/{span_id}")
def invocation(request: Request, site: TheSite, trace_id: TraceId, span_id: SpanId) -> Response:
    return render(request, "invocation", report=api.get_invocation(site, trace_id, span_id))


@router.post("/invocations/{trace_id}/{span_id}/marks")
def mark(
    site: TheSite,
    trace_id: TraceId,
    span_id: SpanId,
    metric: Annotated[str, Form()],
    said: Annotated[Literal["right", "wrong", "nothing"], Form()],
    version: Annotated[str | None, Form()] = None,
) -> Response:
    right = None if said == "nothing" else said == "right"
    result = api.mark_result(site, trace_id, span_id, Mark(metric=metric, version=version, right=right))
    return RedirectResponse(f"/invocations/{trace_id}/{span_id}#{links.anchor(result)}", 303)


@router.get("/agreement")
def agreement(request: Request, site: TheSite) -> Response:
    return render(request, "agreement", judges=api.list_agreement(site))
