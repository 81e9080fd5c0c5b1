"""Bare model loops, whose calls are each a trace, are joined live as they are in files."""

import json

import harnest_otel
from tests.support.export_requests import CHAT, span, traces


def loop_call(trace, start, question, call_ids, ask=None):
    """One call of a loop, which has had the results of `call_ids` and asks for one more or answers."""
    prompt = [{"role": "user", "parts": [{"type": "text", "content": question}]}]
    for call_id in call_ids:
        prompt.append({"role": "assistant", "parts": [{"type": "tool_call", "id": call_id, "name": "find"}]})
        prompt.append({"role": "tool", "parts": [{"type": "tool_call_response", "id": call_id, "response": "sent"}]})
    part = {"type": "tool_call", "id": ask, "name": "find"} if ask else {"type": "text", "content": "It was sent."}
    content = {
        "gen_ai.input.messages": json.dumps(prompt),
        "gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": [part]}]),
    }
    return span(trace, 1, CHAT | content | {"gen_ai.usage.input_tokens": 10}, start=start)


def loop(number, start, question, call_id):
    return [
        loop_call(2 * number + 1, start, question, [], ask=call_id),
        loop_call(2 * number + 2, start + 2, question, [call_id]),
    ]


def test_many_loops_with_one_question_and_a_local_servers_call_id_are_each_whole(make_rig, tmp_path):
    rig = make_rig(screens=False)
    loops = [loop(number, 20 * number, "Where is it?", "call_0") for number in range(20)]
    for calls in loops:
        rig.receive_spans(*calls)
        rig.wait(20)
    rig.wait(601)
    (path := tmp_path / "loops.pb").write_bytes(traces(*(call for each in loops for call in each)).SerializeToString())
    assert [each.case.invocation for each in rig.stored()] == list(harnest_otel.read(path))
    assert rig.scrape().by("harnest_invocations_total", "status") == {"ok": 20}


def test_a_backlog_splits_no_loop(make_rig, monkeypatch):
    monkeypatch.setattr("harnest_otel.store.queues.traces._CLAIM_BYTES", 2000)
    rig = make_rig(screens=False)
    loops = [loop(number, 0, f"Where is {number}?", f"call_{number:020}") for number in range(20)]
    ids = [f"call_long_{number:020}" for number in range(8)]
    long_loop = [loop_call(100 + n, 2 * n, "Go on.", ids[:n], ids[n] if n < 8 else None) for n in range(9)]
    for calls in (*zip(*loops, strict=True), *([call] for call in reversed(long_loop))):
        rig.receive_spans(*calls)
        rig.skip(1)
    rig.skip(5000)
    for _ in range(10):
        rig.wait(0)
    assert sorted(each.case.invocation.input_tokens for each in rig.stored()) == [20] * 20 + [90]
    assert rig.scrape().by("harnest_invocations_total", "status") == {"ok": 21}
