"""The notifications that people have been told of, and that have not ended."""

from collections.abc import Collection, Sequence

import sqlalchemy as sa

from harnest_otel.model.notification import Notification
from harnest_otel.store.database import Transaction
from harnest_otel.store.formats import Format
from harnest_otel.store.schema import notifications

_NOTIFICATION = Format(Notification, "notifications.body")


def load(transaction: Transaction) -> dict[str, Notification]:
    rows = transaction.execute(sa.select(notifications).order_by(notifications.c.key))
    return {row.key: _NOTIFICATION.decode(row.body) for row in rows}


def save(transaction: Transaction, announced: Sequence[Notification], ended: Collection[str]) -> None:
    transaction.upsert(notifications, [{"key": each.key, "body": _NOTIFICATION.encode(each)} for each in announced])
    transaction.execute(sa.delete(notifications).where(notifications.c.key.in_(ended)))
