import time

import pytest
import sqlalchemy as sa

from harnest_otel.store import pins, schema
from harnest_otel.store.sqlite import BUSY_SECONDS

HOUR, DAY = 3600, 86400
CARD = " ".join(["4111", *["1111"] * 3])


def rows(rig, *names):
    with rig.database.read() as transaction:
        count = sa.select(sa.func.count())
        return [transaction.execute(count.select_from(getattr(schema, name))).scalar() for name in names]


def test_the_three_tiers_leave_in_turn_and_totals_stay(make_rig):
    rig = make_rig(labels={"idle_hours": 100 * 24})
    rig.receive_turn(1, answer="Zebras fly.")
    rig.receive_turn(2, answer="Zebras fly.")
    rig.wait(11)
    with rig.database.write() as transaction:
        pins.pin(transaction, [rig.stored()[0].id])

    (results,) = rows(rig, "results")
    for seconds, expected in [(500, [2, 2, 2, results]), (200, [0, 2, 2, results]), (7 * DAY, [0, 1, 2, results])]:
        rig.skip(seconds)
        rig.tidy_up()
        assert rows(rig, "fragments", "texts", "invocations", "results") == expected
    with rig.database.read() as transaction:
        explained = sa.select(schema.evidence.c.invocation_id)
        assert set(transaction.execute(explained).scalars()) == {rig.stored()[0].id}

    rig.skip(85 * DAY)
    rig.tidy_up()
    assert rows(rig, "traces", "texts", "invocations", "results", "rollups") == [0] * 5
    assert rig.scrape().sum("harnest_invocations_total") == 2


def test_nothing_acknowledged_expires_before_it_is_counted(make_rig):
    rig = make_rig()
    rig.receive_turn(1)
    rig.skip(30 * DAY)
    rig.tidy_up()
    rig.wait(0)
    assert rig.scrape().sum("harnest_invocations_total") == 1


def test_a_batch_that_is_resent_after_its_spans_expired_is_not_counted_again(make_rig):
    rig = make_rig()
    for _ in range(2):
        rig.receive_turn(1)
        rig.wait(7 * HOUR)
        rig.tidy_up()
    assert rig.scrape().sum("harnest_invocations_total") == 1


def test_only_raw_spans_hold_a_card_number(make_rig):
    rig = make_rig()
    rig.receive_turn(1, question="Which card?", answer=f"It is {CARD}, I think.")
    rig.wait(11)
    assert rig.results()[0]["pii"].outcome == "failed"
    assert "1111" not in repr(rig.stored()[0].case.invocation.final_response) + repr(rig.results())


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_erased_spans_leave_sqlites_log_as_soon_as_no_reader_needs_it(make_rig):
    rig = make_rig()
    rig.receive_turn(1, answer=f"It is {CARD}, I think.")
    with rig.database.read() as transaction:
        spans = transaction.execute(sa.select(schema.fragments.c.payload)).scalar_one()

    def on_disk():
        return any(spans in file.read_bytes() for file in rig.database.path.parent.glob("harnest.db*"))

    rig.wait(11)
    rig.skip(HOUR)
    with rig.database.read() as transaction:
        transaction.execute(sa.select(schema.fragments)).all()
        began = time.monotonic()
        rig.tidy_up()
        assert time.monotonic() - began < BUSY_SECONDS
        assert on_disk()
    rig.tidy_up()
    assert not on_disk()
