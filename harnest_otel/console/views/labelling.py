"""The queue of results to label, and the figures that its labels give."""

from collections.abc import Collection
from dataclasses import dataclass

from harnest_otel.analysis.labelling import LabellableResult, Stratum, accuracy, next_to_label, stratum_of
from harnest_otel.config import Config
from harnest_otel.console.views.basics import Conflict, Missing
from harnest_otel.console.views.invocation import InvocationReport, invocation_report
from harnest_otel.console.views.scores import NO_INVOCATION
from harnest_otel.model import Criterion
from harnest_otel.sampling import Estimate
from harnest_otel.sampling.bearing import bearing_on
from harnest_otel.store.database import Transaction
from harnest_otel.store.records import agents, labels, reader, verdicts
from harnest_otel.store.records.verdicts import Judged, LabelledVerdict

_DAY = 86400


@dataclass(slots=True, kw_only=True)
class CorrectedFigures:
    """Estimates for all the traffic that a criterion scores, from the `labels` that were given in the queue.

    Precision and recall are of finding the bad invocations. Each is null until there are labels enough.
    """

    labels: int
    precision: Estimate | None = None
    recall: Estimate | None = None
    true_failure_rate: Estimate | None = None
    judged_failure_rate: float | None = None


@dataclass(slots=True, kw_only=True)
class QueuedResult:
    id: int
    report: InvocationReport


def can_be_labelled(criterion: Criterion) -> bool:
    return criterion.threshold is not None and criterion.info.source != "external"


class LabellingQueue:
    """The queue of one version of a criterion, over all the agents that have it."""

    def __init__(self, transaction: Transaction, config: Config, metric: str, version: str = "") -> None:
        listed = [each for each in agents.list_criteria(transaction) if each.criterion.name == metric]
        named = (each.criterion for each in listed if version in ("", each.criterion.version))
        if (criterion := next(filter(can_be_labelled, named), None)) is None:
            raise Missing("No criterion in force has that name and version, and a threshold.")
        self.criterion, self._transaction, self._config = criterion, transaction, config
        self._agent_ids = {each.agent_id for each in listed if each.criterion.version == criterion.version}
        bearing = bearing_on(criterion)
        self._judged = Judged(metric, criterion.version, sorted(bearing.flagging | bearing.ranking))

    def figures(self) -> CorrectedFigures:
        if not (drawn := self._drawn()) or not (recent := self._recent()):
            return CorrectedFigures(labels=len(drawn))
        found = accuracy(recent, drawn)
        failed = sum(each.weight for each in recent if each.stratum.failed)
        return CorrectedFigures(
            labels=len(drawn),
            precision=Estimate(*found.precision) if found.precision else None,
            recall=Estimate(*found.recall) if found.recall else None,
            true_failure_rate=Estimate(*found.failure_rate) if found.failure_rate else None,
            judged_failure_rate=failed / sum(each.weight for each in recent),
        )

    def next(self, skipped: Collection[int]) -> QueuedResult | None:
        chosen = next_to_label(self._recent(), self._drawn(), skipped)
        record = reader.by_id(self._transaction, [chosen.invocation_id]).get(chosen.invocation_id) if chosen else None
        if record is None:
            return None
        report = invocation_report(self._transaction, self._config, record.trace_id, record.span_id)
        return QueuedResult(id=record.id, report=report)

    def label(self, invocation_id: int, *, good: bool, note: str | None) -> None:
        if not reader.by_id(self._transaction, [invocation_id]):
            raise Missing(NO_INVOCATION)
        if not (found := verdicts.of_invocations(self._transaction, self._judged, [invocation_id])):
            raise Conflict("This version of the criterion gave that invocation no verdict.")
        labels.put(self._transaction, invocation_id, self.criterion.name, good=good, note=note)
        verdicts.note_draw(self._transaction, invocation_id, self._judged, self._candidate(found[0]).stratum)

    def _recent(self) -> list[LabellableResult]:
        since = self._transaction.now - self._config.retention.invocations_days * _DAY
        return list(map(self._candidate, verdicts.latest(self._transaction, self._judged, self._agent_ids, since)))

    def _drawn(self) -> list[LabellableResult]:
        return list(map(self._candidate, verdicts.drawn(self._transaction, self._judged)))

    def _candidate(self, each: LabelledVerdict) -> LabellableResult:
        # Screens miss much, so one that passes does not contradict a failure.
        contradicted = each.outside_passed if each.failed else each.outside_failed or each.screen_failed
        stratum = stratum_of(self.criterion, each.score, each.failed, contradicted=contradicted)
        return LabellableResult(
            each.invocation_id, Stratum(each.stratum or stratum), 1 / each.probability, each.good, bool(each.stratum)
        )
