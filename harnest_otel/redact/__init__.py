"""Patterns for personal data and secrets, and masking."""

from harnest_otel.redact.finder import beyond_ascii, finder_for, is_public, plainly
from harnest_otel.redact.placeholders import PLACEHOLDER, find_placeholders, holds_placeholder
from harnest_otel.redact.redactor import Redactor
from harnest_otel.redact.rule import Finding, RedactionKind, as_json

__all__ = [
    "PLACEHOLDER",
    "Finding",
    "RedactionKind",
    "Redactor",
    "as_json",
    "beyond_ascii",
    "find_placeholders",
    "finder_for",
    "holds_placeholder",
    "is_public",
    "plainly",
]
