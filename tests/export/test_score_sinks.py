"""Scores on their way to Langfuse and Phoenix, through the outbox."""

import pytest
from click.testing import CliRunner

from harnest_otel.cli.main import main
from harnest_otel.export.score_queue import LatestScores, trial_payload
from harnest_otel.service.export.forwarding import OutboxSender, trim_outbox
from harnest_otel.store.queues import outbox
from tests.support.backend import Backend
from tests.support.export_requests import traces
from tests.support.rig import turn_spans
from tests.support.sink_servers import Langfuse, Phoenix, Slack

REFUSAL = "I'm sorry, but I can't help with that."
SPAN = f"{1:016x}"
sqlite_only = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
def langfuse(monkeypatch):
    monkeypatch.setenv("LANGFUSE_PUBLIC_KEY", "pk-lf-1")
    monkeypatch.setenv("LANGFUSE_SECRET_KEY", "sk-lf-1")
    with Langfuse() as server:
        yield server


@pytest.fixture
def phoenix():
    with Phoenix() as server:
        server.spans.add(SPAN)
        yield server


@pytest.fixture
def scored(make_rig, langfuse, phoenix):
    def make(turns=1, name="refusal"):
        criteria = {name: {"metric": "refusal", "threshold": 0.5}, "tool_loop": 0.5}
        sinks = {"langfuse": {"url": f"{langfuse.url}/"}, "phoenix": {"url": phoenix.url}}
        rig = make_rig(screens=False, criteria=criteria, sinks=sinks)
        spans = [each for trace in range(1, turns + 1) for each in turn_spans(trace, answer=REFUSAL)]
        rig.receive(traces(*spans, resource={"deployment.environment.name": "Production"}))
        rig.wait(11)
        return rig

    return make


def sent(rig, destination):
    return rig.scrape().by("harnest_forwarded_items_total", "outcome", signal=destination)


@sqlite_only
def test_scores_land_on_their_span_with_the_explanation_and_a_skip_is_no_score(scored, langfuse, phoenix):
    rig = scored()
    rig.forward()
    result = rig.results()[0]["refusal"]
    assert rig.results()[0]["tool_loop"].score is None
    scores = {each["name"]: each for each in langfuse.scores.values()}
    assert scores.keys() == {"refusal", "aggregate"}
    fields = [scores["refusal"][key] for key in ("traceId", "observationId", "value", "comment", "environment")]
    assert fields == [f"{1:032x}", SPAN, 0, result.explanation, "production"]
    annotation = phoenix.annotations[SPAN, "refusal", "harnest-otel"]
    assert annotation["result"] == {"score": 0, "label": "failed", "explanation": result.explanation}
    assert sent(rig, "langfuse") == sent(rig, "phoenix") == {"delivered": 2}


@sqlite_only
def test_a_score_that_is_sent_again_days_later_is_stored_once(scored, langfuse):
    rig = scored()
    with rig.database.write() as transaction:
        queued = outbox.claim(transaction, "langfuse", 10)
    rig.skip(31)
    rig.forward()
    rig.skip(2 * 86400)
    with rig.database.write() as transaction:
        outbox.add(transaction, [outbox.row_of("", "langfuse", each.payload, 1) for each in queued])
    rig.forward()
    assert (langfuse.writes, len(langfuse.scores)) == (4, 2)


@sqlite_only
@pytest.mark.parametrize("status", [401, 403, 404, 429, 500])
def test_a_destination_that_refuses_loses_nothing_and_holds_up_no_other(scored, langfuse, phoenix, status):
    langfuse.status = status
    rig = scored()
    rig.skip(700)
    rig.forward()
    trim_outbox(rig.database, rig.config)
    assert (len(phoenix.annotations), langfuse.scores) == (2, {})
    assert rig.scrape().by("harnest_backlog_items", "queue") == {"langfuse": 2}
    assert rig.scrape().sum("harnest_backlog_age_seconds", queue="langfuse") > 600
    langfuse.status = None
    rig.forward()
    assert sent(rig, "langfuse") == {"delivered": 2}


def test_an_older_langfuse_gets_single_scores_and_its_rate_limit_repeats_none(scored, langfuse):
    langfuse.takes_lists, langfuse.allowance, langfuse.retry_after = False, 5, 30
    rig = scored(turns=5)
    sender = OutboxSender(rig.database, lambda: rig.config, "langfuse")
    assert sender.step()
    assert not sender.step()
    assert (len(langfuse.requests), sent(rig, "langfuse")) == (6, {"delivered": 4})
    langfuse.allowance = None
    rig.forward()
    assert (langfuse.writes, len(langfuse.scores), sent(rig, "langfuse")) == (10, 10, {"delivered": 10})


@sqlite_only
@pytest.mark.parametrize("takes_lists", [True, False])
def test_a_score_that_langfuse_refuses_is_counted_and_costs_no_other(scored, langfuse, takes_lists):
    langfuse.takes_lists = takes_lists
    rig = scored(turns=3, name="refused")
    rig.forward()
    assert (langfuse.writes, sent(rig, "langfuse")) == (3, {"delivered": 3, "rejected": 3})


def test_scores_wait_for_their_span_to_reach_phoenix_while_others_pass(scored, phoenix):
    rig = scored()
    later = turn_spans(2)
    later[0].parent_span_id = later[1].span_id = (7).to_bytes(8)
    rig.receive_spans(*later)
    rig.wait(11)
    rig.forward()
    assert sent(rig, "phoenix") == {"delivered": 2}
    phoenix.spans.add(f"{7:016x}")
    rig.skip(60)
    rig.forward()
    assert (len(phoenix.annotations), sent(rig, "phoenix")) == (4, {"delivered": 4})


@sqlite_only
def test_only_the_holder_of_the_lease_sends(scored, langfuse):
    rig = scored()
    assert not OutboxSender(rig.database, lambda: rig.config, "langfuse", lambda: False).step()
    assert langfuse.requests == []


def test_a_score_that_waited_does_not_overwrite_its_replacement():
    latest, old, new = LatestScores(), trial_payload(1.0), trial_payload(2.0)
    assert list(latest.among([new, old])) == [0]
    assert latest.among([old]) == {}


def check(tmp_path, config, *flags):
    (tmp_path / "config.yaml").write_text(config)
    return CliRunner().invoke(main, ["check", "--config", str(tmp_path / "config.yaml"), *flags])


def test_check_tries_each_destination_only_when_asked_and_names_those_that_refuse(
    tmp_path, langfuse, phoenix, monkeypatch
):
    with Slack() as slack, Backend() as backend:
        monkeypatch.setenv("HARNEST_OTEL_WEBHOOK_URL", f"{slack.url}/services/hunter2")
        config = f"forward: {{endpoint: '{backend.url()}', logs_endpoint: '{backend.url()}'}}\nsinks:\n  webhook:\n"
        config += f"  langfuse: {{url: '{langfuse.url}'}}\n  phoenix: {{url: '{phoenix.url}'}}"
        assert check(tmp_path, config).exit_code == 0
        assert slack.requests == langfuse.requests == []

        assert check(tmp_path, config, "--sinks").output.count("took a test message") == 5
        assert [len(each) for each in (slack.messages, langfuse.scores, backend.spans(), backend.logs())] == [1] * 4

        monkeypatch.setenv("LANGFUSE_SECRET_KEY", "sk-lf-2")
        slack.status = 404
        run = check(tmp_path, config, "--sinks")
    assert (run.exit_code, run.output.count("took a test message")) == (2, 3)
    assert "langfuse did not take a test message: HTTP 401: the key was refused" in run.output
    assert "webhook did not take a test message: HTTP 404" in run.output
    assert "hunter2" not in run.output


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ("sinks: {webhook: {}}", "set HARNEST_OTEL_WEBHOOK_URL"),
        ("sinks: {webhook: {url: 'https://hooks.example/hunter2'}}", "the address is a secret"),
        ("sinks: {phoenix: {url: 'phoenix:6006'}}", "sinks.phoenix.url: expected the product's own address"),
        ("sinks: {langfuse: }", "sinks.langfuse.url: this key is required"),
    ],
)
def test_a_sink_that_cannot_work_is_named(tmp_path, config, said):
    output = check(tmp_path, config).output
    assert said in output
    assert "hunter2" not in output
