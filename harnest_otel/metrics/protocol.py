"""What a metric is, where metrics come from, and what stands between a metric and a paid service."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol

from harnest_otel.config import AgentSettings, Config, CriterionConfig
from harnest_otel.model import Case, Criterion, Evaluation, MetricInfo
from harnest_otel.model.calls import CallStatus


class Metric(Protocol):
    async def evaluate(self, case: Case) -> Evaluation:
        """Called only with a case that has all that the metric's `needs` name."""


class PaidService(Protocol):
    """A model that a metric pays for. Building one needs no credentials, so a config can be planned anywhere."""

    model: str

    @property
    def provider(self) -> str | None:
        """Who sends the bill, as a name or a URL, where the model's id does not tell."""

    def connect(self) -> None:
        """Finds the credentials, or raises ConfigError. It makes no call."""

    async def probe(self) -> None:
        """Makes one small call with the criterion's own settings. Raises JudgeError."""


@dataclass(slots=True, frozen=True)
class Request:
    """A criterion of the config, to be built."""

    name: str
    criterion: CriterionConfig
    settings: AgentSettings
    config: Config


@dataclass(slots=True, frozen=True, kw_only=True)
class Built:
    metric: Metric
    info: MetricInfo
    """As configured: options may change what the metric needs."""
    fingerprint: Mapping[str, Any] = field(default_factory=dict)
    """Whatever changes the meaning of a score and is not in the criterion's config. It enters the version."""
    judge_model: str | None = None
    judge_calls: int = 0
    services: tuple[PaidService, ...] = ()
    local_seconds: float = 120
    """How long one evaluation may take, its paid calls aside."""
    warnings: tuple[str, ...] = ()
    """What the user should hear at start-up, in whole sentences."""


@dataclass(slots=True, frozen=True)
class Bound:
    """A criterion with the metric that scores it."""

    criterion: Criterion
    metric: Metric
    seconds: float = 120
    """How long one evaluation may take, not counting waits at the gate."""
    services: tuple[PaidService, ...] = ()
    warnings: tuple[str, ...] = ()


class Source(Protocol):
    """A family of metrics. Its module is imported only when no cheaper source knows a name."""

    def catalogue(self, config: Config) -> Iterable[MetricInfo]: ...

    def build(self, info: MetricInfo, request: Request) -> Built:
        """Raises ConfigError, naming the key and the cause."""


class BudgetSpent(Exception):
    """The call would take spending past a hard cap."""


@dataclass(slots=True, kw_only=True)
class PaidCall:
    """One attempt at a paid service. The caller fills in what happened before it leaves the gate."""

    model: str
    provider: str | None = None
    max_input_tokens: int
    max_output_tokens: int
    """Upper bounds, for the reservation."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    """Input includes the tokens read from or written to a cache, and output includes thinking."""
    cached_input_tokens: int | None = None
    cache_write_tokens: int | None = None
    service_tier: str | None = None
    billed_usd: float | None = None
    """The cost, where the service states it."""
    status: CallStatus = CallStatus.ERROR


class Gate(Protocol):
    def admit(self, call: PaidCall) -> AbstractAsyncContextManager[None]:
        """Waits for a free slot and reserves the cost, or raises BudgetSpent. Leaving settles and meters the call."""
