"""The instructions and tool schemas of an invocation's agents, stored once for all the texts that have the same.

The two are stored apart, because instructions often state the time or the user while the tools stay the same.
Either may be written for one person, so a row goes in the transaction that deletes the last text that refers to it.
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

REFERENCES = (texts.c.instructions_digest, texts.c.tools_digest)

_AGENTS = Format(list[AgentDetails], "definitions.body")
_LEAST_BYTES = 256
"""Less than this takes no more room in the text than a reference does."""
_NAMED = definitions.c.digest.in_(sa.bindparam("digests", expanding=True))
_DIGESTS = sa.select(definitions.c.digest).where(_NAMED).order_by(definitions.c.digest)
_UNUSED = sa.and_(*(~sa.exists().where(column == definitions.c.digest) for column in REFERENCES))
_KEEP = _DIGESTS.with_for_update(read=True, key_share=True)


class Definition(NamedTuple):
    digest: str
    encoded: bytes


class Shared(NamedTuple):
    """Each is None where the text holds it instead. They are in the order of `REFERENCES`."""

    instructions: Definition | None = None
    tools: Definition | None = None


def split(agents: list[AgentDetails]) -> tuple[list[AgentDetails], Shared]:
    """Returns what stays in the text, and what is shared. Names stay, because one may hold an instance's id."""
    instructions = _definition([AgentDetails(name="", instructions=agent.instructions) for agent in agents])
    tools = _definition([AgentDetails(name="", tools=agent.tools) for agent in agents])
    rest = [
        AgentDetails(
            name=agent.name,
            instructions=None if instructions else agent.instructions,
            tools=[] if tools else agent.tools,
        )
        for agent in agents
    ]
    return rest, Shared(instructions, tools)


def restore(agents: list[AgentDetails], instructions: bytes | None, tools: bytes | None) -> None:
    """Puts back what `split` took out, from the bodies of its rows."""
    if instructions:
        for agent, shared in zip(agents, decode(instructions), strict=True):
            agent.instructions = shared.instructions
    if tools:
        for agent, shared in zip(agents, decode(tools), strict=True):
            agent.tools = shared.tools


def _definition(agents: list[AgentDetails]) -> Definition | None:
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


def named_in(rows: Iterable[Iterable[str | None]]) -> set[str]:
    """The digests in rows of `REFERENCES`."""
    return {digest for row in rows for digest in row if digest}


def used_by(transaction: Transaction, invocation_ids: Collection[int]) -> set[str]:
    query = sa.select(*REFERENCES).where(texts.c.invocation_id.in_(invocation_ids))
    return named_in(transaction.execute(query))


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
