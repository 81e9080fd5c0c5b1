"""The JSON API."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query
from fastapi.security import HTTPBearer
from pydantic import BaseModel

from harnest_otel.console.paths import API
from harnest_otel.console.queries import (
    AgentQuery,
    AgentsQuery,
    CompareQuery,
    ConversationQuery,
    FailuresQuery,
    IncidentId,
    IncidentsQuery,
    InvocationsQuery,
    Mark,
    SpanId,
    TraceId,
)
from harnest_otel.console.serving import TheSite
from harnest_otel.console.views import agreement, incidents, scores
from harnest_otel.console.views.agent import AgentReport, agent_report
from harnest_otel.console.views.compare import Comparison, comparison
from harnest_otel.console.views.conversation import ConversationReport, conversation_report
from harnest_otel.console.views.failures import FailuresPage, failures_page
from harnest_otel.console.views.invocation import InvocationReport, invocation_report
from harnest_otel.console.views.invocations import InvocationPage
from harnest_otel.console.views.overview import Overview, overview
from harnest_otel.console.views.ratings import RatingsReport, ratings_report
from harnest_otel.redact import Redactor
from harnest_otel.store.opening import redaction_key

_SCAN_SECONDS = 2.0


class Problem(BaseModel):
    detail: str


# Only for the OpenAPI document: the middleware checks the token.
_BEARER = HTTPBearer(auto_error=False, description="HARNEST_OTEL_CONSOLE_TOKEN, if the service has one.")

router = APIRouter(
    prefix=API, dependencies=[Depends(_BEARER)], responses={"4XX": {"model": Problem}, 503: {"model": Problem}}
)


@router.get("/agents")
def list_agents(site: TheSite, query: Annotated[AgentsQuery, Query()]) -> Overview:
    with site.database.read() as transaction:
        return overview(transaction, query.period, query.search, query.offset)


@router.get("/agent")
def get_agent(site: TheSite, query: Annotated[AgentQuery, Query()]) -> AgentReport:
    with site.database.read() as transaction:
        return agent_report(transaction, query.name, query.period, query.metric, site.config())


@router.get("/failures")
def list_failures(site: TheSite, query: Annotated[FailuresQuery, Query()]) -> FailuresPage:
    with site.database.read() as transaction:
        return failures_page(transaction, query.name, query.period, query.limit)


@router.get("/incidents")
def list_incidents(site: TheSite, query: Annotated[IncidentsQuery, Query()]) -> incidents.IncidentPage:
    with site.database.read() as transaction:
        return incidents.incident_page(
            transaction, query.name, query.metric, open_only=query.open, before=query.before, most=query.limit
        )


@router.get("/incidents/{incident_id}")
def get_incident(site: TheSite, incident_id: IncidentId) -> incidents.IncidentReport:
    with site.database.read() as transaction:
        return incidents.incident_report(transaction, incident_id)


@router.post("/incidents/{incident_id}/accept")
def accept_incident(site: TheSite, incident_id: IncidentId, related: bool = False) -> incidents.IncidentSummary:
    """Ends the incident, and takes the level of now as normal. With `related`, its whole group is accepted."""
    return incidents.accept(site.database, incident_id, related=related)


@router.delete("/incidents/{incident_id}/accept")
def undo_accept(site: TheSite, incident_id: IncidentId) -> incidents.IncidentSummary:
    """Opens an accepted incident again, with the baseline that it had."""
    return incidents.undo_accept(site.database, incident_id)


@router.get("/invocations")
def list_invocations(site: TheSite, query: Annotated[InvocationsQuery, Query()]) -> InvocationPage:
    """`metric`, `version`, `outcome`, `reason` and `marked` must hold of one and the same result."""
    with site.database.read() as transaction:
        return query.page(transaction, site.config(), _SCAN_SECONDS)


@router.get("/invocations/{trace_id}/{span_id}")
def get_invocation(site: TheSite, trace_id: TraceId, span_id: SpanId) -> InvocationReport:
    with site.database.read() as transaction:
        return invocation_report(transaction, site.config(), trace_id, span_id)


@router.post("/invocations/{trace_id}/{span_id}/marks")
def mark_result(site: TheSite, trace_id: TraceId, span_id: SpanId, mark: Mark) -> scores.ResultReport:
    """Says whether a result that passed or failed was right to."""
    with site.database.write() as transaction:
        note = mark.note and Redactor(site.config().redaction, redaction_key(transaction)).text(mark.note)
        return scores.mark(transaction, trace_id, span_id, mark.metric, mark.version, mark.right, note)


@router.get("/conversations/{conversation_id:path}")
def get_conversation(
    site: TheSite, conversation_id: str, query: Annotated[ConversationQuery, Query()]
) -> ConversationReport:
    with site.database.read() as transaction:
        return conversation_report(transaction, query.service, conversation_id or query.id, query.turn)


@router.get("/compare")
def get_comparison(site: TheSite, query: Annotated[CompareQuery, Query()]) -> Comparison:
    """Answers 200 for every verdict. Where several agents fit, it is the worst one's, with the rest under `others`."""
    return comparison(site.database, query.selection, query.question)


@router.get("/ratings")
def get_ratings(site: TheSite) -> RatingsReport:
    with site.database.read() as transaction:
        return ratings_report(transaction)


@router.get("/agreement")
def list_agreement(site: TheSite) -> list[agreement.JudgeAgreement]:
    with site.database.read() as transaction:
        return agreement.judges(transaction, site.config())
