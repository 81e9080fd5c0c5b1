"""Estimates what evaluations will cost, before any is paid for."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import chain

from harnest_otel.metrics.estimate import likely_calls
from harnest_otel.metrics.protocol import Bound
from harnest_otel.model import Case, ModelCall
from harnest_otel.model.calls import CallStatus
from harnest_otel.model.tally import Family, Usage
from harnest_otel.rebuild import PriceBook
from harnest_otel.store.database import Transaction
from harnest_otel.store.monitoring import totals

_REHEARSED_IN_FULL = 300


class CostEstimator:
    """`reply_tokens` has each model's mean reply so far. Only that can show how much a model thinks."""

    def __init__(self, prices: PriceBook, reply_tokens: Mapping[str, float]) -> None:
        self._prices, self._reply_tokens = prices, reply_tokens
        self._runner = asyncio.Runner()
        self._seen: Counter[tuple[str, str]] = Counter()
        self._latest: dict[tuple[str, str], tuple[int, float | None]] = {}

    def estimate(self, bound: Bound, case: Case) -> tuple[int, float | None]:
        """Returns the paid calls, and their cost or None. Of a long series of cases, ever fewer are rehearsed."""
        key = bound.criterion.name, bound.criterion.version
        if self._seen[key] % (self._seen[key] // _REHEARSED_IN_FULL + 1) == 0:
            costs = [self._cost(call) for call in self._runner.run(likely_calls(bound, case))]
            self._latest[key] = len(costs), None if None in costs else sum(filter(None, costs))
        self._seen[key] += 1
        return self._latest[key]

    def close(self) -> None:
        self._runner.close()

    def _cost(self, call: ModelCall) -> float | None:
        written = max(call.output_tokens or 0, round(self._reply_tokens.get(call.model or "", 0)))
        return self._prices.cost(replace(call, output_tokens=written, start_ns=time.time_ns()))


def mean_reply_tokens(transaction: Transaction) -> dict[str, float]:
    written, calls = defaultdict[str, float](float), defaultdict[str, float](float)
    folded = (row for counts in totals.load(transaction).values() for row in counts.series.values())
    waiting = (row for _, _, rows in totals.latest_increments(transaction) for row in rows)
    for row in chain(folded, waiting):
        if row.family is Family.JUDGE_USAGE:
            written[row.labels[0]] += row.values[Usage.OUTPUT]
        elif row.family is Family.JUDGE_CALL and row.labels[1] == CallStatus.OK:
            calls[row.labels[0]] += row.values[0]
    return {model: written[model] / count for model, count in calls.items() if count}
