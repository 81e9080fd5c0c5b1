"""What every judge offers to a metric, whoever provides it."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from harnest_otel.metrics.judge.rehearsal import current_rehearsal
from harnest_otel.metrics.judge.thinking import without_markers

PROBE = "Reply with the one word OK."

_SURROGATE = re.compile(r"[\ud800-\udfff]")


class JudgeModel(ABC):
    """A `PaidService` that answers prompts. Its calls raise JudgeError."""

    model: str

    @property
    def provider(self) -> str | None:
        return None

    @abstractmethod
    def connect(self) -> None: ...

    async def probe(self) -> None:
        await self.complete(PROBE)

    async def complete(self, prompt: str, *, system: str | None = None, schema: Mapping[str, Any] | None = None) -> str:
        """Returns the whole reply, never empty or cut, without any thinking.

        `schema` is passed only to a server that takes one, so the prompt must state the format too.
        """
        if rehearsal := current_rehearsal():
            return rehearsal.answer(self, prompt, system, schema)
        return await self._complete(without_markers(sendable(prompt)), system and sendable(system), schema)

    @abstractmethod
    async def _complete(self, prompt: str, system: str | None, schema: Mapping[str, Any] | None) -> str: ...


def sendable(text: str) -> str:
    """Half an emoji, as a JSON escape in a trace can hold, has no UTF-8 form."""
    return _SURROGATE.sub("\ufffd", text)
