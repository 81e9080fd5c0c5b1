"""What an agent really said, held for a few minutes for the criteria that run locally. Nothing else reads it."""

from collections.abc import Mapping

import sqlalchemy as sa

from harnest_otel.model import UNMASKED_SECONDS, Case, Golden, Invocation
from harnest_otel.store.database import Transaction
from harnest_otel.store.formats import Format
from harnest_otel.store.packing import pack, unpack
from harnest_otel.store.schema import unmasked_texts

_KEPT_SECONDS = UNMASKED_SECONDS + 180
"""A conversation is scored ten minutes after its last turn by default, and needs that turn's copy then."""
_TEXT = Format(tuple[Invocation, Golden | None], "unmasked_texts.body")


def packed(case: Case) -> bytes:
    return pack(_TEXT.encode((case.invocation, case.golden)))


def add(transaction: Transaction, bodies: Mapping[int, bytes]) -> None:
    until = transaction.now + _KEPT_SECONDS
    rows = [{"invocation_id": row_id, "expires_at": until, "body": body} for row_id, body in bodies.items()]
    transaction.execute_many(sa.insert(unmasked_texts), rows)


def load(transaction: Transaction, invocation_ids: set[int]) -> dict[int, Case]:
    """Leaves out the invocations in which nothing was masked, and those whose copy has expired."""
    if not invocation_ids:
        return {}
    query = sa.select(unmasked_texts).where(unmasked_texts.c.invocation_id.in_(invocation_ids))
    return {row.invocation_id: Case(*_TEXT.decode(unpack(row.body))) for row in transaction.execute(query)}


def expire(transaction: Transaction) -> None:
    transaction.execute(sa.delete(unmasked_texts).where(unmasked_texts.c.expires_at <= transaction.now))
