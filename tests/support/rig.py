"""The service's parts joined in one process, on a clock that the test moves."""

import asyncio
import json
from itertools import count

from prometheus_client import generate_latest

from harnest_otel.config import load_config
from harnest_otel.export.health import ProcessHealth
from harnest_otel.export.sinks import DESTINATIONS
from harnest_otel.model import Signal
from harnest_otel.pipeline.live.assemble import Assembler
from harnest_otel.pipeline.live.match_scores import ScoreMatcher
from harnest_otel.pipeline.live.run_jobs import Evaluator
from harnest_otel.pipeline.live.schedule_jobs import JobScheduler
from harnest_otel.pipeline.plan.profiles import make_plan
from harnest_otel.redact import Redactor
from harnest_otel.service.export.forwarding import OutboxSender
from harnest_otel.service.export.housekeeping import housekeeping
from harnest_otel.service.export.scraping import Scraper, snapshot
from harnest_otel.service.receive.pressure import Pressure
from harnest_otel.service.receive.receiver import Receiver
from harnest_otel.store.opening import redaction_key
from harnest_otel.store.queues import jobs
from harnest_otel.store.records import invocations, results
from tests.support.export_requests import agent_turn, traces
from tests.support.service import Samples

_strangers = count()


def turn_spans(trace, **options):
    return list(agent_turn(trace, **options).resource_spans[0].scope_spans[0].spans)


class Rig:
    def __init__(self, database, folder, config=None):
        self.database = database
        path = folder / "config.json"
        path.write_text(json.dumps(config or {}))
        self.config = load_config(path)
        self.plan, self.metrics = make_plan(self.config)
        with database.read() as transaction:
            self.redactor = Redactor(self.config.redaction, redaction_key(transaction))
        self.pressure = Pressure(database, lambda: self.config)
        self.receiver = Receiver(database, lambda: self.config, self.pressure, ProcessHealth(()))
        self.scheduler = JobScheduler(database, self.plan)
        self.assembler = self.another_assembler()
        self.matcher = ScoreMatcher(database, self.plan)

    def another_assembler(self):
        return Assembler(self.database, self.plan, self.redactor, self.scheduler)

    def receive(self, request, signal=Signal.TRACES):
        return asyncio.run(self.receiver.accept(signal, request, request.ByteSize()))

    def receive_spans(self, *spans, **options):
        return self.receive(traces(*spans, **options))

    def receive_turn(self, trace, **options):
        return self.receive(agent_turn(trace, **options))

    def skip(self, seconds):
        """Time passes with no worker running."""
        self.database.clock_offset += seconds

    def wait(self, seconds):
        """Time passes, and then all that is due is assembled."""
        self.skip(seconds)
        while self.assembler.step() or self.scheduler.close_idle_conversations() or self.scheduler.expire_jobs():
            pass
        while self.matcher.step():
            pass

    def evaluate(self, until=None):
        """Runs the evaluator until the condition holds, by default until no job is due."""

        async def run():
            stop = asyncio.Event()
            work = asyncio.create_task(Evaluator(self.database, self.plan, self.metrics, self.redactor).work(stop))
            async with asyncio.timeout(120):
                while not work.done() and not await asyncio.to_thread(until or self._no_job_is_due):  # noqa: ASYNC110
                    await asyncio.sleep(0.05)
            stop.set()
            await work

        asyncio.run(run())

    def tidy_up(self):
        for task in housekeeping(self.database, lambda: self.config):
            while task.step():
                pass

    def forward(self):
        for destination in DESTINATIONS:
            sender = OutboxSender(self.database, lambda: self.config, destination)
            while sender.step():
                pass

    def scrape(self, scraper=None):
        scraper = scraper or Scraper(f"stranger {next(_strangers)}", prometheus=False)
        return Samples(generate_latest(snapshot(self.database, self.config, scraper)).decode())

    def stored(self):
        with self.database.read() as transaction:
            return invocations.select_stored(transaction)

    def results(self):
        """For each stored invocation, its results by name."""
        ids = [each.id for each in self.stored()]
        with self.database.read() as transaction:
            found = results.load_live(transaction, ids)
        return [{result.metric: result for result in found[row_id]} for row_id in ids]

    def _no_job_is_due(self):
        with self.database.read() as transaction:
            return not set(jobs.queues_with_work(transaction)) - {jobs.IDLE_QUEUE}
