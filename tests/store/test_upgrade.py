"""A store that release 1 wrote opens whole, and its queues drain to what release 1 made of them.

The archives in `release1/` are records of the past. When this fails, fix the migration or the reader, not the archive.
"""

import json
import time
from contextlib import closing

import msgspec
import pytest
import sqlalchemy as sa

from harnest_otel.demo.judge import ScriptedJudge
from harnest_otel.store import schema
from harnest_otel.store.monitoring import drift
from harnest_otel.store.opening import open_database
from tests.console.conftest import Console
from tests.store.release1.archive import restore
from tests.support.backend import Backend
from tests.support.rig import Rig
from tests.support.service import Samples

VERDICT = json.dumps({"score": 0.75, "reasoning": "Mostly done."})
# A new version restarts a user's baseline, so list one here only with an upgrade step in the changelog.
NEW_VERSIONS = {"task_completion", "aggregate"}
# These depend on how long the test or the judge takes.
TIMED = ("_age_", "_remaining_", "harnest_judge_", "_created")


@pytest.fixture
def upgraded(database_url, tmp_path, monkeypatch):
    """Today's service on release 1's store, at the moment when release 1 stopped."""
    archive = restore(database_url)
    (tmp_path / "weather.evalset.json").write_text(json.dumps(archive["eval_set"]))
    with (
        closing(open_database(database_url)) as database,
        Backend() as backend,
        ScriptedJudge(lambda _: VERDICT) as judge,
    ):
        for name, value in judge.environment.items():
            monkeypatch.setenv(name, value)
        forward = {"endpoint": backend.url(), "logs_endpoint": backend.url(), "mode": "inline"}
        rig = Rig(database, tmp_path, archive["config"] | {"forward": forward})
        database.clock_offset = archive["now"] - time.time()
        yield rig, archive, backend, judge


def like(then, now):
    """Returns what `now` holds in the places that `then` has, so that later fields make no difference."""
    if isinstance(then, dict):
        read = now.get if isinstance(now, dict) else lambda key, missing: getattr(now, key, missing)
        return {key: like(value, read(key, "MISSING")) for key, value in then.items()}
    if isinstance(then, list) and isinstance(now, list | tuple) and len(then) == len(now):
        return list(map(like, then, now))
    return msgspec.to_builtins(now)


def pick(mapping, *keys):
    return {key: mapping[key] for key in keys}


def results_shown(console, trace_id):
    return {each["metric"]: each for each in console.api(f"/invocations/{trace_id}/{1:016x}")["results"]}


def assert_series_are(then, now):
    then = [each for each in Samples(then).samples if not any(word in each.name for word in TIMED)]
    assert len(then) > 200
    for name, labels, value, *_ in then:
        assert now.select(name, **labels), (name, labels)
        assert now.sum(name, **labels) == pytest.approx(value, abs=1e-6), (name, labels)


def test_the_store_opens_whole(upgraded):
    rig, archive, *_ = upgraded
    then, console = archive["opened"], Console(rig)
    assert_series_are(then["scrape"], rig.scrape())

    stored = {each.case.invocation.trace_id: each for each in rig.stored()}
    assert stored.keys() == then["invocations"].keys()
    for trace_id, old in then["invocations"].items():
        now = {"invocation": stored[trace_id].case.invocation, "golden": stored[trace_id].case.golden}
        old_text = pick(old, "invocation", "golden", "override")
        assert like(old_text, now | {"override": stored[trace_id].override}) == old_text
        if old["invocation"]["agent"] == "planner" or any(each["marked_right"] is not None for each in old["results"]):
            old_results = {each["metric"]: each for each in old["results"]}
            assert like(old_results, results_shown(console, trace_id)) == old_results

    with rig.database.read() as transaction:
        assert like(then["incidents"], drift.list_incidents(transaction)) == then["incidents"]
        statuses = {str(agent_id): each for agent_id, each in drift.statuses(transaction).items()}
    assert like(then["statuses"], statuses) == then["statuses"]
    assert like(then["agreement"], console.api("/agreement")) == then["agreement"]
    agent = "service=travel&environment=production&agent=planner"
    for page in ("/", f"/agent?{agent}", "/incidents/1", "/agreement", f"/invocations/{0x101:032x}/{1:016x}"):
        assert console.get(page).status_code == 200, page


def test_its_queues_drain(upgraded):
    rig, archive, backend, judge = upgraded
    then, console = archive["drained"], Console(rig)
    for seconds in (11, 601, 601):
        rig.wait(seconds)
        rig.evaluate()
        rig.forward()
    console.settle()

    now = rig.scrape()
    assert now.sum("harnest_backlog_items") == 0
    with rig.database.read() as transaction:
        for table in (schema.jobs, schema.outbox, schema.increments, schema.observations):
            assert transaction.execute(sa.select(table)).all() == []
        incidents, statuses = drift.list_incidents(transaction), drift.statuses(transaction)

    assert {each.case.invocation.trace_id for each in rig.stored()} == then["invocations"].keys()
    for trace_id, old in then["invocations"].items():
        if old["invocation"]["agent"] == "planner":
            kept = {each["metric"]: pick(each, "version", "outcome", "score", "reason") for each in old["results"]}
            for name in NEW_VERSIONS:
                del kept[name]["version"]
            assert like(kept, results_shown(console, trace_id)) == kept, trace_id
    for name, label in [
        ("harnest_invocations_total", "service_name"),
        ("harnest_evaluations_total", "outcome"),
        ("harnest_evaluations_total", "metric"),
        ("harnest_input_tokens_total", "service_name"),
        ("harnest_forwarded_items_total", "outcome"),
        ("harnest_drift_alarm", "metric"),
    ]:
        assert now.by(name, label) == Samples(then["scrape"]).by(name, label) != {}, name
    # The conversation's job was queued by release 1, and its last turn was not yet assembled.
    assert any("Weather in Oslo?" in each.prompt and "It snows." in each.prompt for each in judge.requests)

    # The detector goes on from its old state: the same incident is open, and no score was lost.
    lasting = [pick(each["incident"], "metric", "number", "raised_at", "ended_at") for each in then["incidents"]]
    assert like(lasting, [each.incident for each in incidents]) == lasting
    for agent_id in archive["opened"]["statuses"]:
        own = then["statuses"][agent_id]
        counts = {each["metric"]: pick(each, "scores", "alarm", "warming_up") for each in own}
        counts = {name: each for name, each in counts.items() if name not in NEW_VERSIONS}
        assert like(counts, {each.metric: each for each in statuses[int(agent_id)]}) == counts

    assert len({(each.trace_id, each.span_id) for each in backend.spans()}) == len(archive["spans"])
    for trace_id, span_id, parent_id, attributes in archive["spans"]:
        # A carrier's id and its identifiers are made from versions, so it is known by its parent and its scores.
        is_carrier = attributes.pop("harnest.evaluated_at", None)
        attributes = {key: value for key, value in attributes.items() if not key.endswith(".identifier")}
        assert any(
            (each.trace_id, each.parent_id) == (trace_id, parent_id)
            and (is_carrier or each.span_id == span_id)
            and like(attributes, each.attributes) == attributes
            for each in backend.spans()
        ), (trace_id, attributes)
    assert sorted((each.trace_id or "", each.event_name) for each in backend.logs()) == sorted(
        (trace_id or "", name) for trace_id, name, _ in archive["logs"]
    )
