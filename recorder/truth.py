"""A transcript as a capture's files. The truth comes from the script and the tools that ran, never from spans."""

import json
import re
import socket
import sys
from typing import Any

from harnest_otel.model import LogRecord, Signal, Span
from harnest_otel.otlp.decode import decode_logs, decode_spans
from harnest_otel.otlp.json_form import parse_json
from harnest_otel.otlp.protobuf import parse_protobuf
from recorder.absence import absent_paths, fields_of
from recorder.lab import Transcript
from recorder.producers import PRODUCERS
from recorder.recording import APPS, WORK
from recorder.script import Json, kind_of

_LOCAL_PATHS = (
    (re.escape(str(WORK)) + r"/\w+/lib/python[\d.]+/", "/app/"),
    (re.escape(str(WORK)) + r"/\w+", "/app"),
    (re.escape(str(APPS)), "/app"),
    (re.escape(sys.base_prefix), "/app/python"),
)


class Departure(Exception):
    """The run did not follow the script, so its truth is unknown."""


def capture_files(script: Json, producer: str, transcript: Transcript | None) -> dict[str, bytes]:
    if transcript is None:
        raise Departure("it did not run")
    if transcript.problems:
        raise Departure("; ".join(transcript.problems))
    invocations = [_invocation(script, transcript.scenario, turn) for turn in transcript.turns]
    files = {name: _anonymous_body(name, body) for name, body in transcript.bodies.items()}
    spans, logs = _telemetry(files)
    if not spans:
        raise Departure("it sent no spans")
    absent = absent_paths(invocations, [turn["end_ns"] for turn in transcript.turns], transcript.session, spans, logs)
    # Without a server span around them, a bare loop's calls and a second instrumentation's copies are traces apart.
    is_bare = PRODUCERS[producer].app == "openai_loop" and not PRODUCERS[producer].vendor
    is_bare_loop = is_bare and any(one["model_calls"] > 1 for one in invocations)
    in_request = kind_of(transcript.scenario) in ("http_server", "remote_parent")
    truth = {
        "producer": producer,
        "scenario": kind_of(transcript.scenario),
        **transcript.setup,
        "service": script["service"],
        "session_id": None if "session_id" in absent else transcript.session,
        "invocations": invocations,
        "absent": fields_of(absent),
        "absent_paths": absent,
        "trace_ids": sorted({span.trace_id for span in spans}),
        "cross_trace": (is_bare_loop or producer == "double_openinference") and not in_request,
    }
    return files | {"truth.json": json.dumps(truth, indent=1, ensure_ascii=False).encode()}


def _invocation(script: Json, scenario: str, turn: Json) -> Json:
    served, steps = turn["served"], turn["script"]["steps"]
    answered = [step for step in served if not step.get("http_error")]
    failed = bool(steps[-1].get("http_error")) or kind_of(scenario) == "tool_crash"
    final = None if failed else steps[-1]["text"]
    if len(served) != len(steps) or turn["answer"] != final or failed != bool(turn["error"]):
        raise Departure(f"{len(served)} of {len(steps)} model calls, answer {turn['answer']!r}, error {turn['error']}")
    requests = [(step, call) for step in answered for call in step["calls"]]
    delegates = any(call.get("kind") == "delegate" for _, call in requests)
    spoken = [step for step in (answered if failed else answered[:-1]) if not (delegates and step["agent"] == "sub")]
    usage = [{"model": step["model"], **step["usage"]} for step in answered]
    return {
        "user_text": turn["script"]["user"],
        "final_response": final,
        "intermediate_texts": [step["text"] for step in spoken if step["text"]],
        "tool_calls": [
            _tool_call(script, answered, step, call) for step, call in requests if call.get("as_tool", True)
        ],
        "handoffs": [{"to": script["sub"]["name"], "via": call["name"]} for _, call in requests if call.get("kind")],
        "retrieved": turn["script"].get("docs", []),
        "failed": failed,
        "model_calls": len(served),
        "failed_model_calls": len(served) - len(answered),
        "models": list(dict.fromkeys(step["model"] for step in served)),
        "response_models": list(dict.fromkeys(step["response_model"] for step in answered)),
        "input_tokens": sum(one["input"] for one in usage),
        "output_tokens": sum(one["output"] for one in usage),
        "cached_input_tokens": sum(one["cached"] for one in usage),
        "reasoning_tokens": sum(one["reasoning"] for one in usage),
        "usage_by_call": usage,
    }


def _tool_call(script: Json, answered: list[Json], step: Json, call: Json) -> Json:
    if not (call.get("kind") or call.get("ran")):
        raise Departure(f"the tool {call['name']} did not run")
    result = call.get("result")
    if call.get("kind") == "delegate":
        later = answered[answered.index(step) + 1 :]
        result = next(other["text"] for other in later if other["agent"] == "sub" and not other["calls"])
    agent = script[step["agent"]]["name"]
    return {
        "name": call["name"],
        "args": call["args"],
        "result": result,
        "error": bool(call.get("error")),
        "agent": agent,
    }


def _message(name: str, body: bytes) -> Any:
    return (parse_json if name.endswith(".json") else parse_protobuf)(Signal(name.split(".")[1]), body)


def _telemetry(files: dict[str, bytes]) -> tuple[list[Span], list[LogRecord]]:
    spans = [span for name, body in files.items() if ".traces." in name for span in decode_spans(_message(name, body))]
    logs = [log for name, body in files.items() if ".logs." in name for log in decode_logs(_message(name, body))]
    return spans, logs


def _anonymous_body(name: str, body: bytes) -> bytes:
    """Without this machine's name and paths, which stack traces hold. Otherwise exactly as sent."""
    if name.endswith(".json"):
        return _anonymous_text(body.decode()).encode()
    message = _message(name, body)
    _anonymise(message)
    return body if message == _message(name, body) else bytes(message.SerializeToString())


def _anonymise(message: Any) -> None:
    for descriptor, value in message.ListFields():
        if descriptor.type == descriptor.TYPE_MESSAGE:
            for item in [value] if hasattr(value, "ListFields") else value:
                _anonymise(item)
        elif isinstance(value, str):
            setattr(message, descriptor.name, _anonymous_text(value))


def _anonymous_text(text: str) -> str:
    for pattern, replacement in _LOCAL_PATHS:
        text = re.sub(pattern, replacement, text)
    return "app-host" if text == socket.gethostname() else text
