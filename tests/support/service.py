"""The real `harnest-otel serve`, as a process."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

from harnest_otel.service.listeners import join_address
from tests.support.programs import eventually, free_port

QUICK = {"quiet_seconds": 0.3, "max_wait_seconds": 2, "conversation_idle_seconds": 1}


def family_of(pid):
    """The process and its descendants, or nothing when it has gone."""
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        return [parent, *parent.children(recursive=True)]
    return []


class Samples:
    """One scrape."""

    def __init__(self, text):
        self.text = text
        self.samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def select(self, name, **labels):
        return [each for each in self.samples if each.name == name and labels.items() <= each.labels.items()]

    def sum(self, name, **labels):
        return sum(each.value for each in self.select(name, **labels))

    def by(self, name, label, **labels):
        values = {each.labels[label] for each in self.select(name, **labels) if each.value}
        return {value: self.sum(name, **labels, **{label: value}) for value in values}


class Service:
    def __init__(self, folder, config=None, *, database=None, env=None, flags=(), client=None, host="127.0.0.1"):
        self.folder, self.host = Path(folder), host
        self.folder.mkdir(parents=True, exist_ok=True)
        self.grpc_port, self.http_port, self.port = free_port(), free_port(), free_port()
        scheme = "https" if "--tls-cert" in flags else "http"
        self.url, self.otlp_url = (f"{scheme}://{join_address(host, port)}" for port in (self.port, self.http_port))
        self.config_path, self.log_path = self.folder / "config.json", self.folder / "log"
        self.configure(config or {})
        self.store_flags = ["--database", database] if database else ["--data", str(self.folder / "data")]
        ports = ["--grpc-port", self.grpc_port, "--http-port", self.http_port, "--port", self.port]
        words = ["serve", "--config", self.config_path, *self.store_flags, "--host", host, *ports, *flags]
        self.argv = [sys.executable, "-m", "harnest_otel", *map(str, words)]
        self.env = {**os.environ, **(env or {})}
        self.client = client or httpx.Client(timeout=30)
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, error, *_):
        self.kill()
        self.client.close()
        if error:
            print(self.log)

    @property
    def log(self):
        return self.log_path.read_text()

    def configure(self, config):
        self.config_path.write_text(json.dumps({**config, "assembly": QUICK | config.get("assembly", {})}))

    def launch(self):
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(self.argv, stdout=log, stderr=log, env=self.env, process_group=0)

    def start(self):
        self.launch()
        return self.wait_until_ready()

    def wait_until_ready(self):
        def ready():
            assert self.process.poll() is None, self.log
            with suppress(httpx.TransportError):
                return self.client.get(f"{self.url}/readyz").is_success

        eventually(ready, 180, "readiness")
        return self

    def signal_all(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def kill(self):
        self.signal_all(signal.SIGKILL)
        self.process.wait()

    def stop(self):
        """SIGTERM, and the exit status."""
        self.process.terminate()
        return self.process.wait(60)

    def processes(self):
        return family_of(self.process.pid)

    def worker(self, kind):
        for each in self.processes()[1:]:
            with suppress(psutil.NoSuchProcess):
                if kind in each.cmdline():
                    return each
        return None

    def post(self, body, path="/v1/traces", content_type="application/x-protobuf", **headers):
        return self.client.post(self.otlp_url + path, content=body, headers={"content-type": content_type, **headers})

    def send(self, *bodies):
        for body in bodies:
            self.post(body).raise_for_status()

    def scrape(self):
        """Twice, since a scraper is shown a new series at zero first."""
        self.client.get(f"{self.url}/metrics")
        return Samples(self.client.get(f"{self.url}/metrics").raise_for_status().text)

    def wait_for(self, name, value, seconds=90, **labels):
        """The first scrape in which the series add up to at least `value`."""

        def reached():
            samples = self.scrape()
            return samples if samples.sum(name, **labels) >= value else None

        eventually(reached, seconds, f"{name}{labels} reaching {value}")
        return self.scrape()
