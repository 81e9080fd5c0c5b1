from dataclasses import replace

import msgspec
import pytest
import sqlalchemy as sa

from harnest_otel.export import series
from harnest_otel.model.tally import INVOCATION_BOUNDS, Counts, Family, Series, Sums, Tally
from harnest_otel.store import schema
from harnest_otel.store.formats import FORMATS
from harnest_otel.store.monitoring import layout, totals
from harnest_otel.store.packing import unpack
from tests.store.shapes import RECORD, shapes

# These hold OTLP's protobuf, a key, or the detector's state, which has its own version.
NOT_JSON = {"fragments.payload", "outbox.payload", "secrets.value", "watches.state"}
NOT_JSON |= {"invocation_spans.own", "invocation_spans.nearby"}
ADVICE = """A stored shape has changed. A new field with a default (marked `?`) or a new value of an enum is safe. If a
line that was released has gone, give its Format a reader in `earlier`. Then run `python -m tests.store.shapes`."""


def test_stored_shapes_are_the_recorded_ones():
    assert shapes() == RECORD.read_text().splitlines(), ADVICE


def test_every_blob_has_a_format():
    columns = (column for table in schema.metadata.tables.values() for column in table.c)
    assert {str(column) for column in columns if isinstance(column.type, sa.LargeBinary)} == FORMATS.keys() | NOT_JSON


def test_the_layout_knows_the_buckets_of_every_histogram():
    today = msgspec.json.decode(layout.TODAY, type=layout.Layout)
    histograms = [each for each in series.TOTALS if each.bounds]
    assert histograms
    for each in histograms:
        assert today.bounds(Series(each.family, (), [])) == list(each.bounds)


@pytest.mark.parametrize(
    "bounds", [INVOCATION_BOUNDS[:-1], INVOCATION_BOUNDS[1:], (0.05, *INVOCATION_BOUNDS, 1000), (1, 2, 5)]
)
def test_counts_in_other_buckets_and_with_fewer_sums_are_scraped_and_added_to(make_rig, monkeypatch, bounds):
    rig, seconds = make_rig(), [0.01, 0.15, 1.5, 300, 900]
    rig.receive_turn(1)
    rig.wait(11)
    agent_id = rig.stored()[0].agent_id
    with rig.database.write() as transaction:
        totals.take_increments(transaction)

    old = Counts()
    for each in seconds:
        old.observe(Family.INVOCATION, ("ok",), bounds, each)
    old.row(Family.ESTIMATE, ("pii",), len(Sums) - 1).values[Sums.W] = 7
    then = replace(msgspec.json.decode(layout.TODAY, type=layout.Layout), invocation=bounds, sums=len(Sums) - 1)
    with monkeypatch.context() as earlier_release, rig.database.write() as transaction:
        earlier_release.setattr(layout, "TODAY", msgspec.Raw(msgspec.json.encode(then)))
        totals.save(transaction, {agent_id: old})
        totals.add(transaction, Tally({(agent_id, 0): Counts({k: v for k, v in old.series.items() if "ok" in k[1]})}))

    rig.receive_turn(2)  # It takes two seconds.
    rig.wait(11)
    scrape, observed = rig.scrape(), [*seconds, *seconds, 2]
    assert scrape.sum("harnest_estimated_evaluated_total", metric="pii") == 8
    assert scrape.sum("harnest_invocation_duration_seconds_sum") == pytest.approx(sum(observed))
    for bound in {*INVOCATION_BOUNDS} & {*bounds} | {"+Inf"}:
        counted = scrape.sum("harnest_invocation_duration_seconds_bucket", le=str(bound))
        assert counted == sum(each <= float(bound) for each in observed)


def test_a_text_that_was_compressed_with_the_dictionary_is_still_read():
    packed = bytes.fromhex("28b52ffd20556500001031220200f2cb46db3f4510")
    assert unpack(packed) == b'"golden":null,"override":null}{"invocation":{"trace_id":"1","earlier_turns_cut":false'
