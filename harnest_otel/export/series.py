"""Every series that comes from the store: its name, meaning and labels, and where its numbers are."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from harnest_otel.model.tally import CALL_BOUNDS, INVOCATION_BOUNDS, LATENESS_BOUNDS, Family, SegmentSums, Sums, Usage

AGENT_LABELS = ("service_name", "environment", "agent")


@dataclass(slots=True, frozen=True)
class Total:
    name: str
    meaning: str
    family: Family
    labels: tuple[str, ...]
    value: int | Literal["count", "histogram"] = 0
    """A position among the family's values, its histogram's count, or the whole histogram."""
    bounds: Sequence[float] = ()
    of_agent: bool = True


@dataclass(slots=True, frozen=True)
class Level:
    """A gauge."""

    name: str
    meaning: str
    labels: tuple[str, ...]
    of_agent: bool = True


_MODEL, _METRIC, _TOOL = ("model",), ("metric",), ("tool", "status")
_SEGMENT = ("dimension", "value")

TOTALS = (
    Total("harnest_invocations_total", "Invocations.", Family.INVOCATION, ("status",), "count"),
    Total(
        "harnest_invocation_duration_seconds",
        "The duration of invocations.",
        Family.INVOCATION,
        ("status",),
        "histogram",
        INVOCATION_BOUNDS,
    ),
    Total("harnest_tool_calls_total", "Tool calls.", Family.TOOL, _TOOL),
    Total(
        "harnest_tool_duration_seconds",
        "The duration of tool calls, where recorded.",
        Family.TOOL_DURATION,
        _TOOL,
        "histogram",
        CALL_BOUNDS,
    ),
    Total(
        "harnest_model_duration_seconds",
        "The duration of model calls.",
        Family.MODEL_DURATION,
        _MODEL,
        "histogram",
        CALL_BOUNDS,
    ),
    Total("harnest_input_tokens_total", "Input tokens, cached ones included.", Family.USAGE, _MODEL, Usage.INPUT),
    Total("harnest_output_tokens_total", "Output tokens, reasoning included.", Family.USAGE, _MODEL, Usage.OUTPUT),
    Total("harnest_cached_input_tokens_total", "Input tokens read from a cache.", Family.USAGE, _MODEL, Usage.CACHED),
    Total("harnest_reasoning_tokens_total", "Reasoning tokens.", Family.USAGE, _MODEL, Usage.REASONING),
    Total("harnest_cost_usd_total", "The cost of the model calls that have a price.", Family.USAGE, _MODEL, Usage.COST),
    Total(
        "harnest_unpriced_calls_total",
        "Model calls with no known price or usage.",
        Family.USAGE,
        _MODEL,
        Usage.UNPRICED,
    ),
    Total(
        "harnest_evaluations_total",
        "Outcomes: one for each invocation and criterion.",
        Family.EVALUATION,
        ("metric", "outcome", "reason"),
    ),
    Total(
        "harnest_score",
        "Scores in the sample, unweighted, in tenths of the metric's range.",
        Family.SCORE,
        _METRIC,
        "histogram",
    ),
    Total(
        "harnest_estimated_evaluated_total",
        "Scored results, each weighted by 1 / its probability.",
        Family.ESTIMATE,
        _METRIC,
        Sums.W,
    ),
    Total(
        "harnest_estimated_failed_total",
        "Failed results, each weighted by 1 / its probability.",
        Family.ESTIMATE,
        _METRIC,
        Sums.W_FAILED,
    ),
    Total(
        "harnest_estimated_score_total",
        "The sum of scores, each weighted by 1 / its probability.",
        Family.ESTIMATE,
        _METRIC,
        Sums.W_SCORE,
    ),
    Total(
        "harnest_estimated_squared_weights_total",
        "The sum of squared weights, for intervals.",
        Family.ESTIMATE,
        _METRIC,
        Sums.WW,
    ),
    Total(
        "harnest_segment_invocations_total",
        "Invocations, once for each dimension that they have.",
        Family.SEGMENT,
        (*_SEGMENT, "status"),
    ),
    Total(
        "harnest_segment_cost_usd_total",
        "The cost of the model calls that have a price, by segment.",
        Family.SEGMENT_COST,
        _SEGMENT,
    ),
    Total(
        "harnest_segment_estimated_evaluated_total",
        "Weighted scored results, by segment.",
        Family.SEGMENT_ESTIMATE,
        (*_SEGMENT, "metric"),
        SegmentSums.W,
    ),
    Total(
        "harnest_segment_estimated_failed_total",
        "Weighted failed results, by segment.",
        Family.SEGMENT_ESTIMATE,
        (*_SEGMENT, "metric"),
        SegmentSums.W_FAILED,
    ),
    Total(
        "harnest_segment_estimated_score_total",
        "The weighted sum of scores, by segment.",
        Family.SEGMENT_ESTIMATE,
        (*_SEGMENT, "metric"),
        SegmentSums.W_SCORE,
    ),
    Total("harnest_instrumentation_gaps_total", "Invocations whose telemetry lacks something.", Family.GAP, ("lacks",)),
    Total(
        "harnest_judge_calls_total",
        "Attempts at a paid service: ok, filtered, rejected, model_not_found, quota_spent, timeout or error.",
        Family.JUDGE_CALL,
        ("model", "status"),
    ),
    Total(
        "harnest_judge_duration_seconds",
        "The duration of judge calls.",
        Family.JUDGE_DURATION,
        _MODEL,
        "histogram",
        CALL_BOUNDS,
    ),
    Total("harnest_judge_input_tokens_total", "The judge's input tokens.", Family.JUDGE_USAGE, _MODEL, Usage.INPUT),
    Total("harnest_judge_output_tokens_total", "The judge's output tokens.", Family.JUDGE_USAGE, _MODEL, Usage.OUTPUT),
    Total(
        "harnest_judge_cost_usd_total",
        "The cost of the judge calls that have a price.",
        Family.JUDGE_USAGE,
        _MODEL,
        Usage.COST,
    ),
    Total(
        "harnest_judge_unpriced_calls_total",
        "Judge calls with no known price or usage.",
        Family.JUDGE_USAGE,
        _MODEL,
        Usage.UNPRICED,
    ),
    Total(
        "harnest_span_lateness_seconds",
        "Spans that came after their invocation was counted, by how long.",
        Family.LATENESS,
        (),
        "histogram",
        LATENESS_BOUNDS,
        of_agent=False,
    ),
    Total(
        "harnest_traces_set_aside_total",
        "Traces given up on because they broke a worker.",
        Family.SET_ASIDE,
        (),
        of_agent=False,
    ),
    Total(
        "harnest_unknown_spans_total",
        "Spans that look like GenAI but are in no known dialect.",
        Family.UNKNOWN,
        ("service_name", "scope"),
        of_agent=False,
    ),
    Total(
        "harnest_forwarded_items_total",
        "Spans, log records, scores or notifications that left the outbox: delivered, rejected, expired or dropped.",
        Family.FORWARDED,
        ("signal", "outcome"),
        of_agent=False,
    ),
    Total(
        "harnest_outside_scores_total",
        "Outside scores: recorded, replaced, expired, unknown_name or unreadable.",
        Family.OUTSIDE,
        ("outcome",),
        of_agent=False,
    ),
    Total(
        "harnest_label_overflow_total",
        "Times that an agent, tool, model, scope or dimension's value was counted as `other`.",
        Family.OVERFLOW,
        ("label",),
        of_agent=False,
    ),
)

CRITERION_INFO = Level(
    "harnest_criterion_info",
    "The criteria that apply to each agent.",
    ("metric", "category", "backend", "version", "owner"),
)
CRITICAL_FAILURES = Level(
    "harnest_critical_failures",
    "Failures of a critical criterion in the last hour whose invocations nobody has labelled.",
    ("metric", "owner"),
)
DRIFT_ALARM = Level("harnest_drift_alarm", "1 while the drift detector is in alarm.", _METRIC)
DRIFT_GROUP = Level(
    "harnest_drift_group",
    "1 for each open group of related incidents. Its labels change only when a warning becomes critical.",
    ("group", "severity", "topic", "metric", "category", "backend", "owner"),
)
DRIFT_GROUP_CAUSE = Level(
    "harnest_drift_group_cause", "What explains an open group, if anything does.", ("group", "dimension", "value")
)
DRIFT_EVIDENCE = Level(
    "harnest_drift_evidence", "The evidence of drift, from 0 to 1, where the alarm is raised.", _METRIC
)
DRIFT_WARMING_UP = Level("harnest_drift_warming_up", "1 while only gross changes can be caught.", _METRIC)
DRIFT_WARM_UP_LEFT = Level(
    "harnest_drift_warm_up_remaining_seconds", "The time left to warm up, at the pace so far.", _METRIC
)
BACKLOG = Level(
    "harnest_backlog_items",
    "What is waiting in the queues: traces, jobs, outbox and each sink's.",
    ("queue",),
    of_agent=False,
)
WAITING = Level(
    "harnest_waiting_traces",
    "Traces in which an agent waits for a tool or a person, or died as it did.",
    (),
    of_agent=False,
)
BACKLOG_AGE = Level(
    "harnest_backlog_age_seconds", "How long the oldest in each queue has waited.", ("queue",), of_agent=False
)
BUDGET_USED = Level(
    "harnest_budget_used_ratio",
    "The share of a budget that is spent or reserved in this UTC day or hour.",
    ("budget", "unit"),
    of_agent=False,
)

LEVELS = (
    CRITERION_INFO,
    CRITICAL_FAILURES,
    DRIFT_ALARM,
    DRIFT_GROUP,
    DRIFT_GROUP_CAUSE,
    DRIFT_EVIDENCE,
    DRIFT_WARMING_UP,
    DRIFT_WARM_UP_LEFT,
    BACKLOG,
    BACKLOG_AGE,
    WAITING,
    BUDGET_USED,
)
