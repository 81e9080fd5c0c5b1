"""Where `calibrate` gets its scores: from trace files, from the store, or by scoring what people labelled."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice

from harnest_otel.analysis.baselines import Configured, gather, is_calibrated
from harnest_otel.analysis.calibration import Baseline
from harnest_otel.analysis.given_labels import GivenLabels
from harnest_otel.cli.records import FileRecords, StoredRecords
from harnest_otel.model import Criterion, Invocation, UserError
from harnest_otel.model.record import Record
from harnest_otel.pipeline.plan.overrides import profile_of
from harnest_otel.pipeline.plan.profiles import plan_without_calls
from harnest_otel.pipeline.stored.criteria import criteria_of_agents
from harnest_otel.pipeline.stored.trial import Trial
from harnest_otel.store.records.reader import WHOLE, as_stored, read_records
from harnest_otel.store.records.search import search_for

_TRACES_AT_ONCE = 500


def from_files(source: FileRecords, labels: GivenLabels | None) -> list[Baseline]:
    config = source.config
    if not config.criteria and not any(override.settings.criteria for override in config.overrides):
        raise UserError("there are no criteria to calibrate: name a config that has some, with --config")

    def criteria_of(record: Record) -> list[Configured]:
        return source.plan.profile_named(record.override).configured()

    if labels is None:
        return gather(source.read(), criteria_of)
    records = (_labelled(each, criteria_of(each), labels) for each in source.read(only=partial(_has_label, labels)))
    return gather(records, criteria_of, labelled=True)


def from_store(source: StoredRecords, by_config: bool, marks: bool, labels: GivenLabels | None) -> list[Baseline]:
    """Takes the scores on the scale that each agent's criterion has in the config or, with none, in the service."""
    built = plan_without_calls(source.config) if by_config else None
    with source.database.read() as transaction:
        criteria = criteria_of_agents(transaction, built[0] if built else None, source.selection)
    listed = [each for own in criteria.values() for each in own]

    def criteria_of(record: Record) -> list[Configured]:
        stored = as_stored(record)
        return profile_of(stored, built[0]).configured() if built and stored else criteria.get(record.agent_id, [])

    if not marks and labels is None:
        return gather(source.read(), criteria_of, listed)
    records = source.read(text=True, labelled=True) if marks else iter(())
    if labels:
        named = (each if marks else replace(each, labels={}, notes={}) for each in _named(source, labels))
        others = (each for each in records if each.trace_id not in labels.by_trace)
        records = chain(others, (_labelled(each, criteria_of(each), labels) for each in named))
    if built:
        wanted = ((each, [criterion for criterion, _ in criteria_of(each)]) for each in records)
        records = Trial(source.database, *built).completed(wanted)
    return gather(records, criteria_of, listed, labelled=True)


def _named(source: StoredRecords, labels: GivenLabels) -> Iterator[Record]:
    with source.database.read() as transaction:
        search = search_for(transaction, source.selection)
    unread = iter(labels.by_trace)
    while trace_ids := set(islice(unread, _TRACES_AT_ONCE)):
        found = read_records(source.database, replace(search, trace_ids=trace_ids), WHOLE)
        yield from (each for each in found if each.trace_id in trace_ids)


def _labelled(record: Record, criteria: list[Configured], labels: GivenLabels) -> Record:
    labels.apply(record, [criterion.name for criterion, _ in criteria if is_calibrated(criterion)])
    return record


def _has_label(labels: GivenLabels, invocation: Invocation, criterion: Criterion) -> bool:
    return labels.find(invocation.trace_id, invocation.span_id, criterion.name) is not None
