"""The same spans give the same invocations and results from files, live and by backfill."""

import json
import random
from contextlib import closing
from dataclasses import asdict, replace

import pytest
import sqlalchemy as sa

from harnest_otel.model import AGGREGATE, Origin, Signal
from harnest_otel.model.record import Selection
from harnest_otel.pipeline.evaluate.scorer import Scorer
from harnest_otel.pipeline.files.read import read_invocations
from harnest_otel.pipeline.files.records import score_records
from harnest_otel.pipeline.stored.backfill import Backfill
from harnest_otel.pipeline.stored.backlog import Backlog
from harnest_otel.store import schema
from harnest_otel.store.opening import open_database, redaction_key
from harnest_otel.store.records.reader import WHOLE, read_records
from harnest_otel.store.records.search import Search
from tests.support.export_requests import CHAT, START_NS, span, traces
from tests.support.recordings import captures
from tests.support.rig import Rig, turn_spans

QUESTIONS = ("Charge card 4111 1111 1111 1111.", "Is it done?", "Thanks!")
EXPECTED = ("Charged.", "Yes.", "Welcome.")
EVAL_SET = {
    "eval_set_id": "shop",
    "eval_cases": [
        {
            "eval_id": "payment",
            "conversation": [
                {"user_content": {"parts": [{"text": asked}]}, "final_response": {"parts": [{"text": answer}]}}
                for asked, answer in zip(QUESTIONS, EXPECTED, strict=True)
            ],
        }
    ],
}
CRITERIA = {"exact_match": 1, "latency": {"threshold": 0.5, "max_ms": 3000}, "turn_token_cost": 0.5}
SCORED = {
    "criteria": CRITERIA,
    "eval_sets": ["shop.evalset.json"],
    "overrides": [{"match": {"attributes": {"tenant.id": "acme"}}, "criteria": {"latency": {"max_ms": 100_000}}}],
}
RECORDED = ("adk_span_content/*", "openai_otel_genai/*", "double_openinference/one_tool", "langgraph_openinference/*")


def random_conversation(rng):
    answers = rng.choices((*EXPECTED, "No.", None), k=rng.randint(1, 3))
    return answers, rng.choice(("acme", "globex", None)), rng.choice(("", "ot=th:8"))


def conversation_spans(number, answers, tenant, trace_state):
    for index, answer in enumerate(answers):
        trace, start = 100 * number + index + 1, 10 * index
        call, head = turn_spans(trace, question=QUESTIONS[index], answer=answer, conversation=f"c{number}", start=start)
        head.parent_span_id = (9).to_bytes(8)
        for each in call, head, span(trace, 9, {"tenant.id": tenant, "http.route": "/chat"}, start=start, seconds=3):
            each.trace_state = trace_state
            yield each


def bare_loop_spans(number):
    """Two traces that only a local server's `call_0` and the question tie together."""
    asked = {"role": "user", "parts": [{"type": "text", "content": "What time is it?"}]}
    call = {"role": "assistant", "parts": [{"type": "tool_call", "id": "call_0", "name": "clock", "arguments": {}}]}
    result = {"role": "tool", "parts": [{"type": "tool_call_response", "id": "call_0", "response": number}]}
    answer = {"role": "assistant", "parts": [{"type": "text", "content": f"It is {number}."}]}
    for step, (prompt, reply) in enumerate([([asked], call), ([asked, call, result], answer)]):
        content = {"gen_ai.input.messages": json.dumps(prompt), "gen_ai.output.messages": json.dumps([reply])}
        yield span(1000 + 2 * number + step, 1, CHAT | content, start=20 * number + 2 * step)


def comparable(records):
    """Without what only the store gives a record. A time may differ, since the rig's clock is not the spans'."""
    found = [replace(each, id=0, agent_id=0, at=0, turn_key=None) for each in records]
    return {(each.trace_id, each.span_id): each for each in found}


def results_of(record, names):
    return {each.metric: replace(each, origin=Origin.LIVE) for each in record.results if each.metric in names}


def deliver(rig, requests):
    rig.skip(START_NS / 1e9 + 1000 - now(rig))
    for signal, request in requests:
        rig.receive(type(request).FromString(request.SerializeToString()), signal)
    for _ in range(3):
        rig.wait(601)
        rig.evaluate()


def now(rig):
    with rig.database.read() as transaction:
        return transaction.now


@pytest.mark.parametrize("seed", range(9))
def test_files_live_traffic_and_backfill_agree(tmp_path, seed):
    folder, rng, loops = tmp_path, random.Random(seed), (0, 2, 9)[seed % 3]
    chats = [random_conversation(rng) for _ in range(4)]
    (folder / "shop.evalset.json").write_text(json.dumps(EVAL_SET))
    spans = [each for number, chat in enumerate(chats) for each in conversation_spans(number, *chat)]
    spans += [each for number in range(loops) for each in bare_loop_spans(number)]
    recorded = rng.choice([each for pattern in RECORDED for each in captures(pattern)])
    (recorded.write(folder / "traces") / "own.pb").write_bytes(traces(*spans).SerializeToString())

    def in_any_order_and_batching():
        shuffled, size = rng.sample(spans, len(spans)), rng.choice((1, 3, 10, len(spans)))
        requests = [(Signal.TRACES, traces(*shuffled[at : at + size])) for at in range(0, len(spans), size)]
        requests += [(each.signal, each.message()) for each in recorded.requests]
        return rng.sample([*requests, rng.choice(requests)], len(requests) + 1)

    dimensions = {"dimensions": ["tenant.id"]}
    with (
        closing(open_database(f"sqlite:///{folder}/live.db")) as live_store,
        closing(open_database(f"sqlite:///{folder}/past.db")) as past_store,
    ):
        deliver(live := Rig(live_store, folder, SCORED | dimensions), in_any_order_and_batching())
        from_live = comparable(read_records(live_store, Search(), WHOLE))

        deliver(Rig(past_store, folder, dimensions), in_any_order_and_batching())
        Backfill(Backlog(past_store, live.plan, list(CRITERIA), Selection(), 1.0), live.metrics).score()
        from_backfill = comparable(read_records(past_store, Search(), WHOLE))

        with live_store.read() as transaction:
            key = redaction_key(transaction)
    with closing(Scorer(live.config, key)) as scorer, read_invocations(folder / "traces", live.config) as invocations:
        from_files = comparable(score_records(invocations, scorer, Selection()))

    assert len(from_files) == sum(len(answers) for answers, _, _ in chats) + loops + len(recorded.truth["invocations"])
    assert from_live.keys() == from_backfill.keys() == from_files.keys()
    for key, record in from_files.items():
        assert asdict(from_live[key]) == asdict(record)
        # The two stores mask with different keys, and a backfill adds no aggregate.
        names = {each.metric for each in record.results} - {AGGREGATE, "pii"}
        assert results_of(from_backfill[key], names) == results_of(record, names)
        assert from_backfill[key].dimensions == record.dimensions


@pytest.mark.parametrize("stored_with_keys", [True, False], ids=["today's rows", "rows of format 1"])
def test_a_backfill_finds_the_later_turns_of_a_new_eval_set(make_rig, database, tmp_path, stored_with_keys):
    (tmp_path / "shop.evalset.json").write_text(json.dumps(EVAL_SET))
    past = make_rig(screens=False, redaction={"kinds": ["card"] if stored_with_keys else []})
    past.receive_spans(*conversation_spans(0, EXPECTED, None, ""))
    past.wait(11)
    if not stored_with_keys:
        with database.write() as transaction:
            transaction.execute(sa.update(schema.invocations).values(turn_key=None))
    new = make_rig(screens=False, **SCORED)
    Backfill(Backlog(database, new.plan, ["exact_match"], Selection(), 1.0), new.metrics).score()
    assert [record.results[0].outcome for record in read_records(database, Search())] == ["passed"] * 3
