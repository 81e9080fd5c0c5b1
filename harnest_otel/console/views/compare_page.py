"""What the page of a comparison shows besides its figures: values to choose from, examples and changes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from harnest_otel.analysis.compare import AgentComparison, CriterionComparison, Question
from harnest_otel.console.views.basics import AgentIdentity, Directory
from harnest_otel.console.views.changes import Changes, changes
from harnest_otel.console.views.invocations import InvocationSummary, summarise
from harnest_otel.console.views.scores import ResultReport, shown
from harnest_otel.model import Outcome
from harnest_otel.model.drift import COST, DURATION, ERROR_RATE
from harnest_otel.store.database import Transaction
from harnest_otel.store.records import reader, segments
from harnest_otel.store.records.search import Search
from harnest_otel.store.records.segments import SeenValue

_AMONG_LATEST, _MOST_VALUES = 5000, 50
_CRITERIA_WITH_EXAMPLES, _EXAMPLES = 3, 3


@dataclass(slots=True)
class FailingExample:
    invocation: InvocationSummary
    result: ResultReport | None
    error: str | None


@dataclass(slots=True, kw_only=True)
class ComparisonDetails:
    """`criteria` are the comparison's, the worst first. `examples` are the candidate's latest failures of each."""

    name: AgentIdentity
    criteria: list[CriterionComparison]
    examples: dict[str, list[FailingExample]]
    changes: Changes


def values_to_offer(transaction: Transaction, search: Search, dimension: str) -> list[SeenValue]:
    """The commonest come first. If one value has all the latest traffic, those from before it are added."""
    values = segments.latest_values(transaction, search, dimension, _AMONG_LATEST, _MOST_VALUES)
    if len(values) != 1:
        return values
    [only] = values
    began = segments.first_seen(transaction, replace(search, dimensions={dimension: only.value}))
    earlier = segments.latest_values(transaction, replace(search, until=began), dimension, _AMONG_LATEST, _MOST_VALUES)
    return [only, *earlier]


def likely_sides(values: Sequence[SeenValue], baseline: str, candidate: str) -> tuple[str, str]:
    """Fills in a side that was left empty: the candidate is the newest value, and the baseline the commonest other."""
    newest_first = sorted(values, key=lambda each: -each.first)
    candidate = candidate or next((each.value for each in newest_first if each.value != baseline), "")
    return baseline or next((each.value for each in values if each.value != candidate), ""), candidate


def comparison_details(
    transaction: Transaction, compared: AgentComparison, question: Question
) -> ComparisonDetails | None:
    """Returns None if a side has no invocations."""
    directory = Directory(transaction)
    name = AgentIdentity(compared.service or "", compared.environment or "", compared.agent or "")
    if (agent := directory.find(name)) is None or compared.since is None or compared.until is None:
        return None
    # A datetime drops what is finer than a microsecond.
    period = Search(
        agent_ids=[agent.id], since=compared.since.timestamp() - 1e-5, until=compared.until.timestamp() + 1e-5
    )
    baseline, candidate = (
        replace(period, dimensions={question.by: value}) for value in (question.baseline, question.candidate)
    )
    criteria = sorted(
        compared.criteria, key=lambda each: (-each.verdict.rank, (each.baseline or 0) - (each.candidate or 0))
    )
    failing = [each for each in criteria if each.candidate and each.metric not in (DURATION, COST)]
    return ComparisonDetails(
        name=name,
        criteria=criteria,
        examples={
            each.metric: _examples(transaction, directory, candidate, each)
            for each in failing[:_CRITERIA_WITH_EXAMPLES]
        },
        changes=changes(transaction, baseline, candidate),
    )


def _examples(
    transaction: Transaction, directory: Directory, candidate: Search, criterion: CriterionComparison
) -> list[FailingExample]:
    if criterion.metric == ERROR_RATE:
        failed = replace(candidate, status="failed")
    else:
        failed = replace(candidate, metric=criterion.metric, version=criterion.version, outcome=Outcome.FAILED)
    return [
        FailingExample(
            summarise(record, directory),
            next((each for each in shown(record) if each.metric == criterion.metric), None),
            record.case.invocation.error if record.case else None,
        )
        for record in reader.newest(transaction, failed, _EXAMPLES, reader.PREVIEW._replace(evidence=True))
    ]
