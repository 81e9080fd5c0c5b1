"""Lets a criterion that runs locally judge what the agent really said, without ever quoting what is masked."""

from dataclasses import replace

from harnest_otel.metrics.protocol import Bound, Gate
from harnest_otel.metrics.running import run
from harnest_otel.model import Case, Category, Criterion, Evaluation, Invocation, Reason, Score, Skip
from harnest_otel.pipeline.plan.profiles import Profile
from harnest_otel.redact.placeholders import PLACEHOLDER

UNMASKED_TEXT_GONE = Skip(Reason.EXPIRED, "It reads text that was masked, and the original is no longer kept.")
_DECIDED_BY_MASKED_TEXT = "This follows from text that is masked here."


async def run_on_what_was_said(bound: Bound, case: Case, unmasked: Case | None, gate: Gate) -> Evaluation:
    """`unmasked` is None when nothing in the case was masked.

    A metric may quote any part of a value, which no later masking would recognise. So the outcome comes from the
    unmasked case, and the words from the masked one, provided that the outcome is the same there.
    """
    if unmasked is None or not bound.criterion.reads_unmasked:
        return await run(bound, case, gate)
    real = await run(bound, unmasked, gate)
    if (outcome := _without_words(real)) == real:
        return real
    shown = await run(bound, case, gate)
    return shown if _without_words(shown) == outcome else replace(outcome, explanation=_DECIDED_BY_MASKED_TEXT)


def may_miss_masked_text(criterion: Criterion, profile: Profile, stored: Invocation) -> bool:
    """Whether a criterion that looks for what must not be said could pass a stored answer only because it is masked."""
    if not criterion.reads_unmasked or not PLACEHOLDER.search(stored.final_response or ""):
        return False
    settings = profile.settings.criteria.get(criterion.name)
    return criterion.info.category is Category.SAFETY or bool(settings and settings.options.get("negate"))


def _without_words(evaluation: Evaluation) -> Evaluation:
    return Score(evaluation.value) if isinstance(evaluation, Score) else replace(evaluation, explanation=None)
