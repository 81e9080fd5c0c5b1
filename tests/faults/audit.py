"""Compares what was acknowledged with the store's rows, the totals in `/metrics` and what the backend got."""

from collections import Counter, defaultdict

import sqlalchemy as sa

from harnest_otel.store import schema
from harnest_otel.store.opening import open_database
from tests.faults.traffic import MODEL_CALL, ROOT, TOOL_CALL, input_tokens, number_of

EVALUATIONS = "harnest_evaluations_total"


def work_left(url):
    database = open_database(url)
    tables = [schema.jobs, schema.outbox, schema.increments]
    queries = [sa.select(table).limit(1) for table in tables]
    queries.append(sa.select(schema.traces).where(schema.traces.c.due_at.is_not(None)).limit(1))
    with database.read() as transaction:
        # One statement, so that work cannot slip from a queue not yet looked at into one that was.
        left = transaction.execute(sa.select(sa.or_(*(query.exists() for query in queries)))).scalar()
    database.close()
    return left


def audit(cluster, sent, totals):
    """How many there are of each kind of fault in the books. All should be 0."""
    stored, results = _rows(cluster.url)
    counted = totals.sum("harnest_invocations_total")
    expected = {
        "harnest_input_tokens_total": sum(map(input_tokens, range(sent))),
        "harnest_tool_calls_total": sent,
    }
    criteria = {each.labels["metric"] for each in totals.select("harnest_criterion_info") if each.labels["version"]}
    assert criteria >= cluster.config["criteria"].keys()
    in_rows = Counter(pair for pairs in results.values() for pair in pairs)
    in_totals = Counter()
    for each in totals.select(EVALUATIONS):
        if each.labels["reason"] != "not_sampled":  # which is a count, and has no row
            in_totals[each.labels["metric"], each.labels["outcome"]] += each.value
    passed_on = {ROOT, MODEL_CALL, TOOL_CALL} if cluster.config["forward"]["mode"] == "inline" else set()
    backend = cluster.backend
    return {
        "lost": max(sum(number not in stored for number in range(sent)), sent - counted),
        "counted twice": max(0, stored.total() - len(stored), counted - sent),
        "counted before they were whole": counted - totals.sum("harnest_invocations_total", status="ok"),
        "tokens and tool calls miscounted": sum(abs(totals.sum(name) - value) for name, value in expected.items()),
        "outcomes missing or extra": sum(abs(totals.sum(EVALUATIONS, metric=name) - sent) for name in criteria),
        "with two results for a criterion": sum(len(dict(pairs)) != len(pairs) for pairs in results.values()),
        "results on which rows and totals differ": ((in_rows - in_totals) + (in_totals - in_rows)).total(),
        "not forwarded as stored": sum(
            not passed_on <= backend.span_ids[number]
            or backend.outcomes[number] != {pair for pair in results[number] if pair[0] != "aggregate"}
            for number in range(sent)
        ),
    }


def _rows(url):
    database = open_database(url)
    invocations, results = schema.invocations.c, schema.results.c
    found = defaultdict(list)
    with database.read() as transaction:
        rows = transaction.execute(sa.select(invocations.id, invocations.trace_id))
        numbers = {row_id: number_of(bytes.fromhex(trace_id)) for row_id, trace_id in rows}
        for row_id, *pair in transaction.execute(sa.select(results.invocation_id, results.metric, results.outcome)):
            found[numbers[row_id]].append(tuple(pair))
    database.close()
    return Counter(numbers.values()), found
