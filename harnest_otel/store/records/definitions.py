"""The instructions and tool schemas of an invocation's agents, stored once for all the texts that have the same.

They may be written for one person, so a row goes in the transaction that deletes the last text that refers to it.
"""

import hashlib
from collections.abc import Collection, Iterable
from typing import NamedTuple

import sqlalchemy as sa

from harnest_otel.model import AgentDetails
from harnest_otel.store import bulk
from harnest_otel.store.database import Transaction
from harnest_otel.store.formats import Format
from harnest_otel.store.packing import pack, unpack
from harnest_otel.store.schema import definitions, texts

_AGENTS = Format(list[AgentDetails], "definitions.body")
_LEAST_BYTES = 512
"""Less than this takes no more room in the text than a reference does."""
_NAMED = definitions.c.digest.in_(sa.bindparam("digests", expanding=True))
_DIGESTS = sa.select(definitions.c.digest).where(_NAMED).order_by(definitions.c.digest)
_UNUSED = ~sa.exists().where(texts.c.definition == definitions.c.digest)
_KEEP = _DIGESTS.with_for_update(read=True, key_share=True)


class Definition(NamedTuple):
    digest: str
    encoded: bytes


def of(agents: list[AgentDetails]) -> Definition | None:
    encoded = _AGENTS.encode(agents)
    return Definition(hashlib.sha256(encoded).hexdigest()[:32], encoded) if len(encoded) >= _LEAST_BYTES else None


def add(transaction: Transaction, wanted: Iterable[Definition | None]) -> None:
    """Stores those that are new, and keeps all of them from being deleted until the commit."""
    missing = dict(each for each in wanted if each)
    insert = bulk.insert_unless_present(definitions, transaction.postgres, "digest")
    # One that another transaction has just added is neither found nor inserted, and the next round locks it.
    while missing:
        for digest in transaction.execute(_KEEP, {"digests": list(missing)}).scalars():
            del missing[digest]
        rows = [{"digest": digest, "body": pack(missing[digest])} for digest in sorted(missing)]
        for (digest,) in bulk.insert(transaction, insert, rows):
            del missing[digest]


def decode(packed: bytes) -> list[AgentDetails]:
    return _AGENTS.decode(unpack(packed))


def used_by(transaction: Transaction, invocation_ids: Collection[int]) -> list[str]:
    query = sa.select(texts.c.definition).where(texts.c.invocation_id.in_(invocation_ids)).distinct()
    return [digest for digest in transaction.execute(query).scalars() if digest]


def delete_unused(transaction: Transaction, digests: Collection[str]) -> None:
    """Takes the digests of texts that were just deleted or changed."""
    if not digests:
        return
    named = {"digests": list(digests)}
    if transaction.postgres:
        # Two that delete the last two texts take turns, so the second sees that none is left. Writers do not wait.
        transaction.execute(_DIGESTS.with_for_update(key_share=True), named)
        # This waits for any writer that is about to use one again, whose text the next statement then sees.
        named = {"digests": list(transaction.execute(_DIGESTS.where(_UNUSED).with_for_update(), named).scalars())}
    transaction.execute(sa.delete(definitions).where(_NAMED, _UNUSED), named)
