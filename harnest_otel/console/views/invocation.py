"""One invocation: what was said, what was done, and how it was scored."""

from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import quote

from harnest_otel.config import Config
from harnest_otel.console.views.basics import Directory, Missing
from harnest_otel.console.views.invocations import InvocationSummary, summarise
from harnest_otel.console.views.scores import NO_INVOCATION, ResultReport, shown
from harnest_otel.model import RESERVED_NAMES, Case, Invocation
from harnest_otel.store.database import Transaction
from harnest_otel.store.queues import jobs
from harnest_otel.store.records import agents, conversations, reader


@dataclass(slots=True, kw_only=True)
class TimelineCall:
    """A model or tool call. `offset_seconds` is from the invocation's start. A model's `output` is what it said.

    A tool call's `step` is the number by which verdicts point to it. It has also `failed` if its result is an error.
    """

    kind: Literal["model", "tool"]
    name: str | None
    agent: str | None
    span_id: str | None
    offset_seconds: float | None
    duration_seconds: float | None
    error: str | None
    failed: bool
    step: int | None = None
    input: Any = None
    output: Any = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None


@dataclass(slots=True, kw_only=True)
class Content:
    """Redacted. Null is "not recorded". `history` is what the model was shown of earlier turns."""

    user_text: str | None
    intermediate_responses: list[str]
    final_response: str | None
    expected_response: str | None
    error: str | None
    truncated: bool
    doubts: list[str]
    instructions: str | None
    history: list[str]
    context: list[str]
    calls: list[TimelineCall]


@dataclass(slots=True, kw_only=True)
class InvocationReport:
    """`content` is null once it has expired. Criteria in `unscored` left it out of their sample, or came later."""

    invocation: InvocationSummary
    content: Content | None
    results: list[ResultReport]
    waiting: list[str]
    unscored: list[str]
    turn: int | None
    previous_turn: InvocationSummary | None
    next_turn: InvocationSummary | None
    trace_url: str | None


def invocation_report(transaction: Transaction, config: Config, trace_id: str, span_id: str) -> InvocationReport:
    row = reader.find(transaction, trace_id, span_id, reader.WHOLE)
    if row is None:
        raise Missing(NO_INVOCATION)
    directory, (before, after) = Directory(transaction), conversations.neighbours(transaction, row)
    turns = reader.by_id(transaction, [each for each in (before, after) if each], reader.PREVIEW)
    listed = {row_id: summarise(turn, directory) for row_id, turn in turns.items()}
    results = shown(row)
    waiting = sorted(each.name for each in jobs.outstanding(transaction, [row.id])[row.id])
    applying = {each.criterion.name for each in agents.list_criteria(transaction) if each.agent_id == row.agent_id}
    return InvocationReport(
        invocation=summarise(row, directory),
        content=_content(row.case) if row.case else None,
        results=results,
        waiting=waiting,
        unscored=sorted(applying.difference(RESERVED_NAMES, waiting, (each.metric for each in results))),
        turn=conversations.turn_number(transaction, row),
        previous_turn=listed.get(before) if before else None,
        next_turn=listed.get(after) if after else None,
        trace_url=trace_url(config, trace_id, span_id),
    )


def trace_url(config: Config, trace_id: str, span_id: str) -> str | None:
    # Not `format`: links into Grafana hold JSON, with braces of its own.
    template = config.console.trace_url
    return template and template.replace("{trace_id}", quote(trace_id)).replace("{span_id}", quote(span_id))


def _content(case: Case) -> Content:
    invocation = case.invocation
    return Content(
        user_text=invocation.user_text,
        intermediate_responses=invocation.intermediate_responses,
        final_response=invocation.final_response,
        expected_response=case.golden.response if case.golden else None,
        error=invocation.error,
        truncated=invocation.truncated,
        doubts=invocation.doubts,
        instructions=invocation.agents[0].instructions if invocation.agents else None,
        history=invocation.history,
        context=invocation.context,
        calls=_calls(invocation),
    )


def _calls(invocation: Invocation) -> list[TimelineCall]:
    """Orders them by start. A tool call that has no span of its own follows the model call that asked for it."""

    def between(start_ns: int | None, end_ns: int | None) -> float | None:
        return max(0, end_ns - start_ns) / 1e9 if start_ns and end_ns else None

    calls = [
        TimelineCall(
            kind="model",
            name=call.model,
            agent=call.agent,
            span_id=call.span_id,
            offset_seconds=between(invocation.start_ns, call.start_ns),
            duration_seconds=between(call.start_ns, call.end_ns),
            error=call.error,
            failed=call.error is not None,
            output=call.text,
            input_tokens=call.input_tokens,
            output_tokens=call.output_tokens,
            cost_usd=call.cost_usd,
        )
        for call in invocation.model_calls
    ]
    calls += [
        TimelineCall(
            kind="tool",
            name=call.name,
            agent=call.agent,
            span_id=call.span_id,
            offset_seconds=between(invocation.start_ns, call.start_ns),
            duration_seconds=between(call.start_ns, call.end_ns),
            error=call.error,
            failed=call.failed,
            step=step,
            input=call.args,
            output=call.result,
        )
        for step, call in enumerate(invocation.tool_calls, 1)
    ]
    starts = [call.start_ns for call in invocation.model_calls]
    # Where it is not known which model call asked, it was at any rate before the last, which answered.
    before_answer = max(starts, default=0) - 1
    starts += [call.start_ns or call.asked_ns or before_answer for call in invocation.tool_calls]
    return [call for _, call in sorted(zip(starts, calls, strict=True), key=lambda pair: pair[0])]
