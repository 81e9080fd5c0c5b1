"""What the receivers hand a request to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from harnest_otel.model import Signal
from harnest_otel.model.outside import OutsideScore
from harnest_otel.otlp.messages import Request


@dataclass(slots=True, frozen=True)
class Receipt:
    """OTLP's partial success. A message with nothing rejected is a warning."""

    rejected: int = 0
    message: str = ""


class Intake(Protocol):
    async def accept(
        self, signal: Signal, request_message: Request, size: int, protobuf: bytes | None = None
    ) -> Receipt:
        """Returns once the request is stored. `size` is its length once decompressed. Raises Unavailable."""

    async def accept_scores(self, scores: Sequence[OutsideScore]) -> list[str]:
        """Returns once they are stored, with the names among them that no criterion takes. Raises Unavailable."""

    def check_room(self) -> None:
        """Called before a body is read or parsed. Raises Unavailable."""

    def refused(self, transport: str, reason: str) -> None:
        """Told of each request that is refused whole: `http` or `grpc`, and the value of a `Refusal`."""
