"""One loopback server: the scripted model, the OTLP sink, and the transcript of what was said and run."""

import copy
import gzip
import json
import socketserver
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from typing import Any

from recorder import replies
from recorder.script import Json

_SNAPSHOTS = {"gpt-5-mini": "-2025-08-07", "gpt-5-nano": "-2025-08-07"}


@dataclass
class Transcript:
    scenario: str = ""
    session: str = ""
    style: Json = field(default_factory=dict)
    """How this framework names a transfer and the argument of an agent used as a tool."""
    bodies: dict[str, bytes] = field(default_factory=dict)
    """The export requests by file name, in arrival order."""
    turns: list[Json] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    setup: Json = field(default_factory=dict)


class Lab(socketserver.ThreadingTCPServer):
    """An application calls `on_NAME` by posting its arguments to `/control/NAME`."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, script: Json) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.script, self.lock = script, threading.Lock()
        self.transcript = Transcript()
        self.finished: dict[str, Transcript] = {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Clients drop their keep-alive connections when they exit."""

    def on_begin(self, scenario: str, session: str, style: Json) -> None:
        self.transcript = Transcript(scenario, session, style)

    def on_documents(self) -> Json:
        return {"documents": self.script["scenarios"][self.transcript.scenario][0].get("docs", [])}

    def on_turn(self, index: int) -> None:
        self.transcript.turns.append(
            {"script": self.script["scenarios"][self.transcript.scenario][index], "served": []}
        )

    def on_tool(self, name: str, args: Json) -> Json:
        """Tells a running tool what to return and how long to take: the first one listed ends last."""
        for index, call in enumerate(self.transcript.turns[-1]["served"][-1]["calls"]):
            if (call["name"], call["args"]) == (name, args) and not call.get("ran"):
                call["ran"] = True
                return {"result": call["result"], "error": call["error"], "sleep": 0.25 if index == 0 else 0.12}
        self.transcript.problems.append(f"unscripted tool call {name} {args}")
        return {"result": None, "error": "unscripted", "sleep": 0}

    def on_turn_end(self, answer: str | None, error: str | None) -> None:
        self.transcript.turns[-1].update(answer=answer, error=error, end_ns=time.time_ns())

    def on_end(self) -> None:
        self.finished[self.transcript.scenario], self.transcript = self.transcript, Transcript()

    def next_step(self, model: str) -> Json:
        turn, style = self.transcript.turns[-1], self.transcript.style
        steps, served = turn["script"]["steps"], turn["served"]
        if len(served) < len(steps):
            step: Json = copy.deepcopy(steps[len(served)])
        else:
            self.transcript.problems.append("more model calls than scripted")
            step = {"agent": "main", "text": None, "calls": [], "http_error": 500}
        for call in step["calls"]:
            call["id"] = replies.new_id("call_")
            if call.get("kind") == "transfer":
                call.update(style["transfer"])
            elif call.get("kind") == "delegate":
                call.update(name=self.script["sub"]["name"], args={style["delegate_arg"]: call["request"]})
        step.update(model=model, response_model=model + _SNAPSHOTS.get(model, ""))
        served.append(step)
        return step


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Lab

    def log_message(self, *_: Any) -> None:
        """The transcript is the record."""

    def do_POST(self) -> None:
        body, lab, path = self._read(), self.server, self.path.partition("?")[0]
        if path in ("/v1/traces", "/v1/logs"):
            is_json = "json" in self.headers["Content-Type"]
            with lab.lock:
                bodies = lab.transcript.bodies
                bodies[f"{len(bodies) + 1:03}.{path.removeprefix('/v1/')}.{'json' if is_json else 'pb'}"] = body
            self._send({} if is_json else b"")
        elif path.startswith("/control/"):
            with lab.lock:
                reply = getattr(lab, f"on_{path.removeprefix('/control/')}")(**json.loads(body))
            self._send(reply or {})
        elif path.endswith(("/chat/completions", "/responses", ":generateContent", ":streamGenerateContent")):
            self._answer(path, json.loads(body))
        else:
            lab.transcript.problems.append(f"unexpected request {path}")
            self._send({}, 404)

    def _answer(self, path: str, request: Json) -> None:
        is_gemini = path.endswith("Content")
        with self.server.lock:
            step = self.server.next_step(path.rpartition("/")[2].partition(":")[0] if is_gemini else request["model"])
        time.sleep(0.06)
        if status := step.get("http_error"):
            self._send(replies.error(status, is_gemini), status)
            return
        if is_gemini:
            reply = replies.gemini(step, "stream" in path)
        else:
            reply = (replies.responses if path.endswith("/responses") else replies.chat)(step, request)
        if isinstance(reply, dict):
            self._send(reply)
        else:
            self._stream(reply)

    def _read(self) -> bytes:
        if self.headers.get("Transfer-Encoding") == "chunked":
            body = b""
            while size := int(self.rfile.readline(), 16):
                body += self.rfile.read(size)
                self.rfile.readline()
            self.rfile.readline()
        else:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        return gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body

    def _send(self, content: Json | bytes, status: int = 200) -> None:
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/x-protobuf" if body is content else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def _stream(self, events: list[Any]) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for event in events:
            head = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
            data = f"{head}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            time.sleep(0.008)
        self.wfile.write(b"0\r\n\r\n")
