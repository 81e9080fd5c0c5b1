"""Notices when an agent gets worse, and says since when and where. The clock is passed in."""

from harnest_otel.drift.watch import UNDO_SECONDS, UnreadableState, Watch

__all__ = ["UNDO_SECONDS", "UnreadableState", "Watch"]
