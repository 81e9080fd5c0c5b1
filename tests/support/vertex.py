"""Google's services on loopback, behind the real SDKs: Vertex evaluation, its prompt bucket, and Gemini."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from harnest_otel.demo.judge_rules import answer

COHERENCE_PROMPT = b"name: coherence\nprompt_template: 'Rate the coherence of {response} as an answer to {prompt}.'\n"


class Google(ThreadingHTTPServer):
    """`statuses` answer the next requests, one each. After them every evaluation gets `result`."""

    def __init__(self, score):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.result = {"score": score, "explanation": "As scripted."}
        self.finish_reason = "STOP"
        self.statuses = []
        self.requests = []
        self.strays = []
        self.answering = threading.Event()
        self.answering.set()


class Handler(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.server.strays.append(self.path)
        self.reply(403, {})

    def do_GET(self):
        listing = {"items": [{"name": "metrics/coherence/v1.yaml"}]}
        self.reply(200, COHERENCE_PROMPT if "alt=media" in self.path else listing)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
        self.server.answering.wait()
        if self.server.statuses:
            status = self.server.statuses.pop(0)
            self.reply(status, {"error": {"code": status, "message": "A scripted fault."}})
        elif self.path.endswith(":generateContent"):
            content = {"role": "model", "parts": [{"text": answer(body["contents"][0]["parts"][0]["text"])}]}
            usage = {"promptTokenCount": 100, "candidatesTokenCount": 20, "thoughtsTokenCount": 5}
            candidate = {"content": content, "finishReason": self.server.finish_reason}
            self.reply(200, {"candidates": [candidate], "usageMetadata": usage})
        else:
            self.reply(200, {"metricResults": [self.server.result]})

    def reply(self, status, document):
        body = document if isinstance(document, bytes) else json.dumps(document).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def vertex(monkeypatch, tmp_path, score=1.0):
    """Signs in with an API key alone. The server is also the proxy, so a request to any other host ends here."""
    with Google(score) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        for name in ("GOOGLE_VERTEX_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "STORAGE_EMULATOR_HOST"):
            monkeypatch.setenv(name, server.url)
        for name, value in {"https_proxy": server.url, "no_proxy": "127.0.0.1"}.items():
            monkeypatch.setenv(name, value)
            monkeypatch.setenv(name.upper(), value)
        monkeypatch.setenv("GOOGLE_API_KEY", "fake-key")
        monkeypatch.setenv("CLOUDSDK_CONFIG", str(tmp_path))
        try:
            yield server
        finally:
            server.answering.set()
            server.shutdown()
        assert not server.strays


def sign_in_to_project(monkeypatch, tmp_path):
    """Application Default Credentials whose token is still fresh, so that none is asked for."""
    user = {"type": "authorized_user", "client_id": "fake", "client_secret": "fake", "refresh_token": "fake"}
    file = tmp_path / "credentials.json"
    file.write_text(json.dumps({**user, "token": "fake-token", "expiry": "2999-01-01T00:00:00Z"}))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(file))
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "fake-project")
    monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", "europe-west4")
