"""Spans and log records that belong to no run yet, such as a log record that came before its span.

They are kept as they came for a while, like a closed run's, and from then on masked.
"""

from collections.abc import Collection

from harnest_otel.pipeline.live.load_traces import LoadedTrace, is_spanless
from harnest_otel.pipeline.live.mask_spans import masked
from harnest_otel.redact import Redactor
from harnest_otel.store.queues.kept_spans import SpanSet

_MAX_SPANS, _MAX_OLD_LOGS = 64, 256
"""Every later reading of the trace reads them again."""


def has_early_logs(loaded: LoadedTrace) -> bool:
    """Whether a log record has come before its span."""
    present = {span.span_id for span in loaded.spans} if loaded.logs else set()
    return any(log.span_id not in present and not is_spanless(log) for log in loaded.logs)


def has_orphans(loaded: LoadedTrace) -> bool:
    """Whether a span has come before a parent in its own process."""
    parents = {span.parent_id for span in loaded.spans if span.parent_id and not span.remote_parent}
    return not parents.issubset([span.span_id for span in loaded.spans])


def first_unmasked(items: SpanSet) -> float | None:
    """Returns when the oldest of the items that are kept as they came arrived."""
    arrivals = (items.arrivals[span_id] for span_id in items.span_ids())
    return min((at for at in arrivals if at > items.masked_through), default=None)


def still_open(items: SpanSet, needed: Collection[str], mask_through: float, redactor: Redactor) -> SpanSet:
    """Returns what to keep of the items of no closed run. The spans that an open run has are `needed`."""
    arrivals, done = items.arrivals, items.masked_through
    unplaced = [span for span in items.spans if span.span_id not in needed][-_MAX_SPANS:]
    old_logs = [log for log in items.logs if log.span_id not in needed and arrivals[log.span_id] <= mask_through]
    due = SpanSet(
        [span for span in unplaced if done < arrivals[span.span_id] <= mask_through],
        [log for log in old_logs[-_MAX_OLD_LOGS:] if done < arrivals[log.span_id]],
    )
    hidden = masked(due, redactor) if due.spans or due.logs else due
    kept = SpanSet(masked_through=max(done, mask_through))
    kept.spans = [span for span in items.spans if span.span_id in needed] + hidden.spans
    kept.spans += [span for span in unplaced if not done < arrivals[span.span_id] <= mask_through]
    kept.logs = [log for log in old_logs[-_MAX_OLD_LOGS:] if arrivals[log.span_id] <= done] + hidden.logs
    kept.logs += [log for log in items.logs if log.span_id in needed or arrivals[log.span_id] > mask_through]
    kept.arrivals = {span_id: arrivals[span_id] for span_id in kept.span_ids()}
    return kept
