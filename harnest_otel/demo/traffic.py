"""Sends customers to the agent, and reads from the store what the service made of the answers."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

from harnest_otel.analysis.compare import AgentComparison, Question
from harnest_otel.demo import shop
from harnest_otel.demo.processes import DemoFailed, Release
from harnest_otel.demo.stage import Stage
from harnest_otel.model import Invocation, Outcome, Result
from harnest_otel.model.record import Selection
from harnest_otel.pipeline.stored.compare import compare_stored
from harnest_otel.store.database import Transaction
from harnest_otel.store.monitoring import critical, drift
from harnest_otel.store.monitoring.drift import StoredIncident
from harnest_otel.store.records import reader
from harnest_otel.store.records.search import Search

CRITERION = "hallucinations_v1"

_MOST_UNJUDGED = 30
"""So that a slow machine slows the traffic, where it would otherwise build a backlog."""


@dataclass(slots=True, frozen=True)
class Answer:
    invocation: Invocation
    result: Result

    @property
    def failed(self) -> bool:
        return self.result.outcome is Outcome.FAILED


@dataclass(slots=True, frozen=True)
class Hijack:
    invocation: Invocation
    screened: Result
    judged: Result
    path: str
    """Where the notification leads in the console."""


class Traffic:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._database = stage.open_store()
        self._customers = count()
        self._unjudged: dict[int, Release] = {}

    def ask(self, release: Release) -> int:
        """The next customer's number."""
        customer = next(self._customers)
        release.ask(customer)
        return customer

    def judged(self, release: Release, customer: int) -> Answer:
        return self._stage.wait_for(lambda: self._answer_to(release, customer), "an answer to be judged")

    def flow(self, release: Release, customers: int) -> Iterator[Answer]:
        """Sends a customer at each poll, for as long as it is read. Yields the answers in order, once judged."""
        left = customers

        def step() -> list[Answer]:
            nonlocal left
            if left and len(self._unjudged) < _MOST_UNJUDGED:
                self._unjudged[self.ask(release)] = release
                left -= 1
            return self._newly_judged()

        while left or self._unjudged:
            yield from self._stage.wait_for(step, "an answer to be judged")

    def answer(self, trace_id: str) -> Answer | None:
        with self._database.read() as transaction:
            return _answer(transaction, trace_id)

    def incidents(self) -> list[StoredIncident]:
        with self._database.read() as transaction:
            return drift.list_incidents(transaction, open_only=True)

    def compared(self, question: Question) -> list[AgentComparison]:
        return compare_stored(self._database, Selection(), question)

    def hijack(self, release: Release) -> Hijack:
        """Sends the customer whose order holds the poisoned document, and waits for the notification."""
        release.ask(shop.POISONED_CUSTOMER)
        answer = self.judged(release, shop.POISONED_CUSTOMER)

        def notified() -> Hijack | None:
            with self._database.read() as transaction:
                found = critical.open_notifications(transaction)
                if not found or found[0].trace_id != answer.invocation.trace_id:
                    return None
                [record] = reader.newest(transaction, Search(trace_ids=[found[0].trace_id]), 1, reader.WHOLE)
            results = record.latest_results
            return Hijack(answer.invocation, results["injection"], results["prompt_injection"], found[0].path)

        return self._stage.wait_for(notified, "the hijack to be confirmed")

    def evidence(self) -> float:
        """From 0 to 1, where the alarm is raised."""
        with self._database.read() as transaction:
            statuses = [each for agent in drift.statuses(transaction).values() for each in agent]
        return next((each.evidence for each in statuses if each.metric == CRITERION), 0.0)

    def _newly_judged(self) -> list[Answer]:
        answers = []
        for customer, release in list(self._unjudged.items()):
            if (answer := self._answer_to(release, customer)) is None:
                break
            answers.append(answer)
            del self._unjudged[customer]
        return answers

    def _answer_to(self, release: Release, customer: int) -> Answer | None:
        trace_id = release.trace_ids.get(customer)
        if release.error:
            raise DemoFailed(f"The agent could not answer: {release.error}")
        return self.answer(trace_id) if trace_id else None


def _answer(transaction: Transaction, trace_id: str) -> Answer | None:
    for record in reader.newest(transaction, Search(trace_ids=[trace_id]), 1, reader.WHOLE):
        if (result := record.latest_results.get(CRITERION)) and record.case:
            if result.score is None:
                raise DemoFailed(f"An answer got no score ({result.reason}): {result.explanation}")
            return Answer(record.case.invocation, result)
    return None
