"""What pages and API calls take from their address."""

import glob
from typing import Annotated, Any

from fastapi import Path
from pydantic import AfterValidator, AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from harnest_otel.analysis.compare import DEFAULT_MARGIN, Question
from harnest_otel.console.views.basics import AgentIdentity, Directory
from harnest_otel.console.views.invocations import CURSOR, InvocationPage, Status, invocation_page
from harnest_otel.console.views.windows import Period
from harnest_otel.model import Outcome, Reason
from harnest_otel.model.dimensions import RELEASE
from harnest_otel.model.record import Selection
from harnest_otel.model.shares import margin_of
from harnest_otel.store.database import Transaction
from harnest_otel.store.records.search import Search

_LARGEST_ID = 2**31 - 1

# Some trace backends show ids in capitals, or without their leading zeros.
TraceId = Annotated[str, Field(pattern="^[0-9a-fA-F]{1,32}$"), AfterValidator(lambda text: text.lower().zfill(32))]
SpanId = Annotated[str, Field(pattern="^[0-9a-fA-F]{1,16}$"), AfterValidator(lambda text: text.lower().zfill(16))]
IncidentId = Annotated[int, Path(ge=0, le=_LARGEST_ID)]


class _Query(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: dict[str, Any]) -> dict[str, Any]:
        """A form sends the fields that were left empty too."""
        return {name: value for name, value in given.items() if value != ""}


class AgentsQuery(_Query):
    period: Period | None = Field(None, description="By default, the shortest that shows the traffic, up to a day.")
    search: str = Field("", description="Part of a service, environment, agent or owner.")
    offset: int = Field(0, ge=0, le=_LARGEST_ID)


class NamedQuery(_Query):
    service: str = ""
    environment: str = ""
    agent: str = ""

    @property
    def name(self) -> AgentIdentity:
        return AgentIdentity(self.service, self.environment, self.agent)


class AgentQuery(NamedQuery):
    period: Period | None = None


class SeriesQuery(NamedQuery):
    metric: str = Field("", description="A criterion's name.")


class IncidentsQuery(SeriesQuery):
    open: bool = Field(False, description="Only those that have not ended.")
    before: int | None = Field(None, ge=0, le=_LARGEST_ID, description="`next` of the previous page.")
    limit: int = Field(50, ge=1, le=200)


class InvocationsQuery(SeriesQuery):
    outcome: Outcome | None = None
    reason: Reason | None = Field(None, description="`not_sampled` is only counted, so it finds nothing.")
    version: str = Field("", description="A version of the criterion. By default, the one in force.")
    status: Status | None = None
    conversation: str = ""
    trace_id: TraceId | None = None
    before: str | None = Field(None, pattern=CURSOR, description="`next` of the previous page.")
    limit: int = Field(50, ge=1, le=200)

    @model_validator(mode="before")
    @classmethod
    def _pasted(cls, given: dict[str, Any]) -> dict[str, Any]:
        pasted = given.get("trace_id")
        return given | {"trace_id": pasted.strip() or None} if pasted else given

    def page(self, transaction: Transaction) -> InvocationPage:
        directory = Directory(transaction)
        wanted = Search(
            agent_ids=directory.select(self.name),
            status=self.status,
            conversation=self.conversation,
            trace_ids=[self.trace_id] if self.trace_id else (),
            metric=self.metric,
            outcome=self.outcome,
            reason=self.reason,
            version=self.version,
        )
        return invocation_page(transaction, directory, wanted, self.limit, self.before)


class CompareQuery(NamedQuery):
    model_config = ConfigDict(extra="forbid")

    baseline: str
    candidate: str
    by: str = Field(RELEASE, description="The dimension of which the two are values.")
    margin: Annotated[float, BeforeValidator(lambda typed: margin_of(str(typed)))] = Field(
        DEFAULT_MARGIN, description="0.05, or 5%."
    )
    metric: list[str] = Field([], description="Criteria, `duration` or `cost`. By default, all that have a threshold.")
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None

    @property
    def selection(self) -> Selection:
        service, environment, agent = (
            (glob.escape(name),) if name else () for name in (self.service, self.environment, self.agent)
        )
        since, until = (moment.timestamp() if moment else None for moment in (self.since, self.until))
        return Selection(service=service, environment=environment, agent=agent, since=since, until=until)

    @property
    def question(self) -> Question:
        metrics = tuple(filter(None, self.metric))
        return Question(
            baseline=self.baseline, candidate=self.candidate, by=self.by, margin=self.margin, metrics=metrics
        )


class Mark(BaseModel):
    model_config = ConfigDict(extra="forbid")

    metric: str
    version: str | None = Field(None, description="Needed only when several versions scored the invocation.")
    right: bool | None = Field(description="Whether the verdict was right. Null takes a mark back.")
    note: str | None = Field(
        None, max_length=2000, pattern=r"^[^\x00]*$", description="Why. It is masked like trace text."
    )
