"""The receive role: splits a request by trace, and answers once it is stored."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from harnest_otel.config import Config
from harnest_otel.export.health import ProcessHealth
from harnest_otel.model import MAX_TRACE_BYTES, MAX_TRACE_SPANS, Signal, Unavailable
from harnest_otel.model.outside import OutsideScore, ScoreFate
from harnest_otel.model.tally import NO_AGENT, Family, Tally
from harnest_otel.otlp.holding import hold_back
from harnest_otel.otlp.intake import Receipt
from harnest_otel.otlp.messages import Request
from harnest_otel.otlp.outside_scores import FoundScores, drop_comments, find_scores
from harnest_otel.otlp.split import Split, Splitter
from harnest_otel.rebuild import genai_markers, may_head_invocation
from harnest_otel.service.memory import reuse_large_buffers
from harnest_otel.service.receive.masking import CommentMasker
from harnest_otel.service.receive.pressure import STORE_DOWN, Pressure
from harnest_otel.store.database import Database
from harnest_otel.store.monitoring import totals
from harnest_otel.store.queues import inbox, intake, outbox
from harnest_otel.store.queues.intake import Packed

logger = logging.getLogger(__name__)

TRACE_TOO_LARGE = "trace_too_large"
_ANSWER_SECONDS = 4.0  # The Collector gives a gRPC attempt 5 s.
_SPLIT_ON_THE_LOOP_BYTES = 2 * 2**20
_MAX_UNCOMMITTED_BYTES = 32 * 2**20


@dataclass(slots=True)
class _Delivery:
    split: Split
    fragments: list[Packed]
    outgoing: list[dict[str, Any]]
    outside: FoundScores


class Receiver:
    """Requests that arrive during one commit share the next."""

    def __init__(
        self, database: Database, config: Callable[[], Config], pressure: Pressure, health: ProcessHealth
    ) -> None:
        self._database = database
        self._config = config
        self._pressure = pressure
        self._health = health
        self._splitter = Splitter(genai_markers())
        self._masker = CommentMasker(database)
        self._writer = ThreadPoolExecutor(1, thread_name_prefix="intake")
        self._waiting: list[tuple[_Delivery, asyncio.Future[set[str]]]] = []
        self._uncommitted_bytes = 0
        self._committing: asyncio.Task[None] | None = None
        reuse_large_buffers()

    def check_room(self) -> None:
        if self._pressure.refusal:
            raise Unavailable(self._pressure.refusal)
        if self._uncommitted_bytes > _MAX_UNCOMMITTED_BYTES:
            raise Unavailable("the store is behind")

    def refused(self, transport: str, reason: str) -> None:
        self._health.refused_requests.labels(transport, reason).inc()

    async def accept(
        self, signal: Signal, request_message: Request, size: int, protobuf: bytes | None = None
    ) -> Receipt:
        started = time.monotonic()
        self._uncommitted_bytes += size
        try:
            if size > _SPLIT_ON_THE_LOOP_BYTES:
                delivery = await asyncio.to_thread(self.prepare, signal, request_message, protobuf)
            else:
                delivery = self.prepare(signal, request_message, protobuf)
            has_news = delivery.fragments or delivery.outgoing or delivery.outside != FoundScores()
            too_large = await self._store(delivery) if has_news else set()
        finally:
            self._uncommitted_bytes -= size
        self._health.acknowledgement.observe(time.monotonic() - started)
        return self._receipt(signal, delivery.split, too_large)

    async def accept_scores(self, scores: Sequence[OutsideScore]) -> list[str]:
        await self._store(_Delivery(Split(), [], [], FoundScores(list(scores))))
        return sorted({score.name for score in scores} - self._config().outside_names)

    def prepare(self, signal: Signal, request: Request, protobuf: bytes | None) -> _Delivery:
        """This and `commit` are the work of `accept`, which the benchmarks do in one thread."""
        forward = self._config().forward
        outside = find_scores(request, self._config().outside_attributes, protobuf)
        outgoing = []
        if forward.mode == "inline" and (signal is Signal.TRACES or forward.logs_endpoint):
            for whole in self._splitter.split(signal, request, strip_ordinary=False).fragments:
                rest: bytes | None = whole.payload
                held: dict[str, bytes] = {}
                if signal is Signal.TRACES and whole.genai:
                    rest, held = hold_back(whole, may_head_invocation)
                outgoing += [outbox.row_of(whole.trace_id, signal, span, 1, span_id) for span_id, span in held.items()]
                if rest:
                    outgoing.append(outbox.row_of(whole.trace_id, signal, rest, whole.items - len(held)))
        if outside.scores or outside.unreadable:
            drop_comments(request)
        split = self._splitter.split(signal, request, keep=self._config().named_attributes.keys)
        return _Delivery(split, [Packed.of(fragment) for fragment in split.fragments], outgoing, outside)

    async def _store(self, delivery: _Delivery) -> set[str]:
        outside = delivery.outside
        if any(score.comment for score in outside.scores):
            outside.scores = await asyncio.to_thread(self._masker.masked, outside.scores, self._config().redaction)
        stored: asyncio.Future[set[str]] = asyncio.get_running_loop().create_future()
        self._waiting.append((delivery, stored))
        if self._committing is None or self._committing.done():
            self._committing = asyncio.create_task(self._commit_waiting())
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                return await stored
        except TimeoutError:
            self._waiting = [pair for pair in self._waiting if pair[1] is not stored]
            raise Unavailable("the store is behind") from None

    async def _commit_waiting(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting, []
            await self._settle(batch)

    async def _settle(self, batch: list[tuple[_Delivery, asyncio.Future[set[str]]]]) -> None:
        commit = asyncio.wrap_future(self._writer.submit(self.commit, [delivery for delivery, _ in batch]))
        await asyncio.wait([commit])
        error = commit.exception()
        if error and len(batch) > 1 and not isinstance(error, Unavailable):
            # A request that cannot be stored must not fail those that shared its commit.
            for pair in batch:
                await self._settle([pair])
            return
        for _, stored in batch:
            if stored.done():
                continue
            if error:
                stored.set_exception(error)
            else:
                stored.set_result(commit.result())

    def commit(self, batch: list[_Delivery]) -> set[str]:
        config = self._config()
        try:
            with self._database.write() as transaction:
                fragments = [packed for delivery in batch for packed in delivery.fragments]
                too_large = intake.append(transaction, fragments, config.assembly.quiet_seconds)
                outbox.add(transaction, [row for each in batch for row in each.outgoing], config.forward.hold_seconds)
                inbox.add(transaction, [score for each in batch for score in each.outside.scores])
                if unreadable := sum(each.outside.unreadable for each in batch):
                    tally = Tally()
                    tally.counts(NO_AGENT, transaction.now).count(Family.OUTSIDE, (ScoreFate.UNREADABLE,), unreadable)
                    totals.add(transaction, tally)
        except Unavailable as error:
            logger.warning("Senders are told to try again: %s", error)
            raise Unavailable(STORE_DOWN) from error
        return too_large

    def _receipt(self, signal: Signal, split: Split, too_large: set[str]) -> Receipt:
        cut = sum(fragment.items for fragment in split.fragments if fragment.trace_id in too_large) if too_large else 0
        self._health.received.labels(signal).inc(split.accepted - cut)
        if split.own:
            self._health.own.labels(signal).inc(split.own)
        if not cut and not split.rejected:
            return Receipt()
        rejected = split.rejected + Counter({TRACE_TOO_LARGE: cut})
        for reason, count in rejected.items():
            self._health.rejected.labels(signal, reason).inc(count)
        message = ", ".join(f"{count} {reason.replace('_', ' ')}" for reason, count in rejected.items())
        if cut:
            message += f" (a trace may have {MAX_TRACE_SPANS:,} spans and {MAX_TRACE_BYTES >> 20} MiB)"
        logger.warning("Rejected in a request of %s: %s.", signal, message)
        return Receipt(rejected.total(), f"rejected: {message}")
