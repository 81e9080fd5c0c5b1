"""Scores that are given elsewhere, from their arrival to results, series, judges and purge."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import sqlalchemy as sa
from opentelemetry.proto.trace.v1.trace_pb2 import Span
from starlette.testclient import TestClient

import harnest_otel
from harnest_otel.analysis.compare import Question
from harnest_otel.demo.judge import ScriptedJudge
from harnest_otel.export.encoding import key_values
from harnest_otel.model import ConfigError, Origin, Signal
from harnest_otel.model.record import Selection
from harnest_otel.otlp.http import http_app
from harnest_otel.pipeline.alarms import detect
from harnest_otel.pipeline.live.match_scores import WAIT_SECONDS, ScoreMatcher
from harnest_otel.pipeline.stored.compare import compare_stored
from harnest_otel.pipeline.stored.purge import purge
from harnest_otel.store import schema
from harnest_otel.store.monitoring import drift
from harnest_otel.store.packing import unpack
from harnest_otel.store.records import reader, retention
from harnest_otel.store.records.purging import Subject
from harnest_otel.store.records.search import Search
from tests.console.conftest import Console
from tests.support.backend import Backend
from tests.support.export_requests import logs, record, span, traces, write_requests
from tests.support.rig import turn_spans
from tests.support.sink_servers import Phoenix

DAY = 86400
EVENT = "gen_ai.evaluation.result"
REFUSAL = "I'm sorry, but I can't help with that."
THUMBS = {"thumbs": {"metric": "external", "threshold": 1}}
GUARD = {"guard": {"metric": "external", "attribute": "guardrail.score", "threshold": 0.5}}
DOWN = {"gen_ai.evaluation.name": "thumbs", "gen_ai.evaluation.score.value": 0.0}
sqlite_only = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
def make(make_rig):
    return lambda criteria=None, **config: make_rig(screens=False, criteria=THUMBS | (criteria or {}), **config)


def thumb(trace, value, span=None, **more):
    return {"trace_id": f"{trace:032x}", "span_id": span and f"{span:016x}", "name": "thumbs", "value": value, **more}


def post(rig, *scores):
    reply = TestClient(http_app(rig.receiver, tuple)).post("/v1/scores", json=scores)
    assert type(reply.raise_for_status().json()["accepted"]) is int
    return reply.json()


def results(rig, name="thumbs"):
    """For each invocation in turn, its result or None."""
    records = sorted(reader.read_records(rig.database, Search(), reader.WHOLE), key=lambda each: each.started_at)
    return [each.latest_results.get(name) for each in records]


def values(rig, name="thumbs"):
    return [each and each.score for each in results(rig, name)]


def fates(rig):
    return rig.scrape().by("harnest_outside_scores_total", "outcome")


def outcomes(rig, metric="thumbs"):
    return rig.scrape().by("harnest_evaluations_total", "outcome", metric=metric)


def inbox_rows(rig):
    with rig.database.read() as transaction:
        return transaction.execute(sa.select(schema.inbox)).all()


def second_turn(trace):
    """It shares the trace, and has the spans 11 and 12."""
    call, head = turn_spans(trace, question="And then?", start=60)
    call.span_id, call.parent_span_id, head.span_id = (12).to_bytes(8), (11).to_bytes(8), (11).to_bytes(8)
    return call, head


def test_a_thumb_counts_once_whether_it_is_early_late_or_repeated_and_enters_no_estimate(make):
    rig = make({"refusal": 0.5})
    early = thumb(1, 0, comment="Wrong. Write to ann.lee@example.com")
    assert post(rig, early, early) == {"accepted": 2, "unknown_names": []}
    assert "ann.lee" not in str(inbox_rows(rig))
    rig.wait(60)
    rig.receive_spans(*turn_spans(1), *turn_spans(2, start=1), *turn_spans(3, start=2))
    rig.wait(11)
    rig.skip(3 * DAY)
    post(rig, early, thumb(2, True, span=2))
    with ThreadPoolExecutor(3) as replicas:
        list(replicas.map(ScoreMatcher.step, [ScoreMatcher(rig.database, rig.plan) for _ in range(3)]))
    post(rig, thumb(2, True, span=2))
    rig.wait(1)

    down, *_ = results(rig)
    assert values(rig) == [0, 1, None]
    assert (down.origin, down.outcome, down.weight) == (Origin.EXTERNAL, "failed", None)
    assert down.explanation.startswith("Wrong. Write to ")
    assert (outcomes(rig), fates(rig)) == ({"failed": 1, "passed": 1}, {"recorded": 2})
    assert values(rig, "aggregate") == [1, 1, 1]
    assert rig.scrape().by("harnest_estimated_evaluated_total", "metric") == {"refusal": 3, "aggregate": 3}


def test_the_same_id_replaces_the_value_and_of_several_ids_the_lowest_stands(make):
    rig = make()
    rig.receive_turn(1)
    rig.wait(11)
    seen = []
    for score in thumb(1, 0, id="ann"), thumb(1, 1, span=2, id="ann"), thumb(1, 0, id="bo"), thumb(1, 1, id="cy"):
        post(rig, score)
        rig.wait(1)
        seen += values(rig)
    assert seen == [0, 1, 0, 0]
    assert (sum(outcomes(rig).values()), fates(rig)) == (3, {"recorded": 3, "replaced": 1})
    post(rig, thumb(1, 1, id="bo"))
    rig.wait(1)
    console = Console(rig)
    console.settle()
    (report,) = console.api("/agent", service="shop", agent="clerk")["criteria"]
    assert (report["level"]["scored"], report["level"]["failure_rate"]["value"]) == (1, 0)
    assert "among those rated" in console.page("/agent", service="shop", agent="clerk")


@sqlite_only
def test_a_score_finds_its_own_turn_of_a_shared_trace_by_any_span(make):
    rig = make(dict.fromkeys(("nested", "whole"), THUMBS["thumbs"]))
    post(rig, thumb(1, 0, span=12), thumb(1, 1, span=3, name="nested"))
    rig.receive_spans(*turn_spans(1), span(1, 3, {"db.system": "sqlite"}, parent=2))
    rig.wait(11)
    assert values(rig) == [None]
    rig.receive_spans(*second_turn(1))
    post(rig, thumb(1, 1, name="whole"))
    rig.wait(1)
    rig.wait(11)
    assert [values(rig, name) for name in ("thumbs", "nested", "whole")] == [[None, 0], [1, None], [None, 1]]


def event_record(attributes, **options):
    made = record(event_name=EVENT, **options)
    made.attributes.extend(key_values(attributes))
    return made


def carrier(attributes, events=(), **options):
    made = span(9, 9, attributes, **options)
    made.links.add(trace_id=(1).to_bytes(16), span_id=(2).to_bytes(8))
    made.events.extend(Span.Event(name=EVENT, attributes=key_values(each)) for each in events)
    return made


ANNOTATION = {f"annotations.0.annotation.{key}": value for key, value in {"name": "thumbs", "score": 0}.items()}
LOGFIRE = {"logfire.span_type": "annotation", "logfire.feedback.name": "thumbs", "thumbs": False}
FORMS = {
    "log record": logs(event_record(DOWN, number=2)),
    "label alone": logs(event_record({"gen_ai.evaluation.name": "thumbs", "gen_ai.evaluation.score.label": "fail"})),
    "response id": logs(event_record(DOWN | {"gen_ai.response.id": "chatcmpl-1"}, trace=None)),
    "span event": traces(carrier({}, [DOWN])),
    "annotation": traces(carrier(ANNOTATION | {"openinference.span.kind": "EVALUATOR"})),
    "annotation on the trace": traces(carrier({f"trace.{key}": value for key, value in ANNOTATION.items()})),
    "logfire": traces(span(1, 9, LOGFIRE, parent=1, name="feedback: thumbs", start=500), scope="logfire"),
}


@sqlite_only
def test_a_comment_that_came_in_another_trace_is_kept_only_with_its_score(make):
    rig, comment = make(), "Ann Lee was not helped."
    rig.receive_turn(1)
    annotation = ANNOTATION | {"openinference.span.kind": "EVALUATOR", "annotations.0.annotation.explanation": comment}
    rig.receive(traces(carrier(annotation, [DOWN | {"gen_ai.evaluation.explanation": comment}])))
    rig.wait(11)
    rig.wait(11)
    assert [each.explanation for each in results(rig)] == [comment]
    with rig.database.read() as transaction:
        raw = b"".join(map(unpack, transaction.execute(sa.select(schema.fragments.c.payload)).scalars()))
    assert b"EVALUATOR" in raw
    assert comment.encode() not in raw


@sqlite_only
@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_one_result_and_no_further_invocation(make, form):
    rig = make()
    call, head = turn_spans(1)
    call.attributes.extend(key_values({"gen_ai.response.id": "chatcmpl-1"}))
    rig.receive_spans(call, head)
    rig.wait(11)
    for _ in range(2):
        request = type(FORMS[form]).FromString(FORMS[form].SerializeToString())
        rig.receive(request, Signal.LOGS if hasattr(request, "resource_logs") else Signal.TRACES)
        rig.wait(700)
        rig.wait(700)
    samples = rig.scrape()
    assert (values(rig), outcomes(rig), samples.sum("harnest_invocations_total")) == ([0], {"failed": 1}, 1)
    assert samples.sum("harnest_unknown_spans_total") == 0


@sqlite_only
def test_the_lowest_of_an_attribute_counts_once_live_and_in_files(make, tmp_path):
    guards = [span(1, number, {"guardrail.score": value}, parent=1) for number, value in ((3, 0.9), (4, "0.2"))]
    path = write_requests(tmp_path / "traces.pb", traces(*turn_spans(1), *guards, *turn_spans(2, start=1)))
    rig = make(GUARD)
    rig.receive_spans(*turn_spans(1), *guards, *turn_spans(2, start=1))
    rig.wait(11)
    assert (values(rig, "guard"), outcomes(rig, "guard")) == ([0.2, None], {"failed": 1})

    config = {"screens": False, "criteria": GUARD}
    verdict = harnest_otel.gate(harnest_otel.read(path, config=config), config=config)
    assert not verdict.passed
    assert "1 of 1 failed" in verdict.reasons[0]


@sqlite_only
def test_what_we_forward_never_comes_back_as_a_score_even_under_another_resource(make):
    with Backend() as backend, Phoenix() as phoenix:
        phoenix.spans.add(f"{1:016x}")
        forward = {"endpoint": backend.url(), "logs_endpoint": backend.url()}
        rig = make({"refusal": 0.5}, forward=forward, sinks={"phoenix": {"url": phoenix.url}})
        rig.receive_turn(1)
        for value in (1, 0):
            post(rig, thumb(1, value))
            rig.wait(11)
            rig.forward()
    annotation = phoenix.annotations[f"{1:016x}", "thumbs", "harnest-otel"]
    assert (annotation["annotator_kind"], annotation["result"]["score"]) == ("HUMAN", 0)
    assert len({each.span_id for each in backend.spans()}) == 3
    for echo in backend.received * 2:
        rig.receive(echo.request, Signal(echo.signal))
        for block in echo.request.resource_spans if echo.signal == "traces" else echo.request.resource_logs:
            block.ClearField("resource")
    rig.wait(11)
    assert (len(inbox_rows(rig)), fates(rig)) == (1, {"recorded": 1, "replaced": 1})


def test_a_score_with_no_trace_expires_and_an_unknown_name_is_shown_until_the_config_takes_it(make):
    rig = make()
    rig.receive_turn(1)
    assert post(rig, thumb(2, 1), thumb(1, 4, name="<b>stars"))["unknown_names"] == ["<b>stars"]
    rig.receive(logs(event_record({"gen_ai.evaluation.name": "thumbs", "error.type": "timeout"})), Signal.LOGS)
    rig.wait(11)
    rig.wait(DAY)
    assert fates(rig) == {"unknown_name": 1, "unreadable": 1}
    assert "&lt;b&gt;stars&#34;: {metric: external, threshold: 1}" in Console(rig).page("/agreement")

    rig = make({"<b>stars": {"metric": "external", "threshold": 4, "range": [1, 5]}})
    rig.wait(1)
    assert outcomes(rig, "<b>stars") == {"passed": 1}
    assert "no criterion takes" not in Console(rig).page("/agreement")
    rig.wait(WAIT_SECONDS)
    assert (fates(rig)["expired"], len(inbox_rows(rig))) == (1, 1)


@sqlite_only
def test_a_bad_body_is_refused_whole_and_its_field_is_named(make):
    rig = make()
    send = partial(TestClient(http_app(rig.receiver, lambda: ["key"])).post, "/v1/scores")
    headers = {"authorization": "Bearer key", "content-type": "application/json"}
    for body, said in [
        (thumb(1, "good"), "value: expected a number"),
        (thumb(1, float("nan")), "value: expected a number"),
        (thumb(1, 10**400), "value: expected a number"),
        (thumb(1, None), "value: this field is required"),
        (thumb(0, 1), "trace_id: expected 32 hexadecimal digits"),
        (thumb(1, 1) | {"span_id": 7}, "span_id: expected 16"),
        (thumb(1, 1, traceId="x"), "traceId: unknown field"),
        (thumb(1, 1, name="a\0"), "name: expected"),
        (thumb(1, 1, comment="x" * 10_001), "comment: expected text of at most 10,000"),
        ([thumb(1, 1), thumb(1, 1, id={})], "[1].id: expected text"),
        ("thumbs", "the body: expected an object"),
    ]:
        reply = send(content=json.dumps(body), headers=headers)
        assert (reply.status_code, said in reply.json()["message"]) == (400, True), reply.text
    assert send(content="{", headers=headers).status_code == 400
    assert send(json=[thumb(1, 1)] * 1001, headers=headers).status_code == 413
    assert send(content=" " * 2**21, headers=headers).status_code == 413
    assert send(json=thumb(1, 1)).status_code == 401
    assert inbox_rows(rig) == []


def test_a_thumb_down_is_judged_within_the_budget_and_moves_no_rate(make, monkeypatch):
    with ScriptedJudge(lambda _: json.dumps({"score": 0.0, "reasoning": "By the script."})) as judge:
        for name, value in judge.environment.items():
            monkeypatch.setenv(name, value)
        criteria = {"task_completion": 0.5, "refusal": 0.5}
        rig = make(criteria, sampling={"rate": 0}, judge={"budget": {"calls_per_hour": 2}})
        rig.receive_spans(
            *(each for n in range(1, 5) for each in turn_spans(n, start=n, answer=REFUSAL * (n < 3) or "Hi"))
        )
        rig.wait(11)
        before = rig.scrape()
        for _ in range(2):
            post(rig, thumb(1, 0), thumb(2, 0), thumb(3, 0), thumb(4, 1))
            rig.wait(1)
            rig.evaluate()
    *judged, rated_up = results(rig, "task_completion")
    assert sorted(each.reason or each.outcome for each in judged) == ["budget", "failed", "failed"]
    assert ({each.origin for each in judged}, rated_up, len(judge.requests)) == ({Origin.FEEDBACK}, None, 2)
    for name in ("harnest_evaluations_total", "harnest_estimated_failed_total", "harnest_score_count"):
        for metric in ("task_completion", "aggregate"):
            assert rig.scrape().sum(name, metric=metric) == before.sum(name, metric=metric)

    console = Console(rig)
    foresight = {each["metric"]: each for each in console.api("/ratings")["criteria"]}["refusal"]
    assert (foresight["foreseen"]["value"], foresight["false_alarms"]["value"]) == (pytest.approx(2 / 3), 0)
    assert "How well criteria foresee thumbs" in console.page("/agreement")


@sqlite_only
def test_drift_and_compare_read_thumbs_among_those_rated(make):
    rig = make()
    for release, first, down_every in (("1.0", 1, 50), ("1.1", 201, 2)):
        spans = (each for trace in range(first, first + 200) for each in turn_spans(trace))
        rig.receive(traces(*spans, resource={"service.version": release}))
        post(rig, *(thumb(first + index, index % down_every > 0) for index in range(150)))
        rig.wait(11)
        detect.advance(rig.database, rig.config)
    with rig.database.read() as transaction:
        (alarm,) = drift.list_incidents(transaction)
    assert (alarm.incident.metric, alarm.incident.cause.value) == ("thumbs", "1.1")
    (agent,) = compare_stored(rig.database, Selection(), Question(baseline="1.0", candidate="1.1"))
    compared = next(each for each in agent.criteria if each.metric == "thumbs")
    assert (compared.verdict, compared.baseline, compared.candidate) == ("worse", 0.02, 0.5)
    assert "among those rated" in compared.note


def test_a_comment_leaves_with_the_text_and_purge_takes_recorded_and_waiting_scores(make):
    rig = make()
    rig.receive_spans(*turn_spans(1, conversation="ann"), *turn_spans(2, conversation="bo", start=1))
    post(rig, thumb(1, 0, comment="Too slow."), thumb(1, 1, name="other", comment="Unknown."))
    rig.wait(11)
    post(rig, thumb(1, 0, id="late"))
    purge(rig.database, Subject(conversation_id="ann"))
    assert inbox_rows(rig) == []

    post(rig, thumb(2, 1, comment="Fine."))
    rig.wait(1)
    rig.skip(8 * DAY)
    with rig.database.write() as transaction:
        retention.expire_texts(transaction, rig.config.retention)
    assert [each.comment for each in inbox_rows(rig)] == [None]
    post(rig, thumb(2, 0, comment="Not fine after all."))
    rig.wait(1)
    assert [(each.score, each.explanation) for each in results(rig)] == [(0, None)]
    assert [each.comment for each in inbox_rows(rig)] == [None]


@sqlite_only
def test_a_thumb_outlives_the_revision_of_its_invocation(make):
    rig = make({"refusal": 0.5})
    rig.receive_turn(1)
    post(rig, thumb(1, 0))
    rig.wait(11)
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "search"}
    rig.receive_spans(span(1, 3, tool, parent=1))
    rig.wait(11)
    rig.wait(700)
    assert len(rig.stored()[0].case.invocation.tool_calls) == 1
    assert (values(rig), outcomes(rig)) == ([0], {"failed": 1})


def test_a_turn_that_was_rated_down_is_judged_again_when_late_spans_change_it(make, monkeypatch):
    with ScriptedJudge(lambda _: json.dumps({"score": 0.0, "reasoning": "By the script."})) as judge:
        for name, value in judge.environment.items():
            monkeypatch.setenv(name, value)
        rig = make({"task_completion": 0.5}, sampling={"rate": 0})
        tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "search"}
        post(rig, thumb(1, 0))
        for spans in (turn_spans(1), [span(1, 3, tool, parent=1)]):
            rig.receive_spans(*spans)
            rig.wait(11)
            rig.wait(60)
            rig.evaluate()
    assert (values(rig, "task_completion"), len(judge.requests)) == ([0], 2)
    assert (outcomes(rig), fates(rig)) == ({"failed": 1}, {"recorded": 1})


def test_the_failing_share_of_the_turns_rated_up_is_weighted_for_sampling(make):
    rig = make({"refusal": 0.5})
    rig.receive_spans(*turn_spans(1, answer=REFUSAL), *turn_spans(2, start=1))
    post(rig, thumb(1, 1), thumb(2, 1))
    rig.wait(11)
    with rig.database.write() as transaction:
        rows = schema.result_rows
        refusal = sa.select(schema.criterion_versions.c.id).where(schema.criterion_versions.c.metric == "refusal")
        passed = rows.c.criterion_id.in_(refusal) & (rows.c.outcome == "passed")
        transaction.execute(sa.update(rows).where(passed).values(probability=1 / 9))
    (foresight,) = Console(rig).api("/ratings")["criteria"]
    assert (foresight["rated_up"], foresight["false_alarms"]["value"]) == (2, pytest.approx(0.1))


@sqlite_only
@pytest.mark.parametrize(
    ("criterion", "said"),
    [
        ({"metric": "refusal", "attribute": "a"}, "x.attribute: only `metric: external`"),
        ({"metric": "external", "range": [5, 1]}, "x.range: expected the lowest and the highest"),
        ({"metric": "external", "sample_rate": 0.5}, "x.sample_rate: an external score does not take"),
    ],
)
def test_a_criterion_that_cannot_work_is_refused(make, criterion, said):
    with pytest.raises(ConfigError, match=said):
        make({"x": criterion})
