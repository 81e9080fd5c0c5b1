"""Scores invocations offline: unsampled, with no store."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import islice
from secrets import token_bytes

from harnest_otel.config import Config
from harnest_otel.metrics.aggregate import aggregate
from harnest_otel.metrics.goldens import turn_key
from harnest_otel.metrics.running import run
from harnest_otel.model import Case, Criterion, Evaluation, Invocation, Result
from harnest_otel.pipeline.evaluate.triage import MAX_TURNS, NOT_LAST_TURN, TOO_MANY_TURNS, Triage, triage
from harnest_otel.pipeline.plan.profiles import Profile, make_plan
from harnest_otel.redact import Redactor

_BATCH = 32


@dataclass(slots=True)
class _Turn:
    invocation: Invocation
    profile: Profile
    triage: Triage
    conversation: list["_Turn"]
    """All the turns of its conversation, by start time."""


class Scorer:
    """Raises ConfigError when a criterion cannot be built."""

    def __init__(self, config: Config) -> None:
        self.plan, self._metrics = make_plan(config)
        self._redactor = Redactor(config.redaction, token_bytes(32))
        self._runner = asyncio.Runner()
        # The loop has a thread of its own, so that a caller may be inside another, as in a notebook.
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="scorer")
        self._loop = self._thread.submit(self._runner.get_loop).result()

    def score(self, invocations: Iterable[Invocation]) -> Iterator[tuple[Invocation, list[Result]]]:
        """In the order given. All the turns of a conversation must come in one call."""
        turns = iter(self._prepare(list(invocations)))
        while batch := list(islice(turns, _BATCH)):
            task = self._loop.create_task(self._score_all(batch))
            try:
                scored = self._thread.submit(self._loop.run_until_complete, task).result()
            except KeyboardInterrupt:
                # The batch would go on paying the judge, and `close` would wait for it.
                self._loop.call_soon_threadsafe(task.cancel)
                raise
            yield from zip((turn.invocation for turn in batch), scored, strict=True)

    def close(self) -> None:
        self._thread.submit(self._runner.close).result()
        self._thread.shutdown()

    def _prepare(self, invocations: Sequence[Invocation]) -> list[_Turn]:
        conversations: dict[tuple[str, str], list[_Turn]] = defaultdict(list)
        turns: dict[int, _Turn] = {}
        for index, invocation in sorted(enumerate(invocations), key=lambda pair: pair[1].start_ns):
            so_far = conversations[invocation.service, invocation.conversation_id] if invocation.conversation_id else []
            profile = self.plan.profile(invocation)
            found = triage(invocation, profile, self._redactor, partial(_turn_keys, so_far))
            turns[index] = _Turn(invocation, profile, found, so_far)
            so_far.append(turns[index])
        return [turns[index] for index in range(len(invocations))]

    async def _score_all(self, batch: Sequence[_Turn]) -> list[list[Result]]:
        return await asyncio.gather(*map(self._score, batch))

    async def _score(self, turn: _Turn) -> list[Result]:
        profile, found = turn.profile, turn.triage
        criteria = found.runnable + found.awaiting_conversation
        evaluations = await asyncio.gather(*(self._evaluate(turn, criterion) for criterion in criteria))
        concluded = (
            self._redactor.result(each.conclude(value)) for each, value in zip(criteria, evaluations, strict=True)
        )
        by_name = {result.metric: result for result in (*found.results, *concluded)}
        results = [by_name[name] for name in profile.criteria]
        if profile.aggregate:
            results.append(aggregate(profile.aggregate, profile.criteria, results))
        return results

    async def _evaluate(self, turn: _Turn, criterion: Criterion) -> Evaluation:
        case = turn.triage.case
        if criterion in turn.triage.awaiting_conversation:
            if turn is not turn.conversation[-1]:
                return NOT_LAST_TURN
            if len(turn.conversation) > MAX_TURNS:
                return TOO_MANY_TURNS
            case = Case(case.invocation, case.golden, [each.triage.case for each in turn.conversation[:-1]])
        return await run(self._metrics[turn.profile.name, criterion.name], case)


def _turn_keys(turns: Sequence[_Turn]) -> list[str]:
    return [turn_key(turn.invocation.user_text or "") for turn in turns[-MAX_TURNS:]]
