"""Scores the invocations of files a batch at a time, on every core when there are many."""

import pickle
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from functools import cache, partial
from typing import TypeVar

from harnest_otel.config import AgentSettings, Config
from harnest_otel.pipeline.evaluate.scorer import Scored, Scorer
from harnest_otel.pipeline.files.read import IndexEntry, Invocations
from harnest_otel.pipeline.files.spool import Place, Spool, load
from harnest_otel.pipeline.files.workers import Progress, Workers, batched, cores, no_progress
from harnest_otel.pipeline.plan.profiles import Plan

SCORING = "Scoring"

_BATCH = 64
_PARALLEL_FROM = 1000
"""Invocations. Each process builds the criteria again, which takes seconds when they need ADK."""

Settings = TypeVar("Settings", bound=AgentSettings)
_Batch = list[tuple[int, Place]]
"""Whole conversations: each turn's position in the index, and its place."""


def score_files(
    invocations: Invocations, scorer: Scorer, progress: Progress = no_progress
) -> Generator[Scored, None, None]:
    """Yields them by start time. Results wait in a temporary file until those of every earlier invocation are ready."""
    index = invocations.index
    count = _process_count(scorer.plan) if len(index) >= _PARALLEL_FROM and not scorer.only else 1
    work = partial(_score_batch, invocations.folder, scorer)
    if count > 1:
        work = partial(
            _score_in_worker,
            invocations.folder,
            pickle.dumps((_share_of(scorer.plan.config, count), scorer.redaction_key)),
        )
    ready: dict[int, Place] = {}
    given = 0
    progress(SCORING, 0, len(index))
    with Workers(count) as workers:
        for scored in workers.map(work, _batches(index)):
            ready.update(scored)
            progress(SCORING, given + len(ready), len(index))
            while given in ready:
                yield load(ready.pop(given))
                given += 1


def _batches(index: Sequence[IndexEntry]) -> Iterator[_Batch]:
    conversations: defaultdict[object, list[int]] = defaultdict(list)
    for position, entry in enumerate(index):
        conversations[entry.conversation or position].append(position)
    for batch in batched(conversations.values(), len, _BATCH):
        yield [(position, index[position].place) for turns in batch for position in turns]


def _process_count(plan: Plan) -> int:
    """Each process needs at least one of the judge's slots, and a budget is kept by one process alone."""
    if not any(criterion.info.paid for profile in plan.profiles for criterion in profile.criteria.values()):
        return cores()
    if any(profile.limits.has_budget for profile in plan.profiles):
        return 1
    return min(cores(), *(profile.settings.judge.max_concurrency for profile in plan.profiles))


def _share_of(config: Config, processes: int) -> Config:
    """The config for one of several processes, which together keep to the judge's concurrency limit."""

    def shared(settings: Settings) -> Settings:
        slots = max(1, settings.judge.max_concurrency // processes)
        return settings.model_copy(update={"judge": settings.judge.model_copy(update={"max_concurrency": slots})})

    overrides = tuple(each.model_copy(update={"settings": shared(each.settings)}) for each in config.overrides)
    return shared(config).model_copy(update={"overrides": overrides})


def _score_batch(folder: str, scorer: Scorer, batch: _Batch) -> _Batch:
    scored = scorer.score(load(place) for _, place in batch)
    with Spool(folder) as spool:
        return [(position, spool.add(each)) for (position, _), each in zip(batch, scored, strict=True)]


def _score_in_worker(folder: str, arguments: bytes, batch: _Batch) -> _Batch:
    return _score_batch(folder, _workers_scorer(arguments), batch)


@cache
def _workers_scorer(arguments: bytes) -> Scorer:
    return Scorer(*pickle.loads(arguments))
