"""The service's stages in one thread, on a SQLite store, with no network and no waiting."""

from collections.abc import Iterable
from pathlib import Path

from harnest_otel.config import Config
from harnest_otel.model import Signal
from harnest_otel.otlp.protobuf import parse_protobuf
from harnest_otel.otlp.split import Splitter
from harnest_otel.pipeline.alarms.detect import advance
from harnest_otel.pipeline.live.assemble import Assembler
from harnest_otel.pipeline.live.schedule_jobs import JobScheduler
from harnest_otel.pipeline.plan.profiles import make_plan
from harnest_otel.pipeline.totals.merge import fold
from harnest_otel.rebuild import genai_markers
from harnest_otel.redact import Redactor
from harnest_otel.store.database import url_of_folder
from harnest_otel.store.opening import open_database
from harnest_otel.store.queues import intake


class Pipeline:
    def __init__(self, folder: Path, config: Config) -> None:
        self.database = database = open_database(url_of_folder(folder))
        self._config, plan = config, make_plan(config)[0]
        self._assembler = Assembler(database, plan, Redactor(config.redaction, b"key"), JobScheduler(database, plan))

    def run(self, bodies: Iterable[bytes], *, totals: bool = True) -> None:
        splitter, quiet = Splitter(genai_markers()), self._config.assembly.quiet_seconds
        for body in bodies:
            fragments = splitter.split(Signal.TRACES, parse_protobuf(Signal.TRACES, body)).fragments
            with self.database.write() as transaction:
                intake.append(transaction, [intake.Packed.of(fragment) for fragment in fragments], quiet)
        self.database.clock_offset += quiet + 1
        while self._assembler.step():
            pass
        if totals:
            fold(self.database, self._config.labels)
            advance(self.database, self._config)
