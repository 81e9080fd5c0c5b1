"""The export role, which serves the totals, raises alarms and forwards results."""
