"""A real Prometheus and Alertmanager on the shipped files, with only their addresses and intervals changed."""

import json
import math
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import yaml

from tests.deploy.shipped import DEPLOY, read_yaml
from tests.support.programs import eventually, free_port, require, running


class Monitoring:
    def __init__(self, prometheus):
        self._prometheus = prometheus
        self._started = time.time()
        self.notified = []
        """Pairs of a receiver's name and an alert."""

    def api(self, path, **parameters):
        reply = httpx.get(f"http://{self._prometheus}/api/v1/{path}", params=parameters, timeout=30).json()
        assert reply["status"] == "success", (parameters, reply)
        return reply["data"]

    def since_start(self, path, **parameters):
        return self.api(path, start=self._started, end=time.time(), **parameters)

    def labels_with_data(self, expression, *, instant=False):
        if instant:
            found = [each | {"values": [each["value"]]} for each in self.api("query", query=expression)["result"]]
        else:
            found = self.since_start("query_range", query=expression, step=3)["result"]
        return [each["metric"] for each in found if any(math.isfinite(float(value)) for _, value in each["values"])]


@contextmanager
def monitor(folder, port):
    programs = require("prometheus"), require("prometheus-alertmanager")
    prometheus, alertmanager = (f"127.0.0.1:{free_port()}" for _ in programs)
    monitoring = Monitoring(prometheus)
    with ExitStack() as stack:
        webhook = stack.enter_context(_webhook(monitoring.notified))
        flags = [
            f"--config.file={_prometheus_config(folder, port, alertmanager)}",
            f"--storage.tsdb.path={folder / 'tsdb'}",
            f"--web.listen-address={prometheus}",
            "--enable-feature=exemplar-storage",
        ]
        stack.enter_context(running([programs[0], *flags], folder / "prometheus.log"))
        flags = [
            f"--config.file={_alertmanager_config(folder, webhook)}",
            f"--storage.path={folder / 'alertmanager'}",
            f"--web.listen-address={alertmanager}",
            "--cluster.listen-address=",
        ]
        stack.enter_context(running([programs[1], *flags], folder / "alertmanager.log"))
        eventually(lambda: is_ready(prometheus) and is_ready(alertmanager), what="Prometheus and Alertmanager")
        yield monitoring


def is_ready(address):
    with suppress(httpx.TransportError):
        return httpx.get(f"http://{address}/-/ready").is_success


def _prometheus_config(folder, port, alertmanager):
    shipped = DEPLOY / "prometheus"
    (folder / "rules").symlink_to(shipped / "rules")
    settings = (shipped / "settings.yaml").read_text()
    (folder / "settings.yaml").write_text(settings.replace("localhost:9464", f"127.0.0.1:{port}"))
    config = read_yaml(shipped / "prometheus.yaml")
    config["global"] = {"scrape_interval": "3s", "evaluation_interval": "3s"}
    config["alerting"] = {"alertmanagers": [{"static_configs": [{"targets": [alertmanager]}]}]}
    ours = config["scrape_configs"][0]
    del ours["dns_sd_configs"]
    # Many sites put such a label on every target.
    ours["static_configs"] = [{"targets": [f"127.0.0.1:{port}"], "labels": {"environment": "of-the-cluster"}}]
    config["scrape_configs"] = [ours]
    return _written(folder / "prometheus.yaml", config)


def _alertmanager_config(folder, webhook):
    config = read_yaml(DEPLOY / "alertmanager/alertmanager.yaml")
    config["route"]["group_wait"] = "1s"
    config["receivers"] = [
        {"name": each["name"], "webhook_configs": [{"url": webhook}]} for each in config["receivers"]
    ]
    return _written(folder / "alertmanager.yaml", config)


def _written(path, config):
    path.write_text(yaml.safe_dump(config))
    return path


@contextmanager
def _webhook(notified):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            notified.extend((message["receiver"], alert) for alert in message["alerts"])
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
