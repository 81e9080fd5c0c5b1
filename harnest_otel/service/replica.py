"""One `serve` process: starts its roles, reloads them on SIGHUP, and drains them on SIGTERM."""

import asyncio
import gc
import logging
import os
import signal
import socket
import threading
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress

from starlette.types import ASGIApp

from harnest_otel.config import Config
from harnest_otel.console.access import Access
from harnest_otel.console.middleware import CLOSED, ConsoleMiddleware
from harnest_otel.console.site import STORE_SIZE_SECONDS, Receivers, Reload, ReplicaState, Site
from harnest_otel.export.health import ProcessHealth
from harnest_otel.export.prometheus import Snapshot
from harnest_otel.export.sinks import DESTINATIONS, sinks_of
from harnest_otel.model import Unavailable
from harnest_otel.otlp.grpc import grpc_server
from harnest_otel.otlp.http import http_app
from harnest_otel.otlp.messages import Rejection
from harnest_otel.otlp.reception import Refusal
from harnest_otel.redact import Redactor
from harnest_otel.service.certificates import Certificates
from harnest_otel.service.evaluate.assignment import WorkerSettings
from harnest_otel.service.evaluate.capacity import most_assemblers
from harnest_otel.service.evaluate.supervisor import Supervisor
from harnest_otel.service.export import leadership
from harnest_otel.service.export.drift_detection import watching
from harnest_otel.service.export.forwarding import OutboxSender
from harnest_otel.service.export.housekeeping import housekeeping, start_own_counts_at_zero
from harnest_otel.service.export.notifying import StoreOutageNotifier, notifying
from harnest_otel.service.export.sampling_control import STEER_SECONDS, SamplingControl
from harnest_otel.service.export.scraping import Scraper, snapshot
from harnest_otel.service.listeners import CLOSE_SECONDS, HttpListener, allow_many_connections, bind_grpc
from harnest_otel.service.memory import share_one_heap
from harnest_otel.service.periodic import PeriodicTask, run_periodically
from harnest_otel.service.receive import pressure
from harnest_otel.service.receive.receiver import TRACE_TOO_LARGE, Receiver
from harnest_otel.service.reloading import RunningConfig
from harnest_otel.service.settings import ServiceRole, Settings
from harnest_otel.service.status import status_app
from harnest_otel.store.opening import open_database, redaction_key
from harnest_otel.store.queues import traces
from harnest_otel.store.size import size_in_bytes

logger = logging.getLogger(__name__)

_THREAD_EXIT_SECONDS = 2.0
_SILENCE_SECONDS = 10.0
_SCALE_SECONDS = 5.0
_EXIT_SECONDS = 28.0
"""Inside the 30 s that Kubernetes gives by default."""


class Replica:
    def __init__(self, settings: Settings) -> None:
        """Raises UserError, as `run` does until the replica is ready."""
        share_one_heap()
        self._settings = settings
        self._running = RunningConfig(settings.config_path, _check_config)
        self._state = ReplicaState(roles=settings.roles, config_file=settings.config_path)
        self._certificates = Certificates(settings.tls) if settings.tls else None
        self._database = open_database(settings.database_url)
        self._health = ProcessHealth(settings.roles)
        self._pressure = pressure.Pressure(self._database, self.config)
        self._checked_at = time.monotonic()
        self._health.store_up.set_function(self._store_up)
        self._leadership: leadership.Leadership | None = None
        self._supervisor: Supervisor | None = None
        self._threads: list[threading.Thread] = []
        self._stop_threads = threading.Event()
        self._stopping = asyncio.Event()
        self._reload_wanted = threading.Event()

    def config(self) -> Config:
        return self._running.config

    async def run(self) -> None:
        loop, settings = asyncio.get_running_loop(), self._settings
        loop.add_signal_handler(signal.SIGHUP, self._reload_wanted.set)
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, self._stop)
        allow_many_connections()
        # Left in reverse: intake stops while the workers drain, and `/metrics` goes just before the store.
        async with AsyncExitStack() as stack:
            stack.push_async_callback(asyncio.to_thread, self._close_store)
            status = HttpListener(settings.host, settings.port, "--port", self._certificates)
            stack.push_async_callback(status.stop)
            stack.push_async_callback(asyncio.to_thread, self._wind_down)
            if ServiceRole.EVALUATE in settings.roles:
                await asyncio.to_thread(self._start_evaluating)
            if ServiceRole.EXPORT in settings.roles:
                await asyncio.to_thread(self._start_exporting, status)
            if ServiceRole.RECEIVE in settings.roles:
                await self._start_receiving(stack)
            self._checked_at = time.monotonic()
            self._start_thread(PeriodicTask("Checking the store", self._check_store, pressure.CHECK_SECONDS))
            self._start_thread(PeriodicTask("Looking for frozen replicas", self._unlock, 2))
            self._start_thread(PeriodicTask("Measuring the store", self._measure_store, STORE_SIZE_SECONDS))
            self._start_thread(PeriodicTask("Reloading", self._reload_if_wanted, 0.2))
            status.start(status_app(self._health, self._snapshot, self._not_ready, self._console()))
            # What is loaded by now stays for good. Searching it for cycles would hold up acknowledgements.
            gc.freeze()
            logger.info("Ready, storing in %s. Metrics: %s/metrics", self._database.description, status.url)
            await self._stopping.wait()
            logger.info("Stopping.")
            if self._supervisor:
                self._supervisor.terminate_all()

    def _stop(self) -> None:
        """A store that has stopped answering must not keep the process alive. Its leases just run out."""

        def give_up() -> None:
            logger.error("Still waiting after %g s, so stopping now. Nothing acknowledged is lost.", _EXIT_SECONDS)
            os._exit(1)

        deadline = threading.Timer(_EXIT_SECONDS, give_up)
        deadline.daemon = True
        deadline.start()
        self._stopping.set()

    def _check_store(self) -> None:
        self._pressure.check()
        self._checked_at = time.monotonic()

    def _store_up(self) -> bool:
        """A server that has frozen gives no error: the check just never returns."""
        return self._pressure.store_up and time.monotonic() - self._checked_at < _SILENCE_SECONDS

    def _unlock(self) -> None:
        if self._store_up() and (ended := self._database.end_stalled_sessions()):
            logger.warning("Ended %d database session(s) that held locks for a process that had stopped.", ended)

    def _measure_store(self) -> None:
        size = size_in_bytes(self._database)
        self._health.store_size.set(size)
        self._state.store_sizes.append((time.time(), size))

    def _start_evaluating(self) -> None:
        with self._database.read() as transaction:
            settings = WorkerSettings(self._database.url, redaction_key(transaction), self._settings.log)
        most = most_assemblers()
        self._supervisor = Supervisor(settings, lambda role: self._health.worker_restarts.labels(role).inc(), most)
        plan = self._running.plan = self._supervisor.follow(self.config())
        names = dict.fromkeys(name for profile in reversed(plan.profiles) for name in profile.criteria)
        logger.info("Criteria: %s.", ", ".join(names) or "none")
        self._start_thread(PeriodicTask("Watching the workers", self._supervisor.restart_dead_workers, 1))
        if most > 1:
            self._start_thread(PeriodicTask("Scaling the assemblers", self._scale, _SCALE_SECONDS))

    def _scale(self) -> None:
        assert self._supervisor
        with self._database.read() as transaction:
            waited = traces.longest_unclaimed(transaction)
        self._supervisor.scale(waited, time.monotonic())

    def _start_exporting(self, status: HttpListener) -> None:
        database = self._database
        lease = self._leadership = leadership.Leadership(database, status.address)
        self._health.leader.set_function(lease.held)
        lease.renew()
        start_own_counts_at_zero(database)
        self._start_thread(PeriodicTask("Holding the export lease", lease.renew, leadership.RENEW_SECONDS))
        self._start_thread(*housekeeping(database, self.config), while_true=lease.held)
        console_url = self._console_url(status)
        announcing = notifying(database, self.config, console_url)
        self._start_thread(watching(database, self.config), *announcing, while_true=lease.held)
        outages = StoreOutageNotifier(self.config, console_url, self._store_up, lease.held)
        self._start_thread(PeriodicTask("Announcing the store's outages", outages.step, 5))
        steer = PeriodicTask("Steering sampling", SamplingControl(database, self.config).step, STEER_SECONDS)
        self._start_thread(steer, while_true=lease.held)
        for name in DESTINATIONS:
            sender = OutboxSender(database, self.config, name, lease.held)
            self._start_thread(PeriodicTask(f"Sending to {name}", sender.step, 0.25))

    def _console_url(self, status: HttpListener) -> str:
        """Without `--external-url`, links go to the address on which this replica listens."""
        external, host = self._settings.external_url, self._settings.host
        own = status.url.replace(f"[{host}]" if ":" in host else host, socket.gethostname(), 1)
        return (external.origin or (own if host in ("0.0.0.0", "::") else status.url)) + external.prefix

    async def _start_receiving(self, stack: AsyncExitStack) -> None:
        settings = self._settings
        self._health.start_at_zero(Refusal, [*Rejection, TRACE_TOO_LARGE])
        receiver = Receiver(self._database, self.config, self._pressure, self._health)
        http = HttpListener(settings.host, settings.http_port, "--http-port", self._certificates)
        grpc = grpc_server(receiver, settings.otlp_tokens)
        stack.push_async_callback(lambda: asyncio.gather(http.stop(), grpc.stop(CLOSE_SECONDS)))
        grpc_address = bind_grpc(grpc, settings.host, settings.grpc_port, self._certificates)
        http.start(http_app(receiver, settings.otlp_tokens))
        await grpc.start()
        logger.info("Receiving OTLP on %s (gRPC) and %s (HTTP).", grpc_address, http.url)

    def _console(self) -> ASGIApp:
        settings = self._settings
        access = Access(
            host=settings.host,
            allowed_hosts=settings.allowed_hosts,
            tokens=settings.console_tokens,
            open_to_all=settings.open_console,
            external_url=settings.external_url,
        )
        if access.closed:
            logger.warning(CLOSED)
        receivers = Receivers(
            grpc_port=settings.grpc_port,
            http_port=settings.http_port,
            tls=bool(settings.tls),
            needs_token=bool(settings.otlp_tokens()),
        )
        return ConsoleMiddleware(Site(self._database, self.config, access, receivers, self._state))

    def _start_thread(self, *tasks: PeriodicTask, while_true: Callable[[], bool] = lambda: True) -> None:
        thread = threading.Thread(
            target=run_periodically, args=(self._stop_threads, *tasks), kwargs={"while_true": while_true}, daemon=True
        )
        thread.start()
        self._threads.append(thread)

    def _snapshot(self, scraper: Scraper) -> Snapshot | None:
        if self._leadership and self._leadership.held() and self._store_up():
            return snapshot(self._database, self.config(), scraper)
        return None

    def _not_ready(self) -> str | None:
        if self._stopping.is_set():
            return "stopping"
        return None if self._store_up() else pressure.STORE_DOWN

    def _reload_if_wanted(self) -> None:
        if not self._reload_wanted.is_set():
            return
        self._reload_wanted.clear()
        reload = Reload(time.time(), error="It failed for a reason that is in the log.")
        try:
            reload = self._running.reload(self._supervisor.follow if self._supervisor else None)
        finally:
            self._state.last_reload = reload
            self._health.reload_ok.set(reload.error is None)

    def _wind_down(self) -> None:
        if self._supervisor:
            self._supervisor.stop()
        self._stop_threads.set()
        deadline = time.monotonic() + _THREAD_EXIT_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
        if self._leadership and self._store_up():
            with suppress(Unavailable):
                self._leadership.resign()

    def _close_store(self) -> None:
        """Leaves all of SQLite's data in the one file, which is what people copy."""
        try:
            self._database.erase_deleted()
        except Unavailable as error:
            logger.warning("Keep the -wal file with the store: %s", error)
        self._database.close()


def _check_config(config: Config) -> None:
    """Raises UserError for what only these parts can tell, such as a certificate that cannot be read."""
    Redactor(config.redaction, b"")
    for sink in sinks_of(config).values():
        sink.connect().close()
