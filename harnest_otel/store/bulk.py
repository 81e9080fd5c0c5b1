"""Statements that run for every trace or invocation.

SQLAlchemy spends longer on a row's values than SQLite does on storing the row, so there these hand the values straight
to the driver. They must be of its own types, and statements must be made once, since their SQL is cached.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from operator import itemgetter
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from harnest_otel.store.database import Transaction

Row = Mapping[str, Any]
_MOST_ROWS = 128


def insert(transaction: Transaction, statement: sa.Insert, rows: Sequence[Row]) -> list[Any]:
    """Returns the rows of its RETURNING clause, if it has one, in no order."""
    if not rows:
        return []
    if transaction.postgres:
        result = transaction.execute(statement, rows)
        return list(result.all()) if result.returns_rows else []
    sql, values_of = _compiled(statement, tuple(rows[0]))
    returned: list[Any] = []
    start = 0
    while start < len(rows):
        # Powers of two, so that SQLite has few statements to prepare and keep.
        count = min(_MOST_ROWS, 1 << (len(rows) - start).bit_length() - 1)
        values: list[Any] = []
        for row in rows[start : start + count]:
            values += values_of(row)
        result = transaction.connection.exec_driver_sql(_widened(sql, len(rows[0]), count), tuple(values))
        if result.returns_rows:
            returned += result.all()
        start += count
    return returned


def update(transaction: Transaction, statement: sa.Update, rows: Sequence[Row]) -> None:
    if transaction.postgres:
        transaction.execute_many(statement, rows)
    elif rows:
        sql, values_of = _compiled(statement, tuple(rows[0]))
        transaction.connection.exec_driver_sql(sql, list(map(values_of, rows)))


@cache
def insert_unless_present(table: sa.Table, postgres: bool, *returning: str) -> sa.Insert:
    statement = (postgresql.insert(table) if postgres else sqlite.insert(table)).on_conflict_do_nothing()
    return statement.returning(*(table.c[name] for name in returning)) if returning else statement


@lru_cache(maxsize=32)
def _compiled(statement: sa.Insert | sa.Update, keys: tuple[str, ...]) -> tuple[str, Callable[[Row], Any]]:
    compiled = statement.compile(dialect=sqlite.dialect(), column_keys=list(keys))
    return str(compiled), itemgetter(*compiled.positiontup or ())


@lru_cache(maxsize=256)
def _widened(sql: str, columns: int, rows: int) -> str:
    one = f"({', '.join('?' * columns)})"
    return sql.replace(one, ", ".join([one] * rows), 1)
