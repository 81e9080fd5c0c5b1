"""Trace files: reads them into invocations and scores those, with no store."""
