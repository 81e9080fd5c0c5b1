"""Recordings with damaged attributes. The rebuild must read what it can, without reaching its last-resort guards."""

import json
import random
from dataclasses import asdict, replace

import msgspec
import pytest

from harnest_otel.rebuild import may_head_invocation, rebuild
from tests.rebuild.spans import PRICES, names, telemetry

ROUNDS = 4
PRODUCERS = sorted({name.partition("/")[0] for name in names()})
IN_JSON = [None, True, -1, 2**70, 1.5, float("nan"), "", "x", "\ud800", "user", [], [[]], [None], ["a", "b"], [{}], {}]
IN_JSON += [{"type": []}, {"role": {}}, {"text": 7}, {"parts": 1}, {"role": "tool", "content": [1]}]
ON_THE_WIRE = [None, False, -5, 2**62, float("inf"), "", "null", "7", "{", "[]", '"', "{'a': {1}}", "\0", b"\xff", "²"]
ON_THE_WIRE += [[], [b""], [[1]], {}, {"a": b"b"}, "[" * 3000 + "]" * 3000, '{"a":' * 200 + "1" + "}" * 200]


def damaged_json(value, draw, replacements):
    if not isinstance(value, dict | list) or not value or draw.random() < 0.15:
        return draw.choice(replacements)
    key = draw.choice(list(value)) if isinstance(value, dict) else draw.randrange(len(value))
    value = value.copy()
    if draw.random() < 0.1:
        del value[key]
    else:
        value[key] = damaged_json(value[key], draw, replacements)
    return value


def damaged(value, draw):
    choice = draw.random()
    if isinstance(value, str) and choice < 0.15:
        return value[: draw.randrange(len(value) + 1)]
    if isinstance(value, str) and value.startswith(("{", "[")) and choice < 0.8:
        try:
            return json.dumps(damaged_json(json.loads(value), draw, IN_JSON))
        except ValueError:
            pass
    return damaged_json(value, draw, ON_THE_WIRE)


def damaged_attributes(attributes, draw, share):
    return {
        key: damaged(value, draw) if draw.random() < share else value
        for key, value in attributes.items()
        if draw.random() > share / 4
    }


def damaged_span(span, draw, share):
    events = [replace(event, attributes=damaged_attributes(event.attributes, draw, share)) for event in span.events]
    attributes, resource = (damaged_attributes(each, draw, share) for each in (span.attributes, span.resource))
    span = replace(
        span, attributes=attributes, events=events, resource=resource if draw.random() < 0.05 else span.resource
    )
    return replace(span, start_ns=draw.choice([0, 2**63 - 1])) if draw.random() < 0.02 else span


@pytest.mark.parametrize("producer", PRODUCERS)
def test_damaged_values_give_invocations_that_can_be_stored(producer, caplog):
    draw, found = random.Random(producer), 0
    for name in names(f"{producer}/*") * ROUNDS:
        spans, logs = telemetry(name)
        share = draw.choice([0.05, 0.2, 0.5])
        spans = [damaged_span(span, draw, share) for span in spans if draw.random() > 0.03]
        logs = [
            replace(log, attributes=damaged_attributes(log.attributes, draw, share), body=damaged(log.body, draw))
            for log in logs
        ]
        for span in spans:
            may_head_invocation(span)
        for run in rebuild(spans, logs, PRICES).runs:
            found += 1
            encoded = msgspec.msgpack.encode(run.invocation)
            # Decoding checks each field's type.
            stored = msgspec.msgpack.decode(encoded, type=type(run.invocation))
            json.dumps(asdict(stored), allow_nan=False)
            assert (stored.input_tokens or 0) >= 0 <= (stored.cost_usd or 0)
        assert not caplog.records, name
    assert found > ROUNDS
