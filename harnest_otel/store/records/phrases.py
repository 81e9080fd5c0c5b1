"""Looks for a phrase in the stored text. That is compressed and has no index, so a search reads it for a while."""

import re
import time
from collections.abc import Collection, Iterator
from typing import NamedTuple

import sqlalchemy as sa

from harnest_otel.model import Invocation
from harnest_otel.store.database import Transaction
from harnest_otel.store.packing import unpack
from harnest_otel.store.records.invocations import decode_invocation
from harnest_otel.store.records.reader import Position, in_order
from harnest_otel.store.records.search import Search, conditions
from harnest_otel.store.schema import invocations, texts

_BATCH = 256
_QUOTES = str.maketrans("‘’“”", "''\"\"")


class Scan(NamedTuple):
    ids: list[int]
    """Those that hold the phrase, the newest first."""
    read: int
    reached: Position | None
    """The oldest invocation that was read."""
    finished: bool


def scan(
    transaction: Transaction,
    search: Search,
    phrases: Collection[str],
    *,
    most: int,
    seconds: float,
    before: Position | None = None,
) -> Scan:
    """Reads back in time until `most` hold any of the phrases, or for `seconds` of CPU time."""
    wanted = {_plain(each) for each in phrases}
    # JSON leaves letters and digits as they are, so a text that lacks the longest word need not be decoded.
    clues = {max(re.findall(r"\w+", each), key=len, default="") for each in wanted}
    query = sa.select(invocations.c.at, invocations.c.id, texts.c.body).where(*conditions(transaction, search))
    query = query.outerjoin(texts, texts.c.invocation_id == invocations.c.id).limit(_BATCH)
    deadline, found, read, reached = time.thread_time() + seconds, list[int](), 0, None
    while rows := transaction.execute(in_order(query, before, newest_first=True)).all():
        for at, row_id, packed in rows:
            if reached and (len(found) == most or time.thread_time() > deadline):
                return Scan(found, read, reached, finished=False)
            before = reached = at, row_id
            if packed is None:
                continue
            read, body = read + 1, unpack(packed)
            folded = body.decode().casefold()
            if any(clue in folded for clue in clues):
                said = map(_plain, _texts_of(decode_invocation(body)))
                if any(phrase in text for text in said for phrase in wanted):
                    found.append(row_id)
    return Scan(found, read, reached, finished=True)


def _plain(text: str) -> str:
    """Case, spacing and the style of quotation marks are lost when a person repeats what was said."""
    return " ".join((text if text.isascii() else text.translate(_QUOTES)).casefold().split())


def _texts_of(invocation: Invocation) -> Iterator[str]:
    """Yields what is this turn's own. The instructions and the earlier turns would match every turn."""
    pending: list[object] = [[call.args, call.result, call.error] for call in invocation.tool_calls]
    pending += [invocation.error, invocation.intermediate_responses, invocation.final_response, invocation.user_text]
    while pending:
        value = pending.pop()
        if isinstance(value, dict | list):
            pending += value.values() if isinstance(value, dict) else value
        elif value is not None:
            yield str(value)
