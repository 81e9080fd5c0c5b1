"""Scores invocations that are at hand, all of them and with no store: those of files, and of the Python API."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from secrets import token_bytes

from harnest_otel.config import Config
from harnest_otel.metrics.aggregate import aggregate
from harnest_otel.model import Case, Criterion, Invocation, Reason, Result, Skip
from harnest_otel.pipeline.evaluate.cases import MAX_TURNS, ListedConversation, case_for, user_key
from harnest_otel.pipeline.evaluate.local_criteria import run_on_what_was_said
from harnest_otel.pipeline.evaluate.memory_accounts import MemoryAccounts
from harnest_otel.pipeline.evaluate.outside_scores import outside_result
from harnest_otel.pipeline.evaluate.spending import Accounts, Spending
from harnest_otel.pipeline.evaluate.triage import Triage, triage
from harnest_otel.pipeline.plan.profiles import Profile, make_plan
from harnest_otel.rebuild import PriceBook
from harnest_otel.redact import Redactor

_BATCH = 32

Wanted = Callable[[Invocation, Criterion], bool]


@dataclass(slots=True)
class Scored:
    invocation: Invocation
    """As it was given, and so not redacted."""
    case: Case
    """What the criteria were given: the redacted invocation and its golden."""
    results: list[Result]


@dataclass(slots=True)
class _PendingTurn:
    invocation: Invocation
    profile: Profile
    triage: Triage
    conversation: ListedConversation
    unmasked_conversation: ListedConversation


class Scorer:
    """Raises ConfigError when a criterion cannot be built. Scorers with one `redaction_key` mask a value alike.

    Paid calls are charged to `accounts`, and otherwise to a budget of this scorer's own. With `only`, a criterion
    that it turns down is not run on that invocation, and counts as not sampled.
    """

    def __init__(
        self,
        config: Config,
        redaction_key: bytes | None = None,
        accounts: Accounts | None = None,
        only: Wanted | None = None,
    ) -> None:
        self.only = only
        self.plan, self._metrics = make_plan(config)
        self._spending = Spending(accounts or MemoryAccounts(), PriceBook(config.prices))
        self.over_budget = 0
        """The number of evaluations that the budget refused."""
        self.redaction_key = redaction_key or token_bytes(32)
        self._redactor = Redactor(config.redaction, self.redaction_key)
        self._runner = asyncio.Runner()
        # The loop has a thread of its own, so that a caller may be inside another, as in a notebook.
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="scorer")
        self._loop = self._thread.submit(self._runner.get_loop).result()

    def score(self, invocations: Iterable[Invocation]) -> Iterator[Scored]:
        """Yields them in the order given. All the turns of a conversation must come in one call."""
        turns = iter(self._prepare(list(invocations)))
        while batch := list(islice(turns, _BATCH)):
            task = self._loop.create_task(self._score_all(batch))
            try:
                scored = self._thread.submit(self._loop.run_until_complete, task).result()
            except KeyboardInterrupt:
                # The batch would go on paying the judge, and `close` would wait for it.
                self._loop.call_soon_threadsafe(task.cancel)
                raise
            yield from scored

    def close(self) -> None:
        self._thread.submit(self._runner.close).result()
        self._thread.shutdown()

    def _prepare(self, invocations: Sequence[Invocation]) -> list[_PendingTurn]:
        conversations: dict[object, dict[int, Invocation]] = defaultdict(dict)
        for index, invocation in sorted(enumerate(invocations), key=lambda pair: pair[1].turn_order):
            conversations[invocation.conversation or index][index] = invocation
        turns: dict[int, _PendingTurn] = {}
        for conversation in conversations.values():
            turns.update(zip(conversation, self._prepare_conversation(list(conversation.values())), strict=True))
        return [turns[index] for index in range(len(invocations))]

    def _prepare_conversation(self, turns: Sequence[Invocation]) -> Iterator[_PendingTurn]:
        cases: list[Case] = []
        unmasked: list[Case] = []
        for position, invocation in enumerate(turns):
            profile = self.plan.profile(invocation)
            earlier = partial(_turn_keys, turns, max(0, position - MAX_TURNS), position)
            later = partial(_turn_keys, turns, position + 1, position + 1 + MAX_TURNS)
            unrated = replace(invocation, outside_scores=()) if invocation.outside_scores else invocation
            found = triage(unrated, profile, self._redactor, earlier, later if invocation.conversation else None)
            cases.append(found.case)
            unmasked.append(found.unmasked or found.case)
            conversations = ListedConversation(cases, position), ListedConversation(unmasked, position)
            yield _PendingTurn(invocation, profile, found, *conversations)

    async def _score_all(self, batch: Sequence[_PendingTurn]) -> list[Scored]:
        return await asyncio.gather(*map(self._score, batch))

    async def _score(self, turn: _PendingTurn) -> Scored:
        profile, found = turn.profile, turn.triage
        concluded = await asyncio.gather(
            *(self._result(turn, criterion) for criterion in found.runnable + found.awaiting_conversation)
        )
        by_name = {result.metric: result for result in (*found.results, *concluded)}
        results = [by_name[name] for name in profile.criteria]
        if profile.aggregate:
            results.append(aggregate(profile.aggregate, profile.criteria, results, found.probability))
        results += [
            self._redactor.result(outside_result(criterion, given))
            for criterion in profile.external.values()
            if (given := [each for each in turn.invocation.outside_scores if each.name in profile.names_of(criterion)])
        ]
        return Scored(turn.invocation, found.case, results)

    async def _result(self, turn: _PendingTurn, criterion: Criterion) -> Result:
        if self.only and not self.only(turn.invocation, criterion):
            return criterion.conclude(Skip(Reason.NOT_SAMPLED))
        case = case_for(criterion, turn.triage.case, turn.conversation)
        bound, gate = self._metrics[turn.profile.name, criterion.name], self._spending.gate(None, turn.profile.limits)
        unmasked = turn.triage.unmasked
        if isinstance(case, Case) and case.earlier:
            unmasked = replace(unmasked or case, earlier=turn.unmasked_conversation.earlier_cases())
        evaluation = case if isinstance(case, Skip) else await run_on_what_was_said(bound, case, unmasked, gate)
        self.over_budget += isinstance(evaluation, Skip) and evaluation.reason is Reason.BUDGET
        return self._redactor.result(criterion.conclude(evaluation, turn.triage.probability))


def _turn_keys(turns: Sequence[Invocation], start: int, stop: int) -> list[str]:
    return [user_key(turn) for turn in turns[start:stop]]
