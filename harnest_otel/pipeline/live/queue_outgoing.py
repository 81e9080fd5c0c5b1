"""Queues what each destination is to hear of new results, in the commit that stores them."""

from collections.abc import Iterable
from typing import Any

from harnest_otel.config import Config
from harnest_otel.export.sink import ScoringProgress
from harnest_otel.export.sinks import sinks_of
from harnest_otel.export.spans import enriched
from harnest_otel.model import Signal
from harnest_otel.store.database import Transaction
from harnest_otel.store.queues import outbox


class Outgoing:
    """Gathers what one commit sends out."""

    def __init__(self, config: Config, now: float) -> None:
        self._sinks = sinks_of(config)
        self._now = now
        self._rows: list[dict[str, Any]] = []
        self._inline = config.forward.mode == "inline"
        self._maybe_held: list[ScoringProgress] = []
        self._released: set[tuple[str, str]] = set()

    def add(self, progress: ScoringProgress) -> None:
        for destination in self._sinks:
            if self._inline and destination == Signal.TRACES and not progress.apart:
                self._maybe_held.append(progress)
            else:
                self._queue(destination, progress)

    def stop_holding(self, spans: Iterable[tuple[str, str]]) -> None:
        """Lets go of held spans, named by trace id and span id, that turned out not to be an invocation's own."""
        if self._inline:
            self._released.update(spans)

    def commit(self, transaction: Transaction) -> None:
        if self._inline:
            self._update_held_spans(transaction)
        outbox.add(transaction, self._rows)

    def _queue(self, destination: str, progress: ScoringProgress) -> None:
        for body, items in self._sinks[destination].payloads(progress, self._now):
            self._rows.append(outbox.row_of(progress.invocation.trace_id, destination, body, items))

    def _update_held_spans(self, transaction: Transaction) -> None:
        """Results go on the invocation's own span while that is held, and on a carrier once it has gone."""
        trace_ids = {each.invocation.trace_id for each in self._maybe_held} | {key[0] for key in self._released}
        held = outbox.lock_held(transaction, trace_ids)
        changed, due = [], [held[key] for key in self._released & held.keys()]
        for progress in self._maybe_held:
            invocation = progress.invocation
            if span := held.get((invocation.trace_id, invocation.span_id)):
                span.payload = enriched(span.payload, invocation, progress.so_far)
                changed.append(span)
                if progress.completed_results() is not None:
                    due.append(span)
            else:
                self._queue(Signal.TRACES, progress)
        outbox.rewrite(transaction, changed)
        outbox.make_due(transaction, due)
