"""What pages and API calls take from their address."""

import glob
import re
from typing import Annotated, Any, Literal, Self

from fastapi import Path
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from harnest_otel.analysis.compare import DEFAULT_MARGIN, Question
from harnest_otel.config import Config
from harnest_otel.console.views.basics import NO_ENVIRONMENT, AgentIdentity, Directory
from harnest_otel.console.views.invocations import InvocationPage, Status, invocation_page, page_with_text
from harnest_otel.console.views.windows import Period
from harnest_otel.model import InputError, Outcome, Reason
from harnest_otel.model.dimensions import BUILT_IN_DIMENSIONS, MAX_DIMENSIONS, RELEASE
from harnest_otel.model.failure_kinds import KIND_ID
from harnest_otel.model.moments import moment_of
from harnest_otel.model.record import Selection
from harnest_otel.model.shares import margin_of
from harnest_otel.redact import Redactor
from harnest_otel.store.database import Transaction
from harnest_otel.store.opening import redaction_key
from harnest_otel.store.records.search import Search, has_dimension

_LARGEST_ID = 2**31 - 1
_CURSOR = re.compile(r"[0-9]{1,11}\.[0-9]{1,20}_[0-9]{1,18}")
# The first is a `traceparent` header, and the second is how AWS X-Ray writes a trace id.
_WRAPPED_ID = re.compile(r"00-([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}|1-([0-9a-f]{8}-[0-9a-f]{24})")


def _id_of(digits: int) -> AfterValidator:
    """Trace backends show ids in capitals, in groups, or without their leading zeros."""

    def read(pasted: str) -> str:
        text = "".join(pasted.lower().split()).strip("\"'`").removeprefix("0x")
        wrapped = _WRAPPED_ID.fullmatch(text)
        text = (wrapped[1] or wrapped[2] if wrapped else text).replace("-", "")
        if not re.fullmatch(f"[0-9a-f]{{1,{digits}}}", text):
            raise ValueError(f"an id has up to {digits} of the characters 0 to 9 and a to f")
        return text.zfill(digits)

    return AfterValidator(read)


def _cursor(text: str) -> str:
    if not _CURSOR.fullmatch(text):
        raise ValueError("it takes the `next` of the previous page; for a time, use `until`")
    return text


TraceId = Annotated[str, _id_of(32)]
SpanId = Annotated[str, _id_of(16)]
IncidentId = Annotated[int, Path(ge=0, le=_LARGEST_ID)]
Moment = Annotated[
    float,
    BeforeValidator(lambda typed: moment_of(str(typed))),
    WithJsonSchema({"type": "string", "description": "An age such as `6h`, or a time, in UTC if it has no offset."}),
]
Pasted = Annotated[str, AfterValidator(str.strip)]
LONGEST_NOTE = 2000


class _Query(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _known_and_filled(cls, given: dict[str, Any]) -> dict[str, Any]:
        """A form sends its empty fields too. A filter that was ignored would make every row look like a match."""
        if unknown := [name for name in given if name not in cls.model_fields]:
            known = ", ".join(f"`{name}`" for name in cls.model_fields)
            raise ValueError(f"There is no parameter `{unknown[0][:100]}` here. There are {known}")
        return {name: value for name, value in given.items() if not isinstance(value, str) or value.strip()}


class AgentsQuery(_Query):
    period: Period | None = Field(None, description="By default, the shortest that shows the traffic, up to a day.")
    search: str = Field("", description="Part of a service, environment, agent or owner.")
    offset: int = Field(0, ge=0, le=_LARGEST_ID)


class NamedQuery(_Query):
    service: str = ""
    environment: str = Field("", description="In a filter, `-` finds the agents that state none.")
    agent: str = ""

    @property
    def name(self) -> AgentIdentity:
        return AgentIdentity(self.service, self.environment, self.agent)


class AgentQuery(NamedQuery):
    period: Period | None = None
    metric: str = Field("", description="The criterion, or `error_rate`, by which the segments are ranked.")


class FailuresQuery(NamedQuery):
    period: Period | None = None
    limit: int = Field(20, ge=1, le=200)


class ConversationQuery(_Query):
    service: str = Field("", description="Needed only if several services use the id.")
    id: str = Field("", description="It stands in for an id that cannot be part of a path, such as `..`.")
    turn: int = Field(1, ge=1, le=_LARGEST_ID, description="The page of turns that holds this one is returned.")


class SeriesQuery(NamedQuery):
    metric: str = Field("", description="A criterion's name.")


class IncidentsQuery(SeriesQuery):
    open: bool = Field(False, description="Only those that have not ended.")
    before: int | None = Field(None, ge=0, le=_LARGEST_ID, description="`next` of the previous page.")
    limit: int = Field(50, ge=1, le=200)


class _TimedQuery(NamedQuery):
    since: Moment | None = None
    until: Moment | None = None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.since is not None and self.until is not None and self.since >= self.until:
            raise ValueError("`since` must be earlier than `until`")
        return self


class InvocationsQuery(_TimedQuery):
    text: Pasted = Field("", max_length=500, description="A phrase in the request, the answer or a tool call.")
    user: Pasted = ""
    conversation: Pasted = ""
    trace_id: TraceId | None = None
    dimension: list[str] = Field([], max_length=2 * MAX_DIMENSIONS, description="`NAME:VALUE`. It may be repeated.")
    status: Status | None = None
    kind: str | None = Field(None, pattern=KIND_ID, description="The id of a kind of failure.")
    metric: str = Field("", description="A criterion's name.")
    outcome: Outcome | None = None
    reason: Reason | None = Field(None, description="`not_sampled` is only counted, so it finds nothing.")
    version: str = Field("", description="A version of the criterion. By default, the one in force.")
    marked: Literal["right", "wrong"] | None = Field(None, description="What a person said of the verdict.")
    before: Annotated[str, AfterValidator(_cursor)] | None = Field(None, description="`next` of the previous page.")
    limit: int = Field(50, ge=1, le=200)

    def page(self, transaction: Transaction, config: Config, scan_seconds: float) -> InvocationPage:
        """What is stored was masked, so a phrase or a dimension's value is also looked for as it would be masked."""
        redactor = Redactor(config.redaction, redaction_key(transaction))
        wanted = Search(
            agent_ids=Directory(transaction).select(self.name),
            since=self.since,
            until=self.until,
            status=self.status,
            kind=self.kind,
            conversation=self.conversation,
            user=self.user,
            trace_ids=[self.trace_id] if self.trace_id else (),
            dimensions=self._dimensions(transaction, config, redactor),
            metric=self.metric,
            outcome=self.outcome,
            reason=self.reason,
            version=self.version,
            marked_right=self.marked == "right" if self.marked else None,
        )
        at, _, row_id = (self.before or "").partition("_")
        before = (float(at), int(row_id)) if self.before else None
        if not self.text:
            return invocation_page(transaction, wanted, self.limit, before)
        phrases = self.text, redactor.text(self.text)
        return page_with_text(transaction, wanted, phrases, self.limit, before, scan_seconds)

    def _dimensions(self, transaction: Transaction, config: Config, redactor: Redactor) -> dict[str, str]:
        values: dict[str, str] = {}
        for typed in filter(str.strip, self.dimension):
            name, _, value = map(str.strip, typed.partition(":"))
            if not (name and value):
                raise InputError("`dimension` takes a name and a value, as in `release:1.4`.")
            if name not in config.dimensions and not has_dimension(transaction, name):
                known = ", ".join(f"`{each}`" for each in (*BUILT_IN_DIMENSIONS, *config.dimensions))
                raise InputError(f"There is no dimension `{name[:100]}`. There are {known}.")
            value = value if name in BUILT_IN_DIMENSIONS else redactor.text(value)
            if values.setdefault(name, value) != value:
                raise InputError(f"An invocation has only one `{name}`, so give one value for it.")
        return values


class CompareQuery(_TimedQuery):
    baseline: str
    candidate: str
    by: str = Field(RELEASE, description="The dimension of which the two are values.")
    margin: Annotated[float, BeforeValidator(lambda typed: margin_of(str(typed)))] = Field(
        DEFAULT_MARGIN, description="0.05, or 5%."
    )
    metric: list[str] = Field([], description="Criteria, `duration` or `cost`. By default, all that have a threshold.")

    @property
    def selection(self) -> Selection:
        service, environment, agent = (
            (glob.escape(name),) if name else () for name in (self.service, self.environment, self.agent)
        )
        environment = ("",) if self.environment == NO_ENVIRONMENT else environment
        return Selection(service=service, environment=environment, agent=agent, since=self.since, until=self.until)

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
    note: str | None = Field(None, max_length=LONGEST_NOTE, description="Why. It is masked like trace text.")

    @field_validator("note")
    @classmethod
    def _storable(cls, note: str | None) -> str | None:
        if note and "\0" in note:
            raise ValueError("it may not hold the character NUL")
        return note
