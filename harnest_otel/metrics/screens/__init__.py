"""Metrics that need no model and are cheap enough to run on every invocation."""

from harnest_otel.metrics.screens.screen import Screen
from harnest_otel.metrics.screens.source import SCREENS

__all__ = ["SCREENS", "Screen"]
