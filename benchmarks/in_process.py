"""The service's stages in one thread, on a SQLite store, with no network and no waiting."""

from collections.abc import Iterable
from pathlib import Path

from harnest_otel.config import Config
from harnest_otel.export.health import ProcessHealth
from harnest_otel.model import Signal
from harnest_otel.model.garbage import collect_rarely
from harnest_otel.otlp.protobuf import parse_protobuf
from harnest_otel.pipeline.alarms.detect import advance
from harnest_otel.pipeline.live.assemble import Assembler
from harnest_otel.pipeline.live.schedule_jobs import JobScheduler
from harnest_otel.pipeline.plan.profiles import make_plan
from harnest_otel.pipeline.totals.merge import fold
from harnest_otel.redact import Redactor
from harnest_otel.service.receive.pressure import Pressure
from harnest_otel.service.receive.receiver import Receiver
from harnest_otel.store.database import url_of_folder
from harnest_otel.store.opening import open_database


class Pipeline:
    def __init__(self, folder: Path, config: Config) -> None:
        collect_rarely()
        self.database = database = open_database(url_of_folder(folder))
        self._config, plan = config, make_plan(config)[0]
        self._receiver = Receiver(database, lambda: config, Pressure(database, lambda: config), ProcessHealth(()))
        self._assembler = Assembler(database, plan, Redactor(config.redaction, b"key"), JobScheduler(database, plan))

    def run(self, bodies: Iterable[bytes], *, totals: bool = True) -> None:
        for body in bodies:
            self._receiver.commit([self._receiver.prepare(Signal.TRACES, parse_protobuf(Signal.TRACES, body), body)])
        self.database.clock_offset += self._config.assembly.quiet_seconds + 1
        while self._assembler.step():
            pass
        if totals:
            fold(self.database, self._config.labels)
            advance(self.database, self._config)
