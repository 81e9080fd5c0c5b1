"""A comparison of two releases, or of two values of any dimension."""

from dataclasses import dataclass, field, fields

from harnest_otel.analysis.compare import AgentComparison, Question, worst
from harnest_otel.model.record import Selection
from harnest_otel.pipeline.stored.compare import compare_stored
from harnest_otel.store.database import Database


@dataclass(slots=True, kw_only=True)
class Comparison(AgentComparison):
    """The worst agent's comparison, so that `verdict` speaks for all that were asked about."""

    others: list[AgentComparison] = field(default_factory=list)


def comparison(database: Database, selection: Selection, question: Question) -> Comparison:
    compared = compare_stored(database, selection, question)
    lead = worst(compared)
    own = {each.name: getattr(lead, each.name) for each in fields(lead)}
    return Comparison(**own, others=[each for each in compared if each is not lead])
