"""A stand-in for a paid judge: an OpenAI-compatible server on loopback that judges by simple rules."""

import json
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from harnest_otel.demo.judge_rules import answer, embedding

MODEL = "scripted-judge"


@dataclass(slots=True, frozen=True, kw_only=True)
class Fault:
    """A way to misbehave."""

    status: int = 200
    text: str | None = None
    """Replaces the reply, or is the error's message."""
    body: bytes | None = None
    """Replaces the whole HTTP body."""
    cut: bool = False
    """Sends half the reply, with `finish_reason: length`."""
    delay: float = 0
    hang: bool = False
    retry_after: str | None = None
    times: int | None = None
    """How many requests it affects. None is all of them."""


@dataclass(slots=True, frozen=True)
class JudgeRequest:
    path: str
    headers: dict[str, str]
    """Names are in lower case."""
    body: dict[str, Any]

    @property
    def prompt(self) -> str:
        return "\n".join(str(message["content"]) for message in self.body.get("messages", ()))


class ScriptedJudge:
    """A context manager. `reply` may answer a prompt in place of the rules, or return None to leave it to them."""

    def __init__(self, reply: Callable[[str], str | None] | None = None, *, requests_kept: bool = True) -> None:
        self.reply = reply
        self._requests_kept = requests_kept
        self.fault: Fault | None = None
        self.requests: list[JudgeRequest] = []
        self.models: list[dict[str, Any]] = [{"id": MODEL}]
        self.most_at_once = 0
        self._at_once = 0
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._server = _Server(self)
        self.base_url = f"http://127.0.0.1:{self._server.server_port}/v1"

    @property
    def environment(self) -> dict[str, str]:
        return {"OPENAI_BASE_URL": self.base_url, "OPENAI_API_KEY": "scripted", "OPENAI_MODEL": MODEL}

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopped.set()
        self._server.shutdown()
        self._server.server_close()

    def respond(self, request: JudgeRequest) -> tuple[Fault, bytes]:
        with self._lock:
            if self._requests_kept:
                self.requests.append(request)
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
            fault = self.fault or Fault()
            if fault.times is not None:
                self.fault = replace(fault, times=fault.times - 1) if fault.times > 1 else None
        try:
            self._stopped.wait(None if fault.hang else fault.delay)
            return fault, json.dumps(self._document(request, fault)).encode() if fault.body is None else fault.body
        finally:
            with self._lock:
                self._at_once -= 1

    def _document(self, request: JudgeRequest, fault: Fault) -> dict[str, Any]:
        if fault.status != 200:
            return {"error": {"message": fault.text or "A scripted fault."}}
        if request.path.endswith("/embeddings"):
            texts = request.body["input"]
            vectors = [{"index": index, "embedding": embedding(text)} for index, text in enumerate(texts)]
            return {"data": vectors, "usage": {"prompt_tokens": _tokens("".join(texts))}}
        text = fault.text
        if text is None and self.reply:
            text = self.reply(request.prompt)
        if text is None:
            text = answer(request.prompt)
        message = {"role": "assistant", "content": text[: len(text) // 2] if fault.cut else text}
        return {
            "model": request.body["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": "length" if fault.cut else "stop"}],
            "usage": {"prompt_tokens": _tokens(request.prompt), "completion_tokens": _tokens(text)},
        }


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, judge: ScriptedJudge) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.judge = judge


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self) -> None:
        size = int(self.headers["Content-Length"])
        sent = self.rfile.read(size)
        if len(sent) < size:
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        self._send(*self.server.judge.respond(JudgeRequest(self.path, headers, json.loads(sent))))

    def do_GET(self) -> None:
        self._send(Fault(), json.dumps({"data": self.server.judge.models}).encode())

    def _send(self, fault: Fault, body: bytes) -> None:
        self.send_response(fault.status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if fault.retry_after:
            self.send_header("Retry-After", fault.retry_after)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        """Silent."""


def _tokens(text: str) -> int:
    return len(text) // 4 + 1
