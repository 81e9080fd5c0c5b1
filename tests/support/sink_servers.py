"""Loopback stand-ins for Langfuse, Phoenix and Slack, each keeping the rules of the real one's source."""

import json
import re
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class JsonServer:
    """Set `status` to refuse everything, or `allowance` to answer 429 after so many requests."""

    def __init__(self):
        self.status = self.allowance = None
        self.retry_after = 0
        self.requests = []

    def __enter__(self):
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._http.shutdown()
        self._http.server_close()

    def handle(self, path, headers, body):
        self.requests.append(body)
        if self.allowance is not None:
            if not self.allowance:
                return 429, {}
            self.allowance -= 1
        return (self.status, {}) if self.status else self.answer(path, headers, body)


class Slack(JsonServer):
    def __init__(self):
        super().__init__()
        self.messages = []

    def answer(self, path, headers, body):
        if not (message := json.loads(body)).get("text"):
            return 400, "no_text"
        self.messages.append(message)
        return 200, "ok"


class Langfuse(JsonServer):
    """Servers up to August 2026 take one score at a time. Later ones also take a list."""

    def __init__(self):
        super().__init__()
        self.takes_lists = True
        self.scores = {}
        self.writes = 0

    def answer(self, path, headers, body):
        if path != "/api/public/scores":
            return 404, {}
        if headers["authorization"] != f"Basic {b64encode(b'pk-lf-1:sk-lf-1').decode()}":
            return 401, {}
        if len(body) > 1_000_000:
            return 413, {}
        if isinstance(sent := json.loads(body), dict):
            return (200, {"id": sent["id"]}) if self._take(sent) else (400, {})
        if not self.takes_lists:
            return 400, {}
        taken = sum(map(self._take, sent))
        partly = {"accepted": taken, "rejected": len(sent) - taken, "errors": [{"message": "invalid"}]}
        return (202, {"message": "Accepted"}) if taken == len(sent) else (207, partly)

    def _take(self, score):
        valid = (
            score["name"] != "refused"
            and type(score["value"]) is float
            and re.fullmatch("[0-9a-f]{32}/[0-9a-f]{16}", f"{score['traceId']}/{score['observationId']}")
            and not {"sessionId", "datasetRunId", "source"} & score.keys()
        )
        if valid:
            self.scores[score["timestamp"][:10], score["name"], score["id"]] = score
            self.writes += 1
        return bool(valid)


class Phoenix(JsonServer):
    def __init__(self):
        super().__init__()
        self.spans = set()
        self.annotations = {}

    def answer(self, path, headers, body):
        if path != "/v1/span_annotations?sync=true":
            return 404, "Not Found"
        sent = json.loads(body)["data"]
        if missing := {each["span_id"] for each in sent} - self.spans:
            return 404, f"Spans with IDs {', '.join(missing)} do not exist."
        self.annotations |= {(each["span_id"], each["name"], each["identifier"]): each for each in sent}
        return 200, {"data": []}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        owner = self.server.owner
        status, reply = owner.handle(self.path, self.headers, self.rfile.read(int(self.headers["content-length"])))
        is_text = isinstance(reply, str)
        body = (reply if is_text else json.dumps(reply)).encode()
        self.send_response(status)
        self.send_header("content-type", "text/html" if is_text else "application/json")
        self.send_header("content-length", str(len(body)))
        if status == 429:
            self.send_header("retry-after", str(owner.retry_after))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
