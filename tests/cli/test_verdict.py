"""What fails `score` and `gate` beyond a criterion's mean, and how they tell of it."""

import json
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import InMemoryLogRecordExporter, SimpleLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider

import harnest_otel
from harnest_otel.cli.main import main
from tests.support.export_requests import agent_turn, write_requests

BRAND = {"metric": "contains", "expected": "Acme", "threshold": 0.5}


def gate(tmp_path, config, *turns):
    return harnest_otel.gate(harnest_otel.read(write_requests(tmp_path / "traces", *turns)), config=config)


@pytest.mark.parametrize(("rate", "passed"), [(0.3, True), (0.29, False), (0, False)])
def test_a_failure_rate_above_the_limit_fails_and_names_the_invocations(tmp_path, rate, passed):
    turns = [agent_turn(n, f"Question {n}", "Acme" if n > 3 else "Other") for n in range(1, 11)]
    unscored = [agent_turn(n, None, None) for n in range(11, 20)]
    verdict = gate(tmp_path, {"criteria": {"brand": BRAND | {"max_failure_rate": rate}}}, *turns, *unscored)
    assert verdict.passed is bool(verdict) is passed
    assert [str(verdict).count(f"“Question {n}”") for n in (1, 3, 4)] == [not passed, not passed, 0]


def test_an_override_has_its_own_failure_rate(tmp_path):
    strict = {"match": {"agent": "billing"}, "criteria": {"brand": {"max_failure_rate": 0}}}
    config = {"criteria": {"brand": BRAND}, "overrides": [strict]}
    mixed = [agent_turn(1, answer="Acme"), agent_turn(2, answer="Other")]
    assert gate(tmp_path, config, *mixed, agent_turn(3, answer="Acme", agent="billing")).passed
    billing = [agent_turn(3, answer="Acme", agent="billing"), agent_turn(4, answer="Other", agent="billing")]
    [reason] = gate(tmp_path, config, *mixed, *billing).reasons
    assert reason.startswith("brand [agent=billing] fails more often than its max_failure_rate")


def test_a_case_that_nothing_matched_fails_if_a_crash_may_have_been_its_run(tmp_path):
    cases = [{"evalId": "a", "conversation": [{"userContent": {"parts": [{"text": "Hi"}]}}]}]
    (tmp_path / "shop.json").write_text(json.dumps({"evalCases": cases}))
    config = {"eval_sets": tmp_path / "shop.json", "criteria": {"brand": BRAND}}
    good, unknown = harnest_otel.read(
        write_requests(tmp_path / "traces", agent_turn(1, "?", "Acme"), agent_turn(2, None, None, start=9))
    )
    with pytest.warns(UserWarning, match="No invocation matched 1 of the 1 eval cases: shop/a"):
        assert harnest_otel.gate([good, unknown], config=config).passed
    unknown.failed = True
    assert "shop/a: nothing matched it" in harnest_otel.gate([good, unknown], config=config).reasons[0]


def two_turn_cases(tmp_path):
    def case(name, *pairs):
        turns = [{"query": question, "reference": answer} for question, answer in pairs]
        return {"name": name, "data": turns}

    cases = [case("buy", ("Hi", "Hello"), ("Buy", "Done")), case("sell", ("Hi", "Welcome"), ("Sell", "Done"))]
    cases.append(case("ask", ("Hours?", "Nine"), ("Days?", "All")))
    (tmp_path / "shop.json").write_text(json.dumps(cases))
    (tmp_path / "config.yaml").write_text("eval_sets: shop.json\ncriteria: {exact_match: 1}")
    return tmp_path / "config.yaml"


@pytest.mark.filterwarnings("ignore:No invocation matched")
@pytest.mark.parametrize(("greeting", "passed"), [("Welcome", True), ("Hello", False)])
def test_later_turns_tell_apart_cases_that_open_alike(tmp_path, greeting, passed):
    turns = [agent_turn(1, "Hi", greeting, conversation="c"), agent_turn(2, "Sell", "Done", conversation="c", start=9)]
    assert gate(tmp_path, two_turn_cases(tmp_path), *turns).passed is passed


def test_a_case_of_which_only_some_turns_ran_is_not_reported_as_passed(tmp_path):
    traces, report = write_requests(tmp_path / "traces", agent_turn(1, "Hours?", "Nine")), tmp_path / "junit.xml"
    run = CliRunner().invoke(main, ["score", "--config", str(two_turn_cases(tmp_path)), "--junit", str(report), traces])
    assert "Some turns did not run in 1 of the 3 eval cases: shop/ask" in run.output
    assert (run.exit_code, "but 3 eval cases did not run in full" in run.output) == (0, True)
    assert ElementTree.parse(report).getroot().get("skipped") == "3"


def test_a_gate_that_checked_nothing_does_not_pass(tmp_path):
    assert not harnest_otel.gate(harnest_otel.read([]), config={"criteria": {"brand": BRAND}}).passed


def test_the_junit_report_has_a_test_for_each_criterion_and_agent_and_each_case(tmp_path):
    def case(name, answer):
        turn = {"userContent": {"parts": [{"text": name}]}, "finalResponse": {"parts": [{"text": answer}]}}
        return {"evalId": name, "conversation": [turn]}

    cases = [case("good", "Acme"), case("bad", "Acme"), case("unasked", "Acme")]
    (tmp_path / "shop.json").write_text(json.dumps({"evalCases": cases}))
    (tmp_path / "config.yaml").write_text("eval_sets: shop.json\ncriteria: {exact_match: 0.5, pii: 1}")
    turns = [
        agent_turn(1, "good", "Acme", agent="a"),
        agent_turn(2, "bad", "Other", agent="a"),
        agent_turn(3, "</failure>\x1b\ufffe", "The card is 4532 0151 1283 0366.", agent="b<\x07"),
    ]
    report = tmp_path / "reports/junit.xml"
    arguments = ["--config", tmp_path / "config.yaml", "--junit", report, write_requests(tmp_path / "traces", *turns)]
    run = CliRunner().invoke(main, ["score", *map(str, arguments)])
    assert (run.exit_code, "The eval case shop/bad: exact_match has the mean 0" in run.output) == (1, True)
    assert "No invocation matched 1 of the 3 eval cases: shop/unasked" in run.output

    root = ElementTree.parse(report).getroot()
    assert [(each.get("name"), *(child.tag for child in each)) for each in root.iter("testcase")] == [
        ("exact_match",),
        ("pii",),
        ("exact_match", "skipped"),
        ("pii", "failure"),
        ("shop/good",),
        ("shop/bad", "failure"),
        ("shop/unasked", "skipped"),
    ]
    assert [root.get(count) for count in ("tests", "failures", "skipped")] == ["7", "2", "2"]
    assert "0151" not in report.read_text()


def test_read_takes_the_sdks_spans_and_log_records():
    exporter, logs = InMemoryLogRecordExporter(), LoggerProvider()
    logs.add_log_record_processor(SimpleLogRecordProcessor(exporter))
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-5"}
    with TracerProvider().get_tracer("app").start_as_current_span("chat", attributes=attributes) as span:
        with pytest.raises(harnest_otel.InputError, match="'chat' has not ended"):
            harnest_otel.read([span])
        logs.get_logger("app").emit(event_name="gen_ai.user.message", body={"content": "Hi"})
        logs.get_logger("app").emit(event_name="gen_ai.choice", body={"message": {"content": "Hello."}})
    [invocation] = harnest_otel.read([span], exporter.get_finished_logs())
    assert (invocation.user_text, invocation.final_response) == ("Hi", "Hello.")
    with pytest.raises(harnest_otel.InputError, match="finished spans and log records, not"):
        harnest_otel.read(exporter)
