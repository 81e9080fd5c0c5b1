"""Further frameworks, and shapes from public bug reports. A sample's truth states only what it is about."""

import json

import pytest

from harnest_otel.otlp.decode import decode_fragments
from harnest_otel.otlp.split import Splitter
from harnest_otel.rebuild import genai_markers, rebuild
from tests.rebuild.spans import PRICES
from tests.support.recordings import further, samples

FIELDS = {"user_text", "final_response", "input_tokens", "output_tokens", "cached_input_tokens", "failed"}


def received(sample):
    """By way of the receiver, which keeps little of a span or a log record that it takes for an ordinary one."""
    splitter = Splitter(genai_markers())
    fragments = [each for one in sample.requests for each in splitter.split(one.signal, one.message()).fragments]
    return [run.invocation for run in rebuild(*decode_fragments(fragments), PRICES).runs]


@pytest.mark.parametrize("sample", samples() + further("*/multi_turn"), ids=lambda sample: sample.name)
def test_a_sample_gives_its_truth(sample):
    truth = sample.truth
    for index, (want, got) in enumerate(zip(truth["invocations"], received(sample), strict=True)):
        absent = {path.removeprefix(f"invocations[{index}].") for path in truth.get("absent_paths", ())}
        assert (got.complete, got.doubts) == (True, [])
        assert got.conversation_id == (truth.get("session_id") or got.conversation_id)
        assert len(got.model_calls) == want.get("model_calls", len(got.model_calls))
        for key in (FIELDS & want.keys()) - absent:
            assert (getattr(got, key) or None) == (want[key] or None), key
        if "tool_calls" in want:
            assert [call.name for call in got.tool_calls] == [call["name"] for call in want["tool_calls"]]
        for number, (expected, call) in enumerate(zip(want.get("tool_calls", ()), got.tool_calls, strict=False)):
            known = {key for key in expected if f"tool_calls[{number}].{key}" not in absent}
            assert "args" not in known or call.args == expected["args"]
            assert "error" not in known or call.failed == expected["error"]
            if "result" in known and isinstance(expected["result"], dict):
                assert all(json.dumps(value) in json.dumps(call.result) for value in expected["result"].values())
