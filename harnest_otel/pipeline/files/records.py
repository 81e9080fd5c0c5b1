"""The reader of records from trace files, which scores them as `score` does."""

from collections.abc import Iterator
from contextlib import closing

from harnest_otel.model import Invocation
from harnest_otel.model.record import Record, Selection
from harnest_otel.pipeline.evaluate.scorer import Scorer
from harnest_otel.pipeline.files.read import Invocations
from harnest_otel.pipeline.files.score import score_files
from harnest_otel.pipeline.files.spool import load
from harnest_otel.pipeline.files.workers import Progress, no_progress
from harnest_otel.pipeline.plan.overrides import override_name
from harnest_otel.sampling import upstream_probability


def score_records(
    invocations: Invocations, scorer: Scorer, selection: Selection, progress: Progress = no_progress
) -> Iterator[Record]:
    """Yields them by start time. What the selection leaves out is dropped from `invocations` before it is scored."""
    if selection != Selection():
        invocations.index = [entry for entry in invocations.index if _is_selected(selection, load(entry.place))]
    with closing(score_files(invocations, scorer, progress)) as scored:
        for each in scored:
            invocation = each.invocation
            record = Record.of(each.case, invocation.end_ns / 1e9, upstream_probability(invocation.trace_state))
            record.results = sorted(each.results, key=lambda result: result.metric)
            record.override = override_name(scorer.plan.profile(invocation))
            yield record


def _is_selected(selection: Selection, invocation: Invocation) -> bool:
    named = selection.has_agent(invocation.service, invocation.environment or "", invocation.agent)
    return named and selection.has_time(invocation.end_ns / 1e9)
