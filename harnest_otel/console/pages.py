"""The web pages. Most show what the API call of the same name returns."""

from dataclasses import asdict
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from harnest_otel.console import api, links
from harnest_otel.console.access import host_name
from harnest_otel.console.queries import (
    AgentQuery,
    AgentsQuery,
    IncidentId,
    IncidentsQuery,
    SeriesQuery,
)
from harnest_otel.console.rendering import render
from harnest_otel.console.serving import TheSite
from harnest_otel.console.views.basics import Directory
from harnest_otel.console.views.critical import latest_critical_path
from harnest_otel.console.views.failures import kinds_that_grew, top_kinds
from harnest_otel.console.views.incidents import latest_incident_id
from harnest_otel.console.views.overview import Overview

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
    report = api.get_agent(site, query)
    with site.database.read() as transaction:
        return render(request, "agent", report=report, kinds=top_kinds(transaction, report.name, report.period))


@router.get("/incidents")
def incidents(request: Request, site: TheSite, query: Annotated[IncidentsQuery, Query()]) -> Response:
    return render(request, "incidents", page=api.list_incidents(site, query), query=query)


@router.get("/incidents/latest")
def latest_incident(site: TheSite, query: Annotated[SeriesQuery, Query()]) -> Response:
    """Where alerts link to, since they know the series but not the incident."""
    with site.database.read() as transaction:
        name = Directory(transaction).of_alert(query.name)
        found = latest_incident_id(transaction, name, query.metric)
    listed = links.address("/incidents", **asdict(name), metric=query.metric)
    return RedirectResponse(f"/incidents/{found}" if found else listed, 303)


@router.get("/incidents/{incident_id}")
def incident(request: Request, site: TheSite, incident_id: IncidentId) -> Response:
    report = api.get_incident(site, incident_id)
    with site.database.read() as transaction:
        return render(request, "incident", report=report, grown=kinds_that_grew(transaction, report.incident))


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
        name = Directory(transaction).of_alert(query.name)
        path = latest_critical_path(transaction, name)
    return RedirectResponse(path or links.address("/invocations", **asdict(name), outcome="failed"), 303)
