"""Every recording against what its script says happened. What the telemetry does not carry must not be invented."""

import pytest

from harnest_otel.model import Lack
from tests.rebuild.spans import names, recorded
from tests.support.recordings import capture


@pytest.mark.parametrize("name", names())
def test_a_recording_gives_its_truth(name):
    truth, found = capture(name).truth, recorded(name)
    assert len(found) == len(truth["invocations"])
    for index, (want, got) in enumerate(zip(truth["invocations"], found, strict=True)):
        prefix = f"invocations[{index}]."
        absent = {path.removeprefix(prefix) for path in truth["absent_paths"] if path.startswith(prefix)}
        assert (got.service, got.complete) == (truth["service"], True)
        assert got.failed == want["failed"]
        if truth["session_id"]:
            assert got.conversation_id == truth["session_id"]
        assert_texts(want, got, absent, may_be_cut=truth["scenario"] == "truncated")
        assert_usage(want, got, absent)
        assert_tools(want["tool_calls"], got.tool_calls, absent, in_order="tool_calls.args" not in truth["absent"])


def assert_texts(want, got, absent, may_be_cut):
    for key in ("user_text", "final_response"):
        if key not in absent:
            assert getattr(got, key) == want[key]
        elif may_be_cut:
            assert got.truncated
        else:
            assert getattr(got, key) is None
            assert got.failed or got.cure(Lack.CONTENT)
    if "intermediate_texts" not in absent:
        assert got.intermediate_responses == want["intermediate_texts"]


def assert_usage(want, got, absent):
    assert len(got.model_calls) == want["model_calls"]
    for key in {"input_tokens", "output_tokens", "cached_input_tokens"} - absent:
        assert (getattr(got, key) or 0) == want[key], key
    assert {model.removeprefix("openai/") for model in got.models} <= {*want["models"], *want["response_models"]}
    if want["input_tokens"] and "input_tokens" not in absent:
        assert got.cost_usd > 0


def assert_tools(want, got, absent, in_order):
    """Without content, nothing tells the order in which parallel calls were asked for."""
    if not in_order:
        assert sorted(call.name for call in got) == sorted(call["name"] for call in want)
        return
    assert [call.name for call in got] == [call["name"] for call in want]
    for index, (expected, call) in enumerate(zip(want, got, strict=True)):
        known = {key for key in expected if f"tool_calls[{index}].{key}" not in absent}
        assert call.args == expected["args"]
        if "error" in known:
            assert bool(call.error) == expected["error"]
        if "result" in known and expected["result"] is not None:
            # Most frameworks pass a number, or JSON's true, on as text.
            assert call.result == expected["result"] or str(call.result).lower() == str(expected["result"]).lower()
