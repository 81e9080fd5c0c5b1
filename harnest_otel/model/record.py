"""One invocation's facts, dimensions, results and weights: what analysis reads, from files or from the store."""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Literal, Self

from harnest_otel.model.case import Case
from harnest_otel.model.names import tidy
from harnest_otel.model.result import Outcome, Result

_MAX_MODELS = 8
_MAX_TOOLS = 32


@dataclass(slots=True, kw_only=True)
class Record:
    """All but `case` and the results' explanations outlive the invocation's text. Times are seconds since the epoch."""

    trace_id: str
    span_id: str
    service: str
    environment: str
    """It is empty when the resource names none."""
    agent: str
    at: float
    """When it ended."""
    started_at: float
    status: Literal["ok", "failed", "incomplete"]
    duration_seconds: float
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    conversation_id: str | None
    user_id: str | None
    models: list[str]
    tools: list[str]
    dimensions: dict[str, str]
    probability: float
    """The chance that it reached us, past the samplers upstream. Each result has its own, which includes this."""
    results: list[Result] = field(default_factory=list)
    """A criterion that was not sampled has none. Of several versions of one, that in force comes last."""
    labels: dict[str, bool] = field(default_factory=dict)
    """Whether a person found it good, by the name of the criterion."""
    notes: dict[str, str] = field(default_factory=dict)
    """What people wrote beside those labels."""
    case: Case | None = None
    """Its redacted text. It is None when that has expired or was not asked for."""
    id: int = 0
    agent_id: int = 0
    """This and `id` are the store's, and 0 for a record from files."""
    override: str | None = None
    """The one that it matched before redaction. It is known only with `case`."""
    turn_key: str | None = None
    """What goldens know its user text by, which was worked out before redaction."""

    @classmethod
    def of(cls, case: Case, at: float, probability: float) -> Self:
        invocation = case.invocation
        return cls(
            trace_id=invocation.trace_id,
            span_id=invocation.span_id,
            service=tidy(invocation.service),
            environment=tidy(invocation.environment or ""),
            agent=tidy(invocation.agent),
            at=at,
            started_at=invocation.start_ns / 1e9,
            status=invocation.status,
            duration_seconds=invocation.duration_seconds,
            input_tokens=invocation.input_tokens,
            output_tokens=invocation.output_tokens,
            cost_usd=invocation.cost_usd,
            conversation_id=invocation.conversation_id and tidy(invocation.conversation_id),
            user_id=invocation.user_id and tidy(invocation.user_id),
            models=[tidy(name) for name in invocation.models[:_MAX_MODELS]],
            tools=[tidy(name) for name in dict.fromkeys([call.name for call in invocation.tool_calls])][:_MAX_TOOLS],
            dimensions=invocation.dimensions,
            probability=probability,
            case=case,
        )

    @property
    def latest_results(self) -> dict[str, Result]:
        """One result for each criterion, by its name."""
        return {result.metric: result for result in self.results}

    def marked_right(self, result: Result) -> bool | None:
        """Whether its label agrees with the result's verdict. It is None without both."""
        good = self.labels.get(result.metric)
        if good is None or result.outcome not in (Outcome.PASSED, Outcome.FAILED):
            return None
        return good == (result.outcome is Outcome.PASSED)


@dataclass(slots=True, frozen=True, kw_only=True)
class Selection:
    """A part of the traffic, as a command's options choose it. Names are globs, and none means any."""

    service: tuple[str, ...] = ()
    environment: tuple[str, ...] = ()
    agent: tuple[str, ...] = ()
    since: float | None = None
    until: float | None = None

    def has_agent(self, service: str, environment: str, agent: str) -> bool:
        wanted = (self.service, service), (self.environment, environment), (self.agent, agent)
        return all(not globs or any(fnmatchcase(name, glob) for glob in globs) for globs, name in wanted)

    def has_time(self, at: float) -> bool:
        return (self.since is None or self.since <= at) and (self.until is None or at < self.until)
