import pytest
import sqlalchemy as sa

from harnest_otel.store import bulk
from harnest_otel.store.schema import leases


def lease(number, holder="first"):
    # The keys are in another order than the columns.
    return {"until": number + 0.5, "holder": holder, "name": f"(?, ?, ?) {number}"}


@pytest.mark.parametrize("count", [1, 3, 128, 391])
def test_every_row_is_stored_once_and_only_new_ones_are_returned(database, count):
    with database.write() as transaction:
        insert = bulk.insert_unless_present(leases, transaction.postgres, "until")
        first = bulk.insert(transaction, insert, [lease(number) for number in range(0, count, 2)])
        second = bulk.insert(transaction, insert, [lease(number, "second") for number in range(count)])
        stored = transaction.execute(sa.select(leases).order_by(leases.c.until)).mappings().all()
    assert sorted(until for (until,) in first) == [number + 0.5 for number in range(0, count, 2)]
    assert sorted(until for (until,) in second) == [number + 0.5 for number in range(1, count, 2)]
    assert stored == [lease(number, "second" if number % 2 else "first") for number in range(count)]


def test_an_update_gives_each_row_its_own_values(database):
    update = sa.update(leases).where(leases.c.until == sa.bindparam("ending"))
    with database.write() as transaction:
        bulk.insert(transaction, sa.insert(leases), [lease(number) for number in range(3)])
        bulk.update(transaction, update, [{"ending": 2.5, "holder": "c"}, {"ending": 0.5, "holder": "a"}])
        holders = transaction.execute(sa.select(leases.c.holder).order_by(leases.c.until)).scalars().all()
    assert holders == ["a", "first", "c"]
