from harnest_otel.pipeline.alarms import detect
from harnest_otel.store.monitoring import drift
from harnest_otel.store.records import marks, reader, retention
from tests.support.rig import turn_spans

REFUSAL = "I'm sorry, but I can't help with that."


def mark(rig, trace, metric, right):
    with rig.database.write() as transaction:
        row = reader.find(transaction, f"{trace:032x}", f"{1:016x}")
        results = row.results
        marks.mark(transaction, row.id, metric, next(each.version for each in results if each.metric == metric), right)


def kept_after(rig, days):
    rig.skip(days * 86400)
    with rig.database.write() as transaction:
        retention.expire_texts(transaction, rig.config.retention)
    return {int(turn.case.invocation.trace_id, 16) for turn in rig.stored()}


def test_text_is_released_with_its_last_mark_and_keeps_its_age(make_rig):
    rig = make_rig()
    for trace in (1, 2):
        rig.receive_turn(trace)
    rig.wait(11)
    for trace, metric in [(1, "pii"), (2, "pii"), (2, "refusal")]:
        mark(rig, trace, metric, True)
    rig.skip(5 * 86400)
    for trace in (1, 2):
        mark(rig, trace, "pii", None)
    assert [kept_after(rig, days=1), kept_after(rig, days=2)] == [{1, 2}, {2}]


def test_an_incidents_example_stays_when_its_mark_is_taken_back(make_rig):
    rig = make_rig(screens=False, criteria={"refusal": 0.5})
    rig.skip(-3600)
    for numbers, answer in [(range(1, 120), "Fine."), (range(200, 230), REFUSAL), ([300], "Fine.")]:
        rig.receive_spans(*(each for trace in numbers for each in turn_spans(trace, answer=answer)))
        rig.wait(600)
        detect.advance(rig.database, rig.config)
    with rig.database.read() as transaction:
        (stored,) = drift.list_incidents(transaction)
    example = int(stored.incident.examples[0].trace_id, 16)
    for right in (True, None):
        mark(rig, example, "refusal", right)
    assert example in kept_after(rig, days=8)
