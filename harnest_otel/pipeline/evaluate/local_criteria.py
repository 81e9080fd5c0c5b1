"""Lets a criterion that runs locally judge what the agent really said, without ever quoting what is masked."""

from dataclasses import replace

from harnest_otel.metrics.protocol import Bound, Gate
from harnest_otel.metrics.running import run
from harnest_otel.model import Case, Category, Criterion, Evaluation, Invocation, Need, Outcome, Reason, Score, Skip
from harnest_otel.redact import holds_placeholder

UNMASKED_TEXT_GONE = Skip(Reason.EXPIRED, "It reads text that was masked, and the original is no longer kept.")
_DECIDED_BY_MASKED_TEXT = "This follows from text that is masked here."


async def run_on_what_was_said(bound: Bound, case: Case, unmasked: Case | None, gate: Gate) -> Evaluation:
    """`unmasked` is the case as far as its originals are known. No verdict is given that masking may have changed.

    A metric may quote any part of a value, which no later masking would recognise. So the outcome comes from the
    unmasked case, and the words from the masked one, provided that the outcome is the same there.
    """
    criterion = bound.criterion
    if unmasked is None or not criterion.reads_unmasked or unmasked == case:
        unmasked = case
    partly_masked = _reads_masked_text(criterion, unmasked)
    if partly_masked and _compares_with_golden(criterion):
        return await run(bound, case, gate)
    real = await run(bound, unmasked, gate)
    if partly_masked and not _found_what_is_forbidden(criterion, real):
        return UNMASKED_TEXT_GONE
    if unmasked is case or (outcome := _without_words(real)) == real:
        return real
    shown = await run(bound, case, gate)
    return shown if _without_words(shown) == outcome else replace(outcome, explanation=_DECIDED_BY_MASKED_TEXT)


def needs_originals(criterion: Criterion, case: Case) -> bool:
    """Whether masking may change what the criterion makes of a case."""
    return _reads_masked_text(criterion, case) and not _compares_with_golden(criterion)


def _reads_masked_text(criterion: Criterion, case: Case) -> bool:
    return criterion.reads_unmasked and holds_placeholder([_read_by(criterion, turn.invocation) for turn in case.turns])


def _read_by(criterion: Criterion, turn: Invocation) -> object:
    """The user's own metric may read more than it says that it needs."""
    said, sent = [turn.final_response, turn.intermediate_responses], [call.args for call in turn.tool_calls]
    if criterion.info.source == "own":
        return [turn.user_text, said, turn.tool_calls, turn.context]
    needs = criterion.info.needs
    return [Need.RESPONSE in needs and said, Need.TOOL_ARGUMENTS in needs and sent]


def _compares_with_golden(criterion: Criterion) -> bool:
    """A golden is masked with the same placeholders as the turn, so the two can still be compared."""
    info = criterion.info
    return info.source != "own" and (Need.GOLDEN_RESPONSE in info.needs or Need.GOLDEN_TOOL_CALLS in info.needs)


def _found_what_is_forbidden(criterion: Criterion, evaluation: Evaluation) -> bool:
    """The originals could only add to such a finding. So an answer cannot escape by imitating a placeholder."""
    forbids = criterion.info.negated or criterion.info.category is Category.SAFETY
    return forbids and criterion.conclude(evaluation).outcome is Outcome.FAILED


def _without_words(evaluation: Evaluation) -> Evaluation:
    return Score(evaluation.value) if isinstance(evaluation, Score) else replace(evaluation, explanation=None)
