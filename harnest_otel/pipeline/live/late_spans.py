"""Revises the invocations that late telemetry has changed: what was counted for them is withdrawn and done again."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from harnest_otel.model import Backend, Case, Category, Criterion, Invocation, ModelCall, Need, Outcome, Reason, Result
from harnest_otel.model.names import tidy
from harnest_otel.pipeline.live.read_traces import EndedRun, TraceGroup
from harnest_otel.store.database import Transaction
from harnest_otel.store.queues import jobs
from harnest_otel.store.records import results, revisions
from harnest_otel.store.records.invocations import StoredInvocation

_SAMPLED = (Reason.BUDGET, Reason.EXPIRED)
"""A job can end in these skips. Others are given before sampling."""


@dataclass(slots=True)
class Earlier:
    """What was stored for an invocation before late telemetry changed it."""

    stored: StoredInvocation
    results: list[Result]
    waiting: dict[str, float] = field(default_factory=dict)
    """The probability of each job that had not ended, by its criterion's name."""


def find_stored(transaction: Transaction, ended: EndedRun, group: TraceGroup) -> list[StoredInvocation]:
    """Returns the stored invocations that the run replaces. The one that keeps its row comes first.

    There are several when runs that looked like turns of their own turn out to have been inside another.
    """
    run = ended.run
    found = [
        each for trace_id, ids in ended.counted.items() for each in revisions.headed_by(transaction, trace_id, ids)
    ]
    part = run.invocation
    at_hand = {span.span_id for loaded in group.traces.values() for span in loaded.spans} if found else set()
    if ended.counted and not found and not run.lone:
        # The copy that was loaded is from before the rest of its invocation came, and that rest has been erased.
        ended.lost_its_parent |= group.has_erased_parent(run)
    if ended.lost_its_parent and not found:
        found = revisions.running_at(transaction, part.trace_id, tidy(part.service), part.start_ns / 1e9)
    stored_calls = (call for each in found for call in each.case.invocation.model_calls)
    if found and (not ended.counted or any(call.span_id not in at_hand for call in stored_calls)):
        # Some of its spans are gone, so what they said is known only from the stored invocation.
        found = [max(found, key=lambda each: len(each.case.invocation.model_calls))]
        run.invocation, ended.masked = _with_calls(found[0].case.invocation, part), True
    if ended.counted and not found and run.lone:
        joined = revisions.joined_to(transaction, part.trace_id)
        ended.is_duplicate |= any(_still_belongs(part, each.case.invocation) for each in joined)
    if ended.may_repeat_erased_call:
        earlier = revisions.running_at(transaction, part.trace_id, tidy(part.service), part.end_ns / 1e9)
        ended.is_duplicate |= any(
            all(_is_counted_in(each.case.invocation, call) for call in part.model_calls) for each in earlier
        )
    return sorted(found, key=lambda each: each.case.invocation.span_id != run.invocation.span_id)


def _still_belongs(part: Invocation, stored: Invocation) -> bool:
    """Whether it is a later call of a loop whose first could not be loaded, or a second record of a call.

    Otherwise late content has shown it to be a turn of its own.
    """
    return not part.complete or any(part.span_id in call.duplicate_span_ids for call in stored.model_calls)


def _with_calls(stored: Invocation, late: Invocation) -> Invocation:
    """Adds the calls of a part that came after the other spans were erased."""
    known = {each for call in stored.model_calls for each in _ids_of(call) if each}
    unknown = (call for call in late.model_calls if known.isdisjoint(_ids_of(call)))
    model_calls = [*stored.model_calls, *(call for call in unknown if not _is_counted_in(stored, call))]
    tool_calls, known_tools = list(stored.tool_calls), {call.span_id for call in stored.tool_calls}
    for call in (call for call in late.tool_calls if call.span_id and call.span_id not in known_tools):
        # A call may be known from the model's request for it, before it has a span of its own.
        asked = (index for index, each in enumerate(tool_calls) if not each.span_id and each.name == call.name)
        index = next(asked, len(tool_calls))
        tool_calls[index : index + 1] = [replace(call, agent=stored.agent)]
    return replace(
        stored,
        model_calls=sorted(model_calls, key=lambda call: call.start_ns),
        tool_calls=tool_calls,
        context=list(dict.fromkeys([*stored.context, *late.context])),
        user_id=stored.user_id or late.user_id,
    )


def _ids_of(call: ModelCall) -> tuple[str | None, ...]:
    return call.response_id, call.span_id, *call.duplicate_span_ids


def _is_counted_in(stored: Invocation, late: ModelCall) -> bool:
    """Whether a stored call is another record of this one."""
    for call in stored.model_calls:
        inside = call.start_ns <= late.start_ns and late.end_ns <= call.end_ns
        around = late.start_ns <= call.start_ns and call.end_ns <= late.end_ns
        same_usage = (call.input_tokens, call.output_tokens) == (late.input_tokens, late.output_tokens)
        if (inside or around) and same_usage:
            return True
    return False


def take_earlier(transaction: Transaction, replaced: Sequence[StoredInvocation]) -> list[Earlier]:
    """Cancels their jobs, so that no result of the old text can follow. Leaves out those that were purged."""
    ids = revisions.still_stored(transaction, [each.id for each in replaced])
    found, cancelled = results.load_live(transaction, ids), jobs.cancel(transaction, ids)
    return [Earlier(each, found[each.id], cancelled.get(each.id, {})) for each in replaced if each.id in ids]


def text_changed(before: Case, after: Case) -> bool:
    """Whether a judge would now read something else."""
    return before.golden != after.golden or _what_judges_read(before.invocation) != _what_judges_read(after.invocation)


def _what_judges_read(invocation: Invocation) -> object:
    return (
        (invocation.status, invocation.error, invocation.truncated),
        (invocation.user_text, invocation.intermediate_responses, invocation.final_response),
        (invocation.earlier_turns, invocation.rewritten_prompts, invocation.context, invocation.agents),
        [(call.name, call.args, call.result, call.error) for call in invocation.tool_calls],
    )


def standing_result(criterion: Criterion, earlier: Earlier, *, same_text: bool, masked: bool) -> Result | None:
    """Returns the criterion's earlier result if it still holds, so that it is neither paid for again nor lost."""
    own = (each for each in earlier.results if (each.metric, each.version) == (criterion.name, criterion.version))
    if (result := next(own, None)) is None or result.score is None:
        return None
    if criterion.info.paid:
        return result if same_text else None
    # The leak that it found may be the very text that has been masked since.
    info = criterion.info
    may_find_leaks = info.category is Category.SAFETY or (info.backend is Backend.LOCAL and Need.RESPONSE in info.needs)
    return result if masked and may_find_leaks and result.outcome is Outcome.FAILED else None


def earlier_chance(criterion: Criterion, earlier: Earlier) -> float | None:
    """Returns the probability with which the criterion was sampled, if it was. Its draw is the same each time."""
    for result in earlier.results:
        if result.metric == criterion.name and (result.outcome is not Outcome.SKIPPED or result.reason in _SAMPLED):
            return result.probability
    return earlier.waiting.get(criterion.name)
