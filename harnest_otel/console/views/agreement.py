"""How well each criterion's verdicts agree with people's labels."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from harnest_otel.config import Config
from harnest_otel.console.views.figures import share
from harnest_otel.console.views.labelling import CorrectedFigures, LabellingQueue, can_be_labelled
from harnest_otel.model import Outcome
from harnest_otel.sampling import Estimate
from harnest_otel.store.database import Transaction
from harnest_otel.store.records import agents, labels
from harnest_otel.store.records.labels import Marks


@dataclass(slots=True, kw_only=True)
class Agreement:
    """It counts the labelled results alone, which are no even sample, so it is no estimate for all traffic."""

    marks: int
    rate: Estimate | None
    failures_right: int
    failures_wrong: int
    passes_right: int
    passes_wrong: int


@dataclass(slots=True, kw_only=True)
class JudgeAgreement:
    """One version of a criterion, over all agents. Only a `current` one has `judge_model` and `corrected`."""

    metric: str
    version: str
    current: bool
    judge_model: str | None
    agreement: Agreement
    corrected: CorrectedFigures | None


def agreement(marked: Iterable[Marks]) -> Agreement:
    counts: Counter[tuple[str, bool]] = Counter()
    for each in marked:
        counts[each.outcome, each.marked_right] += each.results
    return Agreement(
        marks=counts.total(),
        rate=share(counts[Outcome.FAILED, True] + counts[Outcome.PASSED, True], counts.total()),
        failures_right=counts[Outcome.FAILED, True],
        failures_wrong=counts[Outcome.FAILED, False],
        passes_right=counts[Outcome.PASSED, True],
        passes_wrong=counts[Outcome.PASSED, False],
    )


def judges(transaction: Transaction, config: Config) -> list[JudgeAgreement]:
    """Lists every version that has marks, and every current one that a judge gives verdicts for."""
    listed = (each.criterion for each in agents.list_criteria(transaction))
    current = {(criterion.name, criterion.version): criterion for criterion in listed}
    marked: dict[tuple[str, str], list[Marks]] = defaultdict(list)
    marked |= {key: [] for key, each in current.items() if each.info.paid and each.threshold is not None}
    for each in labels.count_marks(transaction):
        marked[each.metric, each.version].append(each)
    found = [
        JudgeAgreement(
            metric=key[0],
            version=key[1],
            current=key in current,
            judge_model=current[key].judge_model if key in current else None,
            agreement=agreement(own),
            corrected=LabellingQueue(transaction, config, *key).figures()
            if key in current and can_be_labelled(current[key])
            else None,
        )
        for key, own in marked.items()
    ]
    return sorted(found, key=lambda each: (not each.current, each.metric, each.version))


def unlisted_criteria(transaction: Transaction, listed: Iterable[JudgeAgreement]) -> list[str]:
    """Returns the names of the other criteria whose verdicts can be labelled."""
    names = {each.criterion.name for each in agents.list_criteria(transaction) if can_be_labelled(each.criterion)}
    return sorted(names - {each.metric for each in listed if each.current})
