"""Works out which stored invocations still lack a criterion's result, and what scoring them would cost."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial

from harnest_otel.config import Sampling
from harnest_otel.metrics.protocol import Bound
from harnest_otel.model import Backend, Case, Criterion, Outcome, Reason, Result, Skip, UserError
from harnest_otel.model.record import Record, Selection
from harnest_otel.pipeline.evaluate.cases import case_for, golden_for, waits_for_conversation
from harnest_otel.pipeline.evaluate.costs import CostEstimator, mean_reply_tokens
from harnest_otel.pipeline.evaluate.local_criteria import UNMASKED_TEXT_GONE, needs_originals
from harnest_otel.pipeline.evaluate.stored_conversations import StoredConversation, earlier_turn_keys
from harnest_otel.pipeline.plan.overrides import profile_of
from harnest_otel.pipeline.plan.profiles import Metrics, Plan, Profile
from harnest_otel.rebuild import PriceBook
from harnest_otel.redact import Redactor
from harnest_otel.sampling import Sampler, Steering
from harnest_otel.store.coordination import spend
from harnest_otel.store.database import Database, Transaction
from harnest_otel.store.opening import redaction_key
from harnest_otel.store.queues import jobs
from harnest_otel.store.records import agents, results
from harnest_otel.store.records.invocations import StoredInvocation
from harnest_otel.store.records.reader import WHOLE, as_stored, read_pages
from harnest_otel.store.records.search import ids_with_text, search_for

CURABLE = (Reason.BUDGET, Reason.EXPIRED, Reason.CRITERION_CHANGED, Reason.NO_GOLDEN, Reason.NO_SCENARIO)


def _stands(result: Result) -> bool:
    """An error is tried again, except that what a filter blocked is evidence and is not sent twice."""
    if result.outcome is Outcome.ERROR:
        return result.reason is Reason.JUDGE_FILTERED
    return result.reason not in CURABLE


@dataclass(slots=True)
class Task:
    stored: StoredInvocation
    profile: Profile
    criterion: Criterion
    probability: float
    case: Case | Skip


@dataclass(slots=True)
class Page:
    tasks: list[Task] = field(default_factory=list)
    done: list[str] = field(default_factory=list)
    """A criterion's name for each result that stands."""
    left: list[str] = field(default_factory=list)
    """The same for each that the service has queued, or whose conversation may go on."""
    reweighed: list[tuple[int, Result]] = field(default_factory=list)
    """Scores of a smaller sample, which now stand for fewer invocations each."""


@dataclass(slots=True)
class Quote:
    """What a backfill would do for one criterion."""

    to_score: int = 0
    to_skip: int = 0
    already_done: int = 0
    left_to_service: int = 0
    judge_calls: int = 0
    estimated_usd: float | None = 0.0
    """None when the judge has no price."""

    def add(self, bound: Bound, case: Case | Skip, estimator: CostEstimator) -> None:
        if isinstance(case, Skip):
            self.to_skip += 1
            return
        self.to_score += 1
        if bound.criterion.info.paid:
            calls, usd = estimator.estimate(bound, case)
            self.judge_calls += calls
            self.estimated_usd = None if usd is None or self.estimated_usd is None else self.estimated_usd + usd


class Backlog:
    """Its traffic is fixed when it is made, so that no more is scored than was quoted."""

    def __init__(
        self, database: Database, plan: Plan, names: Collection[str], selection: Selection, rate: float
    ) -> None:
        known = {name for profile in plan.profiles for name in profile.criteria}
        if unknown := [name for name in names if name not in known]:
            if unknown[0] in plan.config.outside_names:
                raise UserError(f"{unknown[0]} is scored elsewhere, so there is nothing to run")
            raise UserError(f"the config has no criterion {unknown[0]}. It has: {', '.join(sorted(known)) or 'none'}")
        self.database, self.plan, self.names = database, plan, list(dict.fromkeys(names))
        self.prices = PriceBook(plan.config.prices)
        self._sampler = Sampler(favour_canaries=False)
        self._samples = {
            profile.name: Sampling(rate=rate, by_risk=False, salt=profile.settings.sampling.salt)
            for profile in plan.profiles
        }
        with database.read() as transaction:
            self.agents = {
                each.id: each.name for each in agents.list_agents(transaction) if selection.has_agent(*each.name)
            }
            self.redactor = Redactor(plan.config.redaction, redaction_key(transaction))
            self._search = replace(search_for(transaction, selection), ids=ids_with_text(transaction))
            self._now = transaction.now
            self._reply_tokens = mean_reply_tokens(transaction)

    def records(self, agent_ids: Collection[int]) -> Iterator[list[Record]]:
        """Yields them in pages, the oldest first."""
        return read_pages(self.database, replace(self._search, agent_ids=list(agent_ids)), WHOLE)

    def pages(self) -> Iterator[Page]:
        for found in self.records(self.agents):
            with self.database.read() as transaction:
                page = self._page(transaction, found)
            yield page

    def quotes(self, metrics: Metrics) -> dict[str, Quote]:
        quotes = {name: Quote() for name in self.names}
        with closing(CostEstimator(self.prices, self._reply_tokens)) as estimator:
            for page in self.pages():
                for name in page.done:
                    quotes[name].already_done += 1
                for name in page.left:
                    quotes[name].left_to_service += 1
                for task in page.tasks:
                    name = task.criterion.name
                    quotes[name].add(metrics[task.profile.name, name], task.case, estimator)
        return quotes

    def untried_judges(self) -> list[str]:
        """The judges that have never answered here, so that the quote cannot know how much they think."""
        criteria = (
            each for profile in self.plan.profiles for each in profile.criteria.values() if each.name in self.names
        )
        judges = {each.judge_model for each in criteria if each.info.backend is Backend.JUDGE}
        return sorted(filter(None, judges - self._reply_tokens.keys()))

    def budgets_left(self) -> dict[tuple[str, spend.Unit], float]:
        with self.database.read() as transaction:
            used = spend.used(transaction)
        return {
            (name, unit): max(0.0, limit - used.get((name, unit), 0.0))
            for profile in self.plan.profiles
            for name, budget in profile.limits.budgets.items()
            for unit in spend.Unit
            if (limit := unit.limit(budget)) is not None
        }

    def _page(self, transaction: Transaction, found: Sequence[Record]) -> Page:
        ids, page = [record.id for record in found], Page()
        # In this order, a job that ends meanwhile is seen at least once.
        queued, given = jobs.outstanding(transaction, ids), results.load_all(transaction, ids, evidence=False)
        for stored in filter(None, map(as_stored, found)):
            profile = profile_of(stored, self.plan)
            earlier = {(each.metric, each.version): each for each in given[stored.id]}
            for criterion, probability in self._sampled(stored, profile):
                result = earlier.get((criterion.name, criterion.version))
                if result and _stands(result):
                    page.done.append(criterion.name)
                    if result.score is not None and result.baseline_probability < probability:
                        page.reweighed.append((stored.id, replace(result, backfill_probability=probability)))
                    continue
                awaited = any(each.name == criterion.name for each in queued.get(stored.id, ()))
                if awaited or (case := self.case(transaction, stored, profile, criterion)) is None:
                    page.left.append(criterion.name)
                elif result and isinstance(case, Skip) and case.reason is result.reason:
                    page.done.append(criterion.name)
                else:
                    page.tasks.append(Task(stored, profile, criterion, probability, case))
        return page

    def _sampled(self, stored: StoredInvocation, profile: Profile) -> list[tuple[Criterion, float]]:
        """The draw is the service's, so its sample and ours lie one inside the other and the larger rate holds."""
        criteria = [profile.criteria[name] for name in self.names if name in profile.criteria]
        evenly = [replace(criterion, sample_rate=None) for criterion in criteria]
        sample = self._samples[profile.name]
        decisions = self._sampler.decide(stored.case.invocation, evenly, sample, (), Steering(), self._now)
        return [(each, drawn.probability) for each, drawn in zip(criteria, decisions, strict=True) if drawn.sampled]

    def case(
        self, transaction: Transaction, stored: StoredInvocation, profile: Profile, criterion: Criterion
    ) -> Case | Skip | None:
        """Returns what the criterion scores, or None while its conversation may go on."""
        turn = stored.case.invocation
        conversation = StoredConversation(transaction, turn, lambda each: self._with_golden(transaction, each, profile))
        recent = self._now - stored.at < self.plan.config.assembly.conversation_idle_seconds
        if recent and waits_for_conversation(criterion, turn) and not conversation.continues():
            return None
        case = case_for(criterion, self._with_golden(transaction, stored, profile), conversation)
        return UNMASKED_TEXT_GONE if isinstance(case, Case) and needs_originals(criterion, case) else case

    def _with_golden(self, transaction: Transaction, stored: StoredInvocation, profile: Profile) -> Case:
        """A new criterion may come with new eval sets. A turn that is in none keeps the golden that it had."""
        turn = stored.case.invocation
        golden = golden_for(
            turn, profile, self.redactor, partial(earlier_turn_keys, transaction, turn), stored.turn_key
        )
        return Case(turn, golden) if golden and golden.case_id else stored.case
