"""Decides which evaluations become jobs, and ends the jobs that need no metric: idle turns and expired ones."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from harnest_otel.model import Criterion, Invocation, Reason, Result, Scope, Skip
from harnest_otel.pipeline.evaluate.cases import NOT_LAST_TURN
from harnest_otel.pipeline.live.finish_jobs import finish
from harnest_otel.pipeline.plan.overrides import profile_of
from harnest_otel.pipeline.plan.profiles import Plan, Profile
from harnest_otel.pipeline.totals.count import HELD_BACK
from harnest_otel.sampling import HOURLY_ALLOWANCE, Sampler, SamplingDecision, Steering, upstream_probability
from harnest_otel.store.coordination import allowances, steering
from harnest_otel.store.database import Database
from harnest_otel.store.queues import jobs
from harnest_otel.store.queues.jobs import Job
from harnest_otel.store.records import conversations, invocations

NOT_SAMPLED = Skip(Reason.NOT_SAMPLED)
_EXPIRED = Skip(Reason.EXPIRED, "It waited longer than judge.queue_seconds for the judge or a worker.")
_STEERING_SECONDS = 1.0
_BATCH = 256


class JobScheduler:
    def __init__(self, database: Database, plan: Plan) -> None:
        self._database = database
        self._plan = plan
        self._sampler = Sampler()
        self._steering: dict[int, Steering] = {}
        self._steering_until = 0.0
        self._used_up: dict[tuple[int, Scope], float] = {}
        """The last hour in which each allowance ran out."""

    def sample(
        self,
        invocation: Invocation,
        agent_id: int,
        profile: Profile,
        criteria: Sequence[Criterion],
        screens: Sequence[Result],
        now: float,
    ) -> list[float | Skip]:
        """For each criterion, the probability of its job, or why it is not sampled."""
        if not criteria:
            return []
        chances: dict[str, float | Skip] = {}
        paid = [criterion for criterion in criteria if criterion.info.paid]
        # A free metric sees everything, unless it has a rate of its own.
        thinned = [each for each in criteria if not each.info.paid and each.sample_rate is not None]
        settings = profile.settings.sampling
        screens = [_by_metric(result, profile) for result in screens if result.metric in profile.screens]
        steered = self._steering_of(agent_id, now) if paid else Steering()
        take = partial(self._take_allowance, agent_id, now // 3600)
        for group, rules, asked in (
            (paid, settings, steered),
            (thinned, settings.model_copy(update={"rules": (), "by_risk": False}) if thinned else settings, Steering()),
        ):
            if not group:
                continue
            decisions = self._sampler.decide(invocation, group, rules, screens, asked, now, agent_id, take)
            chances |= {each.name: _chance(decision) for each, decision in zip(group, decisions, strict=True)}
        upstream = upstream_probability(invocation.trace_state)
        return [chances.get(criterion.name, upstream) for criterion in criteria]

    def close_idle_conversations(self) -> bool:
        """False when none was due."""
        with self._database.read() as transaction:
            if jobs.IDLE_QUEUE not in jobs.queues_with_work(transaction):
                return False
        with self._database.write() as transaction:
            due = jobs.claim(transaction, jobs.IDLE_QUEUE, _BATCH)
        by_turn: dict[int, list[Job]] = defaultdict(list)
        for job in due:
            by_turn[job.invocation_id].append(job)
        with self._database.read() as transaction:
            turns = invocations.load(transaction, by_turn)
            followed = conversations.followed(transaction, turns)
            now = transaction.now

        ended = {job: job.criterion.conclude(NOT_LAST_TURN, job.probability) for job in due}
        sampled = []
        for turn in (turn for turn in turns.values() if turn.id not in followed):
            invocation, waiting = turn.case.invocation, by_turn[turn.id]
            criteria = [job.criterion for job in waiting]
            profile = profile_of(turn, self._plan)
            chances = self.sample(invocation, turn.agent_id, profile, criteria, (), now)
            for job, probability in zip(waiting, chances, strict=True):
                if isinstance(probability, Skip):
                    ended[job] = job.criterion.conclude(probability)
                else:
                    del ended[job]
                    sampled.append((job, jobs.queue_of(job.criterion, profile.limits.pools), probability))
        with self._database.write() as transaction:
            finish(transaction, self._plan, ended, turns)
            jobs.promote(transaction, sampled)
        return bool(due)

    def expire_jobs(self) -> bool:
        with self._database.read() as transaction:
            if not jobs.any_expired(transaction):
                return False
        with self._database.write() as transaction:
            expired = jobs.claim_expired(transaction, _BATCH)
            stored = invocations.load(transaction, {job.invocation_id for job in expired})
            ended = {job: job.criterion.conclude(_EXPIRED, job.probability) for job in expired}
            finish(transaction, self._plan, ended, stored)
        return bool(expired)

    def _take_allowance(self, agent_id: int, hour: float, scope: Scope) -> bool:
        if self._used_up.get((agent_id, scope)) == hour:
            return False
        with self._database.write() as transaction:
            if not (taken := allowances.take(transaction, agent_id, scope, HOURLY_ALLOWANCE)):
                self._used_up[agent_id, scope] = hour
        return taken

    def _steering_of(self, agent_id: int, now: float) -> Steering:
        if now >= self._steering_until:
            with self._database.read() as transaction:
                self._steering = {key: Steering(*asked) for key, asked in steering.load(transaction).items()}
            self._steering_until = now + _STEERING_SECONDS
        return self._steering.get(agent_id) or Steering()


def _chance(decision: SamplingDecision) -> float | Skip:
    if decision.sampled:
        return decision.probability
    return HELD_BACK if decision.held_back else NOT_SAMPLED


def _by_metric(result: Result, profile: Profile) -> Result:
    """The config may have given a screen another name."""
    metric = profile.criteria[result.metric].info.name
    return result if metric == result.metric else replace(result, metric=metric)
