"""From spans to alarms and steering, on both stores."""

import json
import logging
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count

import pytest
import sqlalchemy as sa

from benchmarks.simulated import JUDGED
from harnest_otel.demo.judge import MODEL, ScriptedJudge
from harnest_otel.model import RESERVED_NAMES, Failure, Reason, Score
from harnest_otel.model.drift import Ending, Observation, Operation, Reading, Severity
from harnest_otel.model.record import Record
from harnest_otel.pipeline.alarms import detect
from harnest_otel.pipeline.alarms.observe import observation_of
from harnest_otel.service.export.sampling_control import SamplingControl
from harnest_otel.store import schema
from harnest_otel.store.coordination import spend, steering
from harnest_otel.store.monitoring import drift, incident_groups
from harnest_otel.store.packing import pack
from harnest_otel.store.queues import observations
from harnest_otel.store.records import agents, retention
from tests.support.export_requests import traces
from tests.support.programs import eventually
from tests.support.rig import turn_spans
from tests.support.service import Service

DAY = 86400
REFUSAL = "I'm sorry, but I can't help with that."
ONE_SCREEN = {"screens": False, "criteria": {"refusal": 0.5}}
_traces = count(1)


@pytest.fixture
def judge(monkeypatch):
    def verdict(prompt):
        return json.dumps({"score": float("can't help" not in prompt), "reasoning": "By the script."})

    with ScriptedJudge(verdict) as scripted:
        for name, value in scripted.environment.items():
            monkeypatch.setenv(name, value)
        yield scripted


def release(version, invocations, refusing, agent="clerk"):
    rng = random.Random(version)
    answers = [REFUSAL if rng.random() < refusing else "Hello." for _ in range(invocations)]
    spans = [each for answer in answers for each in turn_spans(next(_traces), answer=answer, agent=agent)]
    return traces(*spans, resource={"service.version": version})


def send(rig, *traffic, **options):
    rig.receive(release(*traffic, **options))
    rig.wait(11)


def watch(rig):
    while detect.advance(rig.database, rig.config).more:
        pass


def read(rig, query, *arguments, **options):
    with rig.database.read() as transaction:
        return query(transaction, *arguments, **options)


def scores(rig, metric="refusal"):
    return [each.scores for own in read(rig, drift.statuses).values() for each in own if each.metric == metric]


@pytest.fixture
def alarmed(make_rig):
    rig = make_rig(**ONE_SCREEN)
    send(rig, "1.0", 120, 0.02)
    watch(rig)
    assert rig.scrape().sum("harnest_drift_alarm") == 0
    send(rig, "1.1", 60, 0.6)
    watch(rig)
    return rig


def test_a_bad_release_is_stored_shown_and_makes_sampling_suspicious(alarmed):
    whole, stored = read(alarmed, drift.list_incidents)
    assert (whole.incident.metric, whole.incident.group) == ("aggregate", stored.incident.group)
    assert (stored.id, stored.incident.metric, stored.incident.cause.value) == (1, "refusal", "1.1")
    samples = alarmed.scrape()
    assert samples.by("harnest_drift_alarm", "metric", agent="clerk", service_name="shop") == {
        "refusal": 1,
        "aggregate": 1,
    }
    assert samples.sum("harnest_drift_evidence", metric="refusal") == 1
    assert samples.by("harnest_drift_warming_up", "metric").keys() == {"refusal", *RESERVED_NAMES}
    assert samples.sum("harnest_drift_warm_up_remaining_seconds", metric="cost") > 0
    SamplingControl(alarmed.database, lambda: alarmed.config).step()
    assert read(alarmed, steering.load) == {stored.agent_id: (1, True)}


def test_accepting_ends_the_incident_once(alarmed):
    accepted = detect.accept(alarmed.database, 1)
    assert accepted.ending is Ending.ACCEPTED
    assert detect.accept(alarmed.database, 1) == accepted == read(alarmed, drift.get_incident, 1).incident
    assert detect.accept(alarmed.database, 3) is None
    send(alarmed, "1.1", 100, 0.6)
    watch(alarmed)
    assert read(alarmed, drift.list_incidents, open_only=True) == []
    assert alarmed.scrape().sum("harnest_drift_alarm") == 0
    assert read(alarmed, drift.suspicious_agents) == set()


def test_examples_outlive_other_text_and_incidents_leave_with_results(alarmed):
    examples = {each.trace_id for each in read(alarmed, drift.get_incident, 1).incident.examples}
    alarmed.skip(8 * DAY)
    watch(alarmed)
    with alarmed.database.write() as transaction:
        retention.expire_texts(transaction, alarmed.config.retention)
    kept = {each.case.invocation.trace_id: each.case.invocation.final_response for each in alarmed.stored()}
    assert len(examples) == 5
    assert kept == dict.fromkeys(examples, REFUSAL)
    assert read(alarmed, drift.get_incident, 1).incident.ending is Ending.SILENT
    alarmed.skip(91 * DAY)
    with alarmed.database.write() as transaction:
        retention.expire_summaries(transaction, alarmed.config.retention, 168)
    assert (read(alarmed, drift.list_incidents), read(alarmed, drift.statuses)) == ([], {})


@pytest.mark.parametrize(
    "config",
    [{"screens": False}, ONE_SCREEN | {"overrides": [{"match": {"agent": "clerk"}, "criteria": {"refusal": None}}]}],
    ids=["removed", "overridden"],
)
def test_a_criterion_that_no_longer_applies_takes_its_alarm_along(alarmed, make_rig, config):
    rig = make_rig(**config)
    send(rig, "1.1", 1, 0)
    watch(rig)
    assert read(rig, drift.get_incident, 1).incident.ending is Ending.SUPERSEDED
    assert rig.scrape().select("harnest_drift_alarm", metric="refusal") == []
    assert rig.scrape().select("harnest_drift_group") == []


def observe(rig, *seen):
    with rig.database.write() as transaction:
        observations.add(transaction, [(agents.list_agents(transaction)[0].id, each) for each in seen])
    watch(rig)


def test_a_replay_of_old_traffic_is_not_watched(make_rig):
    rig = make_rig(**ONE_SCREEN)
    send(rig, "1.0", 100, 0)
    watch(rig)
    long_ago = read(rig, lambda transaction: transaction.now) - 3 * DAY
    observe(rig, *(Observation("1", "", long_ago, None, (), (), Operation(True, 1, 1, 1)) for _ in range(50)))
    assert (scores(rig, "error_rate"), read(rig, drift.list_incidents)) == ([100], [])


def test_a_backlog_is_watched_only_once_it_can_be_put_in_order(make_rig):
    rig = make_rig(**ONE_SCREEN)
    send(rig, "1.0", 1, 0)
    watch(rig)
    rig.receive(release("1.0", 1, 0))
    rig.skip(11)
    earlier = read(rig, lambda transaction: transaction.now) - 3600
    observe(rig, Observation("1", "", earlier, None, (), (), Operation(False, 1, 1, 1)))
    assert scores(rig, "error_rate") == [1]
    rig.wait(0)
    watch(rig)
    assert scores(rig, "error_rate") == [3]


def test_a_rise_in_filtered_judge_calls_is_a_safety_alarm_with_examples(make_rig):
    rig = make_rig(screens=False)
    send(rig, "1.0", 1, 0)
    [stored], criteria = rig.stored(), {"first": JUDGED, "second": JUDGED}

    def judged(number, evaluation):
        record = replace(Record.of(stored.case, stored.at, 1), trace_id=str(number), conversation_id=None)
        results = [replace(JUDGED.conclude(evaluation), metric=name) for name in criteria]
        return observation_of(record, criteria, [], first=False, finished=results)

    assert judged(0, Failure(Reason.TIMEOUT)) is None
    observe(rig, *(judged(n, Score(1) if n < 100 else Failure(Reason.JUDGE_FILTERED)) for n in range(120)))
    [found] = read(rig, drift.list_incidents)
    assert len([each for each in found.incident.examples if int(each.trace_id) >= 100]) == 5
    assert rig.scrape().by("harnest_drift_group", "metric", topic="safety", severity="critical") == {
        "judge_filtered": 1
    }


def test_a_group_is_announced_once_when_it_opens_escalates_and_ends(alarmed):
    [stored] = read(alarmed, incident_groups.list_groups)
    warning = replace(stored.group, number=2)
    critical = replace(warning, severity=Severity.CRITICAL)
    ended = replace(critical, ended_at=1.0)
    with alarmed.database.write() as transaction:
        events = incident_groups.save(
            transaction, stored.agent_id, [warning, warning, critical, critical, ended, ended]
        )
    assert [each.kind for each in events] == ["opened", "escalated", "ended"]


@pytest.mark.parametrize("state", [pack(b"\x09 of another release"), b"damaged"], ids=["foreign", "damaged"])
def test_unreadable_state_starts_afresh(alarmed, caplog, state):
    with alarmed.database.write() as transaction:
        transaction.execute(sa.update(schema.watches).values(state=state))
    for traffic in ("1.2", 120, 0.02), ("1.3", 60, 0.6):
        send(alarmed, *traffic)
        with caplog.at_level(logging.WARNING):
            watch(alarmed)
    assert "cannot be read" in caplog.text
    found = [(each.id, each.incident.ending) for each in read(alarmed, drift.list_incidents, metric="refusal")]
    assert found == [(3, None), (1, Ending.SUPERSEDED)]
    assert [each.group.ended_at is None for each in read(alarmed, incident_groups.list_groups)] == [False, True]


def test_rivals_and_failed_commits_count_each_observation_once(make_rig, monkeypatch):
    rig = make_rig(**ONE_SCREEN)
    for _ in range(12):
        send(rig, "1.0", 5, 0)
    with monkeypatch.context() as patch:
        patch.setattr(drift, "save", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            watch(rig)
    monkeypatch.setattr(observations, "_MOST_COMMITS", 2)
    with ThreadPoolExecutor() as pool:
        list(pool.map(watch, [rig] * 3))
    assert scores(rig) == [60]
    assert read(rig, observations.peek).ids == []


def test_an_override_has_its_own_sensitivity(make_rig):
    deaf = {"match": {"agent": "deaf"}, "drift": {"false_alarms_per_month": 1e-40}}
    rig = make_rig(**ONE_SCREEN, overrides=[deaf])
    for traffic in ("1.0", 120, 0.02), ("1.1", 40, 0.6):
        for agent in ("clerk", "deaf"):
            send(rig, *traffic, agent=agent)
    watch(rig)
    assert rig.scrape().by("harnest_drift_group", "agent") == {"clerk": 1}


def test_a_seeded_baseline_is_warm_and_seeding_again_adds_nothing(make_rig):
    rig, rng = make_rig(**ONE_SCREEN), random.Random(0)
    send(rig, "1.0", 1, 0)
    watch(rig)
    [agent], version = read(rig, agents.list_agents), rig.plan.profiles[0].criteria["refusal"].version
    past = [
        Observation(str(number), "", agent.last_seen - 3000 + number, None, ("service_version=1.0",), (reading,))
        for number in range(2500)
        for reading in [Reading("refusal", version, 1, 0, 1, rng.random() < 0.02, 1)]
    ]
    assert detect.seed_baselines(rig.database, agent.id, past) == ["refusal"]
    assert detect.seed_baselines(rig.database, agent.id, past) == []
    assert scores(rig) == [2500]
    assert rig.scrape().sum("harnest_drift_warming_up", metric="refusal") == 0
    send(rig, "1.1", 30, 0.6)
    watch(rig)
    assert read(rig, drift.get_incident, 1).incident.cause.value == "1.1"


@pytest.mark.parametrize("budget", [{"calls_per_hour": 200}, {"usd_per_day": 0.05}])
def test_a_budget_holds_back_only_its_own_agents_and_counts_waiting_jobs(make_rig, judge, budget):
    rig = make_rig(
        screens=False,
        criteria={"task_completion": 0.5},
        sampling={"rate": 1},
        prices={MODEL: {"input_per_million": 1, "output_per_million": 1}},
        overrides=[{"match": {"agent": "clerk"}, "judge": {"budget": budget}}],
    )
    rig.skip(read(rig, lambda transaction: DAY + 10 - transaction.now % DAY))
    steerer = SamplingControl(rig.database, lambda: rig.config)
    send(rig, "1.0", 2, 0)
    send(rig, "1.0", 2, 0, agent="free")
    rig.evaluate()
    steerer.step()
    assert read(rig, steering.load) == {}
    send(rig, "1.0", 120, 0)
    steerer.step()
    [(agent_id, (scale, _))] = read(rig, steering.load).items()
    assert {each.id: each.name.agent for each in read(rig, agents.list_agents)}[agent_id] == "clerk"
    assert scale < 0.1

    SamplingControl(rig.database, lambda: rig.config).step()
    assert read(rig, steering.load)[agent_id] == (scale, False)
    send(rig, "1.0", 50, 0)
    assert rig.scrape().sum("harnest_evaluations_total", metric="task_completion", reason="not_sampled") > 35


def test_an_hour_of_tenfold_traffic_is_sampled_to_its_end_within_the_budget(make_rig, judge):
    rig = make_rig(
        screens=False, criteria={"task_completion": 0.5}, sampling={"rate": 1}, judge={"budget": {"calls_per_hour": 60}}
    )
    if rig.database.path is None:
        pytest.skip("the controller is the same on both stores")
    rig.skip(read(rig, lambda transaction: 3601 - transaction.now % 3600))  # To the start of a period.
    steerer, calls = SamplingControl(rig.database, lambda: rig.config), []
    steerer.step()
    for _ in range(60):
        send(rig, "1.0", 10, 0)
        steerer.step()
        rig.skip(read(rig, lambda transaction: 60 - transaction.now % 60) if len(calls) < 59 else 0)
        if len(calls) % 10 == 9:
            rig.evaluate()
        calls.append(len(judge.requests))
    assert 45 <= calls[-1] == read(rig, spend.used)["default", spend.Unit.CALLS] <= 60
    assert calls[-1] > calls[-21]


def test_the_service_keeps_its_baseline_through_a_crash_and_the_judge_confirms_a_screen(tmp_path, database, judge):
    config = {"criteria": {"task_completion": 0.5}, "sampling": {"rate": 1}}

    def incidents():
        with database.read() as transaction:
            return {each.incident.metric: each.incident for each in drift.list_incidents(transaction)}

    with Service(tmp_path, config, database=database.url) as service:
        service.send(release("1.0", 100, 0.02).SerializeToString())
        service.wait_for("harnest_evaluations_total", 100, metric="aggregate")
        service.kill()
        with database.write() as transaction:
            transaction.execute(sa.delete(schema.leases))
        service.start()
        service.send(release("1.1", 60, 0.6).SerializeToString())
        service.wait_for("harnest_drift_alarm", 1, metric="task_completion")
        found = eventually(lambda: "refusal" in incidents() and incidents())
        assert {found[name].cause.value for name in ("refusal", "task_completion")} == {"1.1"}
        assert "Drift in task_completion of 'clerk'" in service.log
