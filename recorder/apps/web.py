"""A turn inside a real, instrumented WSGI request."""

import json
import socketserver
import threading
import urllib.request
from collections.abc import Callable
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer

from opentelemetry.instrumentation.wsgi import OpenTelemetryMiddleware


class _Server(WSGIServer):
    def server_bind(self) -> None:
        """Without the look-up of the machine's name."""
        socketserver.TCPServer.server_bind(self)
        self.server_name, self.server_port = self.server_address
        self.setup_environ()


def over_http(ask: Callable[[str], str | None], route: str, text: str, traceparent: str | None) -> str | None:
    """Without a remote parent, a health check with no agent in it comes first."""
    answers = []

    def app(environ: dict[str, Any], start_response: Callable[..., object]) -> list[bytes]:
        if environ["PATH_INFO"] == route:
            answers.append(ask(environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"])).decode()))
        start_response("200 OK", [("Content-Type", "application/json")])
        return [json.dumps(answers).encode()]

    with _Server(("127.0.0.1", 0), WSGIRequestHandler) as server:
        server.set_app(OpenTelemetryMiddleware(app))
        base = f"http://127.0.0.1:{server.server_port}"
        turn = urllib.request.Request(base + route, text.encode(), {"traceparent": traceparent} if traceparent else {})
        for request in [turn] if traceparent else [f"{base}/healthz", turn]:
            client = threading.Thread(target=_fetch, args=[request])
            client.start()
            server.handle_request()
            client.join()
    return answers[0]


def _fetch(request: urllib.request.Request | str) -> None:
    with urllib.request.urlopen(request, timeout=60) as response:
        response.read()
