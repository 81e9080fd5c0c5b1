"""The config file's keys. The reference page is generated from these declarations."""

import re
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from harnest_otel.config.addresses import is_web_address
from harnest_otel.config.spelling import fold_metric
from harnest_otel.model import Category
from harnest_otel.model.dimensions import BUILT_IN_DIMENSIONS, MAX_DIMENSIONS, NamedAttributes
from harnest_otel.model.names import MAX_NAME_LENGTH
from harnest_otel.redact import RedactionKind


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _null_is_the_default(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        return {key: value for key, value in values.items() if value is not None}


class Match(Section):
    """Every key that is set must match. Text takes globs, and a list means any of its items."""

    service: tuple[str, ...] = ()
    """The resource's `service.name`."""
    environment: tuple[str, ...] = ()
    """The resource's `deployment.environment.name`."""
    agent: tuple[str, ...] = ()
    """The agent that took the request."""
    model: tuple[str, ...] = ()
    """Any model that it called."""
    tool: tuple[str, ...] = ()
    """Any tool that it called."""
    failed: bool | None = None
    """Whether the invocation ended in an error."""
    attributes: dict[str, tuple[str, ...]] = {}
    """Attributes of its spans, of those above it or of its resource, by name."""


class CustomMetric(Section):
    """An entry of ADK's `customMetrics`, or a typed function of your own."""

    definition: dict[str, Any]
    base: Path
    """The folder of the file that names it, where its module is looked for."""
    origin: str = Field("", exclude=True, repr=False)


class CriterionConfig(Section):
    metric: str | None = None
    """The catalogue's name for the metric, when the criterion has a name of your own."""
    rule: str | None = Field(None, min_length=1, max_length=4000)
    """A [rule](../guides/rules.md) in plain words, which the judge checks."""
    attribute: str | None = Field(None, min_length=1, max_length=MAX_NAME_LENGTH)
    """For `metric: external`, the span attribute that holds the [score](../guides/outside-scores.md)."""
    critical: bool = False
    """One failed result notifies, and makes `score` exit with 1."""
    threshold: float | None = None
    """A score at or above it passes."""
    expected: Any = None
    """A fixed golden value."""
    options: dict[str, Any] = {}
    """The metric's own settings. ADK's criterion keys may also stand directly in the criterion."""
    weight: float = Field(1.0, ge=0)
    """Its weight in the aggregate."""
    sample_rate: float | None = Field(None, ge=0, le=1)
    """Replaces `sampling.rate` for this criterion. A screen takes none."""
    max_failure_rate: float | None = Field(None, ge=0, le=1)
    """`score` and `gate` fail when a larger share of its scored invocations fail."""
    category: Category | None = None
    """Replaces the metric's category, by which the shipped alerts select."""
    origin: str = Field("", exclude=True, repr=False)
    """The file and line that set it, for messages."""
    custom_metrics: dict[str, CustomMetric] = Field({}, exclude=True, repr=False)
    """The definitions that it can name. Those of its own file hide any others of the same name."""
    from_adk_file: bool = Field(False, exclude=True, repr=False)
    """ADK lets such a criterion hold keys that its metric does not read."""

    @model_validator(mode="before")
    @classmethod
    def _a_rule_is_its_own_metric(cls, values: Any) -> Any:
        if not isinstance(values, dict) or values.get("rule") is None:
            return values
        if values.get("metric") not in (None, "rule"):
            raise ValueError("a criterion takes a `rule` or a `metric`, not both")
        return values | {"metric": "rule"}


class SamplingRule(Section):
    match: Match
    rate: float = Field(ge=0, le=1)
    """Replaces `sampling.rate` and any `sample_rate`."""


class Sampling(Section):
    rate: float | None = Field(None, ge=0, le=1)
    """The share of invocations given to paid metrics. Unset: an agent's first 100 each hour, then a tenth."""
    rules: tuple[SamplingRule, ...] = ()
    """The first rule that matches sets the rate."""
    by_risk: bool = True
    """Spend the rate in proportion to the risk that screens and errors show."""
    uniform_share: float = Field(0.3, gt=0, le=1)
    """The part of the rate that is spent evenly, whatever the risk."""
    salt: str = "harnest-otel"
    """Change it to draw another sample."""


class Budget(Section):
    usd_per_day: float | None = Field(None, ge=0)
    """A cap on what paid calls cost. Every judge and embeddings model must have a price; Vertex metrics have none."""
    calls_per_hour: int | None = Field(None, ge=0)
    """A cap on their number."""


class Judge(Section):
    model: str | None = None
    """The [judge](../guides/judges.md) of every criterion that names none. Unset: `OPENAI_MODEL`, else `gpt-6-luna`."""
    max_concurrency: int = Field(8, ge=1)
    """Calls in flight, over all replicas."""
    max_jobs_per_replica: int = Field(32, ge=1)
    """Evaluations that one replica has in hand for each judge, which bounds its memory."""
    timeout_seconds: float = Field(60, gt=0)
    """For one call."""
    max_attempts: int = Field(3, ge=1)
    """For one call."""
    max_output_tokens: int = Field(4096, ge=1)
    """For one reply, reasoning included. A reply that reaches it is an error."""
    queue_seconds: float = Field(3600, gt=0)
    """How long a job may wait, for a free worker or for the judge to come back."""
    budget: Budget = Budget()


class Assembly(Section):
    quiet_seconds: float = Field(10, ge=0)
    """How long after its last span an invocation is closed."""
    max_wait_seconds: float = Field(600, ge=0)
    """How long to wait for a missing parent span or model call."""
    tool_wait_seconds: float = Field(86_400, ge=0)
    """How long an agent that has not ended may wait for a tool or a person."""
    conversation_idle_seconds: float = Field(600, ge=0)
    """How long after its last turn a conversation is scored."""
    max_backlog: int = Field(20_000, ge=1)
    """Traces overdue for assembly, past which senders get 503."""


class Retention(Section):
    spans_hours: float = Field(6, gt=0)
    """The ids by which resent spans are recognised, and the masked spans of runs that may be unfinished."""
    invocations_days: float = Field(7, gt=0)
    """Invocations with their redacted text."""
    results_days: float = Field(90, gt=0)
    """Results without text, incidents and their examples, and marked results."""


class Forward(Section):
    protocol: Literal["http/protobuf", "grpc"] = "http/protobuf"
    """How OTLP is sent."""
    endpoint: str | None = None
    """The trace backend's OTLP endpoint."""
    mode: Literal["beside", "inline"] = "beside"
    """`beside` adds a span with the scores to a trace that the backend has. `inline` passes every span on."""
    logs_endpoint: str | None = None
    """Where evaluation events go."""
    ca_file: Path | None = None
    """Certificates to trust for the backend."""
    hold_seconds: float = Field(60, ge=0)
    """In `inline` mode, how long an invocation's span waits for its scores."""
    queue_seconds: float = Field(3600, gt=0)
    """How long the outbox keeps what the backend has not taken."""
    max_queue_mib: float = Field(1024, gt=0)
    """The size of each endpoint's queue. Past it the oldest is dropped, or for `inline` spans, senders get 503."""

    @field_validator("endpoint", "logs_endpoint")
    @classmethod
    def _is_an_address(cls, endpoint: str, info: ValidationInfo) -> str:
        bare = info.data.get("protocol") == "grpc" and "://" not in endpoint
        if not is_web_address(f"http://{endpoint}" if bare else endpoint):
            raise ValueError("expected an address such as http://tempo:4318, or tempo:4317 with `protocol: grpc`")
        return endpoint

    @model_validator(mode="after")
    def _inline_has_a_backend(self) -> Self:
        if self.mode == "inline" and self.endpoint is None:
            raise ValueError("`mode: inline` passes every span on, so it needs an `endpoint`")
        return self


class ScoreDestination(Section):
    url: str
    """The product's address."""
    ca_file: Path | None = None
    """Certificates to trust for it."""
    queue_seconds: float = Field(3600, gt=0)
    """How long scores wait for it."""
    max_queue_mib: float = Field(1024, gt=0)
    """Past this size, the oldest are dropped."""

    @field_validator("url")
    @classmethod
    def _is_an_address(cls, url: str) -> str:
        if not is_web_address(url := url.strip()) or "?" in url or "#" in url:
            raise ValueError("expected the product's own address, such as https://langfuse.example.com")
        return url


class Webhook(Section):
    ca_file: Path | None = None
    """Certificates to trust for it."""
    queue_seconds: float = Field(86_400, gt=0)
    """How long notifications wait for it."""


class Sinks(Section):
    langfuse: ScoreDestination | None = None
    """Send [scores to Langfuse](../guides/sinks.md)."""
    phoenix: ScoreDestination | None = None
    """Send scores to Phoenix."""
    webhook: Webhook | None = None
    """With `{}`, post notifications to `HARNEST_OTEL_WEBHOOK_URL`."""


class Price(Section):
    """US dollars."""

    input_per_million: float = Field(ge=0)
    """US dollars for a million input tokens."""
    output_per_million: float = Field(ge=0)
    """The same for output tokens, reasoning included."""
    cached_input_per_million: float | None = Field(None, ge=0)
    """For tokens read from the cache. Unset: the input price."""
    cache_write_per_million: float | None = Field(None, ge=0)
    """For tokens written to the cache. Unset: the input price."""


class Redaction(Section):
    kinds: tuple[RedactionKind, ...] = ("secret", "card", "bank", "national_id", "email", "phone")
    """Built-in patterns to mask."""
    patterns: dict[str, str] = {}
    """Your own regular expressions, by name."""

    @field_validator("patterns")
    @classmethod
    def _compile(cls, patterns: dict[str, str]) -> dict[str, str]:
        for name, pattern in patterns.items():
            if "\b" in pattern:
                raise ValueError(f"{name!r} holds a backspace: write \\b in single quotes, or as \\\\b in JSON")
            try:
                compiled = re.compile(pattern)
            except (re.error, OverflowError, RecursionError) as error:
                raise ValueError(f"{name!r} is not a valid regular expression: {error}") from None
            if compiled.fullmatch(""):
                raise ValueError(f"{name!r} matches empty text")
        return patterns


class Drift(Section):
    false_alarms_per_month: float = Field(0.1, gt=0)
    """The sensitivity, for each agent over all of its criteria."""


class Labels(Section):
    max_agents: int = Field(200, ge=1)
    """Combinations of service, environment and agent. Further ones are counted as `other`."""
    max_tools: int = Field(100, ge=1)
    """For each agent. All agents together get ten times `max_agents`."""
    max_models: int = Field(20, ge=1)
    """For each agent. All agents together get ten times `max_agents`."""
    max_dimension_values: int = Field(50, ge=1)
    """For each agent and dimension, in `harnest_segment_*`. All together get ten times `max_agents`."""
    idle_hours: float = Field(168, gt=0)
    """A label value unused for this long leaves `/metrics` and frees its place."""


class Console(Section):
    trace_url: str | None = None
    """A link to a trace in your backend, with `{trace_id}` and perhaps `{span_id}` in it."""

    @field_validator("trace_url")
    @classmethod
    def _is_a_link(cls, url: str) -> str:
        if not is_web_address(url) or "{trace_id}" not in url:
            raise ValueError("expected an http or https link with `{trace_id}` in it")
        return url


class CriteriaSources(Section):
    """Keys that the loader merges into `criteria`."""

    preset: tuple[Literal["customer_support", "rag", "api_agent", "safety", "agent"], ...] = ()
    """Ready-made criteria."""
    criteria_file: Path | None = None
    """A Harnest or ADK `test_config.json`, merged over the preset and under `criteria`."""


class AgentSettings(Section):
    """What an override can change."""

    owner: str = ""
    """A label for routing alerts."""
    criteria: dict[str, CriterionConfig] = {}
    """What to score."""
    eval_sets: tuple[Path, ...] = ()
    """ADK eval set files, or folders of them."""
    trajectory: Literal["business", "strict"] | None = None
    """If unset, an authored `matchType` stands, else `strict` in an ADK file and `business` elsewhere."""
    screens: bool = True
    """Run the free screens that `criteria` does not name. They stay out of the aggregate and of exit codes."""
    sampling: Sampling = Sampling()
    judge: Judge = Judge()
    drift: Drift = Drift()


class Override(Section):
    """After loading, `settings` is whole: the override's keys merged over the top level's."""

    match: Match
    settings: AgentSettings
    own_budget: bool = False
    """It states a budget, which then applies as well as the top level's."""


class Config(AgentSettings):
    """A loaded config. `criteria_file` and `preset` are already merged into `criteria`."""

    custom_metrics: dict[str, CustomMetric] = {}
    """[Your own metrics](../guides/own-metrics.md), by name."""
    dimensions: tuple[str, ...] = Field((), max_length=MAX_DIMENSIONS)
    """Attributes by which to filter and split traffic: of an invocation's spans, those above it, or its resource."""
    assembly: Assembly = Assembly()
    retention: Retention = Retention()
    forward: Forward = Forward()
    sinks: Sinks = Sinks()
    prices: dict[str, Price] = {}
    redaction: Redaction = Redaction()
    labels: Labels = Labels()
    console: Console = Console()
    overrides: tuple[Override, ...] = ()
    """Settings for some agents. The first that matches applies."""
    own_code: dict[Any, Any] = Field({}, exclude=True, repr=False)
    """The source of each custom metric as it was first built. Every process with this config then runs the same."""

    @field_validator("dimensions")
    @classmethod
    def _are_attributes(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            if name in (*BUILT_IN_DIMENSIONS, "tool"):
                raise ValueError(f"`{name}` is built in, so it needs no entry")
            if not name or len(name) > MAX_NAME_LENGTH or re.search(r"[\s,:=]", name):
                raise ValueError(
                    f"{name[:60]!r} is not one attribute's name; write a list, as in [tenant.id, app.intent]"
                )
        return tuple(dict.fromkeys(names))

    @property
    def outside_attributes(self) -> frozenset[str]:
        return frozenset(criterion.attribute for _, criterion in self._external() if criterion.attribute)

    @property
    def outside_names(self) -> frozenset[str]:
        """The names under which some criterion takes outside scores. An attribute's score is named by its key."""
        return self.outside_attributes.union(name for name, _ in self._external())

    def _external(self) -> list[tuple[str, CriterionConfig]]:
        layers = [self, *(override.settings for override in self.overrides)]
        named = (pair for settings in layers for pair in settings.criteria.items())
        return [(name, each) for name, each in named if fold_metric(each.metric or name) == "external"]

    @property
    def named_attributes(self) -> NamedAttributes:
        settings = [self, *(override.settings for override in self.overrides)]
        matches = [each.match for each in self.overrides] + [
            rule.match for each in settings for rule in each.sampling.rules
        ]
        keys = frozenset(self.dimensions).union(*(each.attributes for each in matches))
        return NamedAttributes(self.dimensions, keys, self.outside_attributes)
