"""Runs code that may hang, crash or print in a process that can be killed."""
