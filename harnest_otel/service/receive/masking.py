"""Masks the comments of outside scores before they are stored, since they may wait for days."""

from collections.abc import Sequence
from dataclasses import replace

from harnest_otel.config import Redaction
from harnest_otel.model.outside import OutsideScore
from harnest_otel.redact import Redactor
from harnest_otel.store.database import Database
from harnest_otel.store.opening import redaction_key


class CommentMasker:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._built: tuple[Redaction, Redactor] | None = None

    def masked(self, scores: Sequence[OutsideScore], settings: Redaction) -> list[OutsideScore]:
        """Raises Unavailable."""
        if self._built is None or self._built[0] != settings:
            with self._database.read() as transaction:
                self._built = settings, Redactor(settings, redaction_key(transaction))
        redactor = self._built[1]
        return [replace(score, comment=score.comment and redactor.text(score.comment)) for score in scores]
