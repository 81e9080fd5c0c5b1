"""Advice that several stages give, in the same words."""

RAISE_LIMITS = (
    "In the agent, raise or unset OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT and OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT, and "
    "raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT from its default of 128."
)
