"""Lets the rules of an agent, which are evaluated one by one, share one call to the judge."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from contextlib import nullcontext
from dataclasses import dataclass, field

from harnest_otel.metrics.judge import JudgeError
from harnest_otel.metrics.judge.attempts import clock_stopped
from harnest_otel.metrics.judge.per_loop import per_loop
from harnest_otel.model import Reason

_MAX_KEPT = 2048
_ABOUT_THE_TEXT = (Reason.JUDGE_UNPARSEABLE, Reason.JUDGE_FILTERED, Reason.TOO_LONG)
"""Another call would end the same way. After an outage or a spent budget it may not."""


@dataclass(slots=True)
class _SharedReply:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    reply: str | JudgeError = ""
    unread_by: set[str] = field(default_factory=set)


async def shared_reply(key: Hashable, reader: str, readers: set[str], ask: Callable[[], Awaitable[str]]) -> str:
    """The first of the readers asks, and each of the others reads that reply once. One that comes again asks anew."""
    kept: OrderedDict[Hashable, _SharedReply] = await per_loop("rules", lambda: nullcontext(OrderedDict()))
    shared = kept.setdefault(key, _SharedReply())
    if len(kept) > _MAX_KEPT:
        kept.popitem(last=False)
    with clock_stopped():
        await shared.lock.acquire()
    try:
        if reader not in shared.unread_by:
            try:
                shared.reply = await ask()
            except JudgeError as error:
                if error.evaluation.reason not in _ABOUT_THE_TEXT:
                    raise
                shared.reply = error
            shared.unread_by = set(readers)
        shared.unread_by.discard(reader)
        if not shared.unread_by:
            kept.pop(key, None)
        if isinstance(shared.reply, JudgeError):
            raise shared.reply
        return shared.reply
    finally:
        shared.lock.release()
