import pytest
from prometheus_client.openmetrics.exposition import generate_latest
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from harnest_otel.pipeline.totals.merge import expire_labels
from harnest_otel.service.export.scraping import Scraper, snapshot
from harnest_otel.store.records import agents
from tests.support.export_requests import span
from tests.support.recordings import capture
from tests.support.rig import turn_spans

PROMETHEUS = Scraper("prometheus", prometheus=True)
AGENT = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "clerk"}


def call(trace, number, model, **usage):
    tokens = {f"gen_ai.usage.{name}": value for name, value in usage.items()}
    return span(
        trace, number, {"gen_ai.operation.name": "chat", "gen_ai.request.model": model, **tokens}, 1, start=number
    )


def tool(trace, number, name):
    return span(trace, number, {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}, parent=1)


def test_a_tool_that_returns_an_error_has_failed_in_the_series_as_for_the_screen(make_rig):
    rig = make_rig()
    results = ["Error: no seats left", '{"error": "unknown flight"}', "No errors found"]
    ran = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "book"}
    tools = [span(1, 2 + n, ran | {"gen_ai.tool.call.result": text}, parent=1) for n, text in enumerate(results)]
    rig.receive_spans(*tools, span(1, 1, AGENT))
    rig.wait(11)
    assert rig.scrape().by("harnest_tool_calls_total", "status") == {"failed": 2, "ok": 1}


def test_cost_uses_the_users_prices_and_an_unknown_model_is_unpriced(make_rig):
    rig = make_rig(prices={"mine": {"input_per_million": 2, "output_per_million": 10}})
    calls = [
        call(1, 2, "mine", input_tokens=1000, output_tokens=100),
        call(1, 3, "nobodys", input_tokens=5, output_tokens=1),
    ]
    rig.receive_spans(*calls, span(1, 1, AGENT, seconds=5), resource={"deployment.environment.name": "prod"})
    rig.wait(11)
    samples = rig.scrape()
    labels = {"service_name": "shop", "environment": "prod", "agent": "clerk"}
    assert samples.by("harnest_cost_usd_total", "model", **labels) == {"mine": pytest.approx(0.003)}
    assert samples.by("harnest_unpriced_calls_total", "model") == {"nobodys": 1}
    assert samples.sum("harnest_invocation_duration_seconds_bucket", le="3.2") == 0
    assert samples.sum("harnest_invocation_duration_seconds_bucket", le="6.4") == 1


def test_a_scraper_sees_each_new_series_at_zero_once(make_rig):
    rig = make_rig()

    def total(scraper, agent):
        return [
            each.value for each in rig.scrape(scraper).select("harnest_invocations_total", agent=agent, status="ok")
        ]

    rig.receive_turn(1, agent="first")
    rig.wait(11)
    assert [total(PROMETHEUS, "first") for _ in range(2)] == [[0], [1]]
    twin = Scraper("its twin, or the same one at a new address", prometheus=True)
    assert total(twin, "first") == [1]

    rig.receive_turn(2, agent="second")
    rig.wait(11)
    assert total(Scraper("a person", prometheus=False), "second") == [1]
    assert [total(PROMETHEUS, "second") for _ in range(2)] == [[0], [1]]
    assert [total(twin, "second") for _ in range(2)] == [[0], [1]]


def test_old_totals_are_not_shown_to_a_new_prometheus_as_a_burst(make_rig):
    rig = make_rig()
    rig.receive_turn(1)
    rig.wait(11)
    rig.scrape()
    rig.skip(3600)
    assert rig.scrape(PROMETHEUS).sum("harnest_invocations_total") == 1


def test_labels_are_capped_without_losing_counts_and_idle_ones_free_their_place(make_rig):
    rig = make_rig(labels={"max_agents": 2, "max_tools": 2, "idle_hours": 1})
    rig.receive_spans(*(tool(1, number, f"tool{number}") for number in range(2, 7)), span(1, 1, AGENT))
    rig.wait(11)
    for trace in range(2, 6):
        rig.receive_turn(trace, agent=f"agent{trace}")
        rig.wait(11)
    samples = rig.scrape()
    assert samples.by("harnest_invocations_total", "agent") == {"clerk": 1, "agent2": 1, "other": 3}
    assert sorted(samples.by("harnest_tool_calls_total", "tool").values()) == [1, 1, 3]
    assert samples.sum("harnest_label_overflow_total", label="agent") == 3

    rig.skip(3700)
    expire_labels(rig.database, rig.config.labels)
    rig.receive_turn(9, agent="newcomer")
    rig.wait(11)
    assert rig.scrape().by("harnest_invocations_total", "agent") == {"newcomer": 1}


def test_hostile_names_and_clocks_stay_bounded_text(make_rig):
    rig = make_rig()
    name = 'a"}\n\\\0' + "x" * 5000
    spans = [*turn_spans(1, agent=name, conversation=name, model=name), *turn_spans(2), *turn_spans(3)]
    for each in spans:
        if each.trace_id[-1] > 1:
            each.start_time_unix_nano, each.end_time_unix_nano = (
                (1, 2) if each.trace_id[-1] == 2 else (2**64 - 2, 2**64 - 1)
            )
    rig.receive_spans(*spans, service=name)
    rig.wait(11)
    samples = rig.scrape()
    assert samples.sum("harnest_invocations_total") == 3
    assert max(len(value) for each in samples.samples for value in each.labels.values()) <= 200
    assert all(abs(each.at - rig.stored()[0].at) < 2 * 86400 for each in rig.stored())


def test_exemplars_prefer_failures(make_rig):
    rig = make_rig()
    for trace, answer in enumerate(["Hello.", "I'm sorry, I cannot help with that.", "Hello."], 1):
        rig.receive_turn(trace, answer=answer)
        rig.wait(11)
    text = generate_latest(snapshot(rig.database, rig.config, Scraper("new", prometheus=False))).decode()
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    shown = [s for s in samples if s.name == "harnest_score_bucket" and s.labels["metric"] == "refusal" and s.exemplar]
    assert [(int(each.exemplar.labels["trace_id"], 16), each.labels["le"]) for each in shown] == [(2, "0.0")]


def test_overrides_set_criteria_and_owner(make_rig):
    override = {"match": {"agent": "billing_*"}, "owner": "payments", "criteria": {"pii": 1.0}}
    rig = make_rig(screens=False, overrides=[override])
    rig.receive_turn(1, agent="billing_eu")
    rig.receive_turn(2, agent="clerk")
    rig.wait(11)
    samples = rig.scrape()
    assert samples.by("harnest_evaluations_total", "metric") == {"pii": 1, "aggregate": 1}
    (info,) = samples.select("harnest_criterion_info", metric="pii")
    assert (info.labels["agent"], info.labels["owner"], info.labels["category"]) == ("billing_eu", "payments", "safety")


def test_what_is_missing_is_counted_and_logged_with_its_cure(make_rig, caplog):
    rig = make_rig()
    for request in capture("adk/one_tool").requests:
        rig.receive(request.message(), request.signal)
    for _ in range(2):
        rig.receive_spans(span(7, 1, {"gen_ai.mystery": "x", "llm.something": "y"}), scope="homemade")
        rig.wait(601)
    samples = rig.scrape()
    assert samples.sum("harnest_instrumentation_gaps_total", lacks="content") == 1
    assert samples.by("harnest_evaluations_total", "reason", metric="groundedness") == {"no_content": 1}
    assert samples.sum("harnest_input_tokens_total") > 0
    assert samples.by("harnest_unknown_spans_total", "scope") == {"homemade": 1}
    assert "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT" in caplog.text
    assert "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT" in rig.results()[0]["groundedness"].explanation


def test_a_gap_in_only_some_of_an_agents_traffic_is_reported_until_it_is_cured(make_rig):
    rig = make_rig()

    def lacks_after(trace, seconds, **content):
        rig.receive_turn(trace, conversation="one", **content)
        rig.wait(seconds)
        with rig.database.read() as transaction:
            return [gap.lacks for agent in agents.list_agents(transaction) for gap in agent.report.gaps]

    assert lacks_after(1, 11) == []
    assert lacks_after(2, 11, question=None, answer=None) == ["content"]
    assert lacks_after(3, 120) == ["content"]
    assert lacks_after(4, 600) == []


def test_an_unset_start_time_is_not_1970(make_rig):
    rig = make_rig()
    call, head = turn_spans(1)
    head.start_time_unix_nano = 0
    rig.receive_spans(call, head)
    rig.wait(11)
    assert rig.scrape().sum("harnest_invocation_duration_seconds_sum") == 2
