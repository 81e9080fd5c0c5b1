"""The `harnest_segment_*` series."""

import pytest

from harnest_otel.pipeline.totals import merge
from tests.console import shop

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
CONFIG = {"screens": False, "criteria": {"groundedness": 0.8}, "dimensions": ["tenant.id"]}
GROUNDED = "It has shipped."


def send(rig, *turns, version="1.0", trace_state=""):
    with rig.database.read() as transaction:
        now = transaction.now
    for tenant, answer in turns:
        spans = shop.turn("Hello?", answer, end=now, attributes={"tenant.id": tenant})
        for span in spans:
            span.trace_state = trace_state
        rig.receive(shop.request(spans, version))
        rig.wait(11)
    merge.fold(rig.database, rig.config.labels)


def by_value(rig, name, dimension, values, **labels):
    scrape = rig.scrape()
    found = [scrape.sum(f"harnest_segment_{name}_total", dimension=dimension, value=each, **labels) for each in values]
    assert sum(found) == pytest.approx(scrape.sum(f"harnest_{name}_total", **labels))
    return found


def test_each_dimension_splits_the_totals_with_their_weights(make_rig):
    rig = make_rig(**CONFIG, prices={shop.MODEL: {"input_per_million": 0, "output_per_million": 1e6}})
    send(rig, ("acme", GROUNDED), ("acme", shop.MADE_UP), ("bolt", GROUNDED))
    send(rig, ("bolt", shop.MADE_UP), version="1.1", trace_state="ot=th:c")
    tenants = "tenant.id", ("acme", "bolt")
    assert by_value(rig, "invocations", *tenants) == [2, 2]
    assert by_value(rig, "invocations", "release", ("1.0", "1.1"), status="ok") == [3, 1]
    assert by_value(rig, "cost_usd", *tenants) == [240, 240]
    assert by_value(rig, "estimated_evaluated", *tenants, metric="groundedness") == [2, 5]
    assert by_value(rig, "estimated_failed", *tenants, metric="groundedness") == [1, 4]
    assert all(by_value(rig, "estimated_score", *tenants, metric="groundedness"))


def test_each_dimension_has_its_own_cap_and_an_idle_value_gives_way(make_rig):
    rig = make_rig(**CONFIG, labels={"max_dimension_values": 2})
    send(rig, *((tenant, GROUNDED) for tenant in "abcd"))
    send(rig, ("a", GROUNDED), version="1.1")
    assert by_value(rig, "invocations", "tenant.id", ("a", "b", "other")) == [2, 1, 2]
    assert by_value(rig, "estimated_evaluated", "tenant.id", ("a", "b", "other"), metric="groundedness") == [2, 1, 2]
    assert by_value(rig, "invocations", "release", ("1.0", "1.1")) == [4, 1]
    assert rig.scrape().sum("harnest_label_overflow_total", label="dimension")

    rig.skip(3700)
    send(rig, ("a", GROUNDED), version="1.2")
    scrape = rig.scrape()
    releases = [scrape.sum("harnest_segment_invocations_total", value=each) for each in ("1.0", "1.1", "1.2")]
    assert releases == [0, 1, 1]
