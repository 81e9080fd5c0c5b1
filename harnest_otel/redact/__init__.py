"""Patterns for personal data and secrets, and masking."""

from harnest_otel.redact.finder import finder_for, is_public, plainly
from harnest_otel.redact.placeholders import PLACEHOLDER, find_placeholders, holds_placeholder
from harnest_otel.redact.redactor import Redactor
from harnest_otel.redact.rule import Finding, RedactionKind

__all__ = [
    "PLACEHOLDER",
    "Finding",
    "RedactionKind",
    "Redactor",
    "find_placeholders",
    "finder_for",
    "holds_placeholder",
    "is_public",
    "plainly",
]
